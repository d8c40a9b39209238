"""A PET series' injection, timing and calibration, by the rules in docs/formats.md."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from datetime import datetime, timedelta

import numpy as np
from pydicom import Dataset

from lowpet_data.formats.dicom.slices import Slice
from lowpet_data.formats.dicom.stacking import Stack, acquired
from lowpet_data.formats.dicom.tags import (
    GE_SCAN_TIME,
    first_item,
    moment,
    number,
    text,
    time_of_day,
)
from lowpet_data.formats.dicom.units import to_body_weight_suv, weight_kg
from lowpet_data.isotopes import HALF_LIVES_S, decay_factor, isotope_name
from lowpet_data.suv import EARLIEST_START_S, as_factors, is_possible_delay
from lowpet_data.volume import SUV, Calibration, Frame, Injection

# DICOM's legacy SNOMED codes and their meanings.
RADIONUCLIDE_CODES = {
    "C-11": ("C-105A1", "^11^Carbon"),
    "N-13": ("C-107A1", "^13^Nitrogen"),
    "O-15": ("C-B1038", "^15^Oxygen"),
    "F-18": ("C-111A1", "^18^Fluorine"),
    "Cu-64": ("C-127A2", "^64^Copper"),
    "Ga-68": ("C-131A3", "^68^Gallium"),
    "Ge-68": ("C-128A2", "^68^Germanium"),
    "Rb-82": ("C-159A2", "^82^Rubidium"),
    "Zr-89": ("C-168A4", "^89^Zirconium"),
    "I-124": ("C-114A5", "^124^Iodine"),
}
_LARGEST_DOSE_IN_MBQ = 1e4
_DAY = timedelta(days=1)
_CLOCK_ROUNDING = timedelta(seconds=1)
_SHORT_LIFE_S = 3 * 3600


@dataclass(frozen=True)
class Exam:
    """`started` is the moment that the frames count from."""

    started: datetime | None
    frames: tuple[Frame, ...]
    injection: Injection
    calibration: Calibration


def default_date(header: Dataset) -> str:
    """For times without their own date. With none at all, any one day serves."""
    return text(header, "SeriesDate") or text(header, "StudyDate") or "20000101"


def decay_correction(header: Dataset) -> str:
    """START, ADMIN, NONE or empty. An enhanced file says YES or NO, and gives the moment."""
    enhanced = {"YES": "START", "NO": "NONE"}.get(text(header, "DecayCorrected"), "")
    return text(header, "DecayCorrection").upper() or enhanced


def read_exam(header: Dataset, stack: Stack, units: str, voxel_ml: float) -> Exam:
    drug = first_item(header, "RadiopharmaceuticalInformationSequence")
    isotope = _isotope(first_item(drug, "RadionuclideCodeSequence"))
    half_life_s = max(number(drug, "RadionuclideHalfLife"), 0) or HALF_LIVES_S.get(isotope)
    started = _started(header, stack, half_life_s)
    starts_s = _starts_s(header, stack, started)
    durations_s = _table(stack, lambda entry: entry.duration_ms / 1000)
    correction, delay_s, decay = decay_correction(header), None, np.zeros((1, 1))
    if correction == "NONE" and half_life_s and np.abs(starts_s).max() < 1e3 * half_life_s:
        decay = np.vectorize(decay_factor)(half_life_s, starts_s, durations_s)
    if correction == "ADMIN":
        delay_s = 0.0
    elif started and (correction == "START" or as_factors(decay)):
        delay_s = _delay_s(drug, started, half_life_s)
    dose = number(drug, "RadionuclideTotalDose")
    tracer = first_item(drug, "RadiopharmaceuticalCodeSequence").get("CodeMeaning")
    injection = Injection(
        activity_bq=(dose * 1e6 if dose < _LARGEST_DOSE_IN_MBQ else dose) if dose > 0 else None,
        half_life_s=half_life_s,
        delay_s=delay_s,
        weight_kg=weight_kg(header),
        isotope=isotope,
        tracer=str(drug.get("Radiopharmaceutical") or tracer or ""),
    )
    frames = tuple(map(Frame, starts_s.min(0).tolist(), durations_s.max(0).tolist()))
    to_bq_per_ml, to_suv = _unit_factors(header, stack, units, durations_s * voxel_ml, voxel_ml)
    calibration = Calibration(
        as_factors(to_bq_per_ml), as_factors(to_suv), () if SUV in units else as_factors(decay)
    )
    return Exam(started, frames if durations_s.min() > 0 else (), injection, calibration)


def _table(stack: Stack, value: Callable[[Slice], float]) -> np.ndarray:
    return np.array([[value(entry) for entry in repeats] for repeats in stack], float)


def _isotope(code: Dataset) -> str:
    coded = {value: name for name, (value, _) in RADIONUCLIDE_CODES.items()}
    return isotope_name(text(code, "CodeMeaning")) or coded.get(text(code, "CodeValue"), "")


def _started(header: Dataset, stack: Stack, half_life_s: float | None) -> datetime | None:
    """The moment that a START series is corrected to."""
    if stated := moment(text(header, "DecayCorrectionDateTime")):
        return stated
    date = default_date(header)
    series = moment(date + text(header, "SeriesTime"))
    first = min(
        (repeats[0] for repeats in stack),
        key=lambda entry: (acquired(entry, date) or datetime.max, entry.reference_ms),
    )
    earliest = acquired(first, date)
    scan = moment(text(header, GE_SCAN_TIME))
    if earliest is None:
        return scan or series
    if scan:
        # Anonymisers shift the public dates and overlook this private one.
        return scan + round((earliest - scan) / _DAY) * _DAY
    if series and -_CLOCK_ROUNDING <= earliest - series < _DAY:
        return series
    if first.reference_ms <= 0:
        return earliest
    # FrameReferenceTime runs from that moment to the frame's mean count rate.
    mean_s = first.duration_ms / 2000
    if half_life_s:
        mean_s = half_life_s * math.log2(decay_factor(half_life_s, 0, 2 * mean_s))
    return earliest + timedelta(seconds=mean_s - first.reference_ms / 1000)


def _starts_s(header: Dataset, stack: Stack, started: datetime | None) -> np.ndarray:
    """When each slice's acquisition began, as [slice, frame]."""
    date, zero = default_date(header), started or datetime.min
    starts_s = _table(stack, lambda s: ((acquired(s, date) or zero) - zero).total_seconds())
    references_s = _table(stack, lambda entry: entry.reference_ms / 1000)
    if np.ptp(starts_s) > 0 or references_s.shape[1] == 1:
        return starts_s
    # Some scanners give every frame the scan's start time.
    if references_s.min() > 0:
        references_s -= _table(stack, lambda entry: entry.duration_ms / 2000)
    return starts_s + references_s - references_s.min()


def _delay_s(drug: Dataset, started: datetime, half_life_s: float | None) -> float | None:
    stamp = text(drug, "RadiopharmaceuticalStartDateTime")
    time = time_of_day(text(drug, "RadiopharmaceuticalStartTime") or stamp[8:])
    injected = moment(stamp) or moment(stamp + text(drug, "RadiopharmaceuticalStartTime"))
    if injected:
        delay_s = (started - injected).total_seconds()
        # An anonymiser may have shifted one date. Only a short life then fixes the day.
        life_s = half_life_s or math.inf
        if life_s > _SHORT_LIFE_S or is_possible_delay(delay_s, life_s):
            return delay_s
    if time is None:
        return None
    since = started - datetime.combine(started, datetime.min.time()) - time
    return (since.total_seconds() - EARLIEST_START_S) % _DAY.total_seconds() + EARLIEST_START_S


def _unit_factors(
    header: Dataset, stack: Stack, units: str, ml_seconds: np.ndarray, voxel_ml: float
) -> tuple[np.ndarray, np.ndarray]:
    """To Bq/mL and to SUV, with zeros for unknown."""
    unknown = np.zeros((1, 1))
    if units.startswith(SUV):
        return unknown, np.full((1, 1), to_body_weight_suv(header, units))
    if units == "CNTS":
        to_bq_per_ml = _table(stack, lambda entry: entry.philips_to_bq_per_ml)
        to_suv = _table(stack, lambda entry: entry.philips_to_suv)
        if to_bq_per_ml.any() or to_suv.any():
            return to_bq_per_ml, to_suv
    corrected = text(header, "CorrectedImage")
    if units not in ("CNTS", "CPS") or "ATTN" not in corrected:
        return unknown, unknown
    to_bq = 1.0 if "DCAL" in corrected else number(header, "DoseCalibrationFactor")
    return to_bq / (ml_seconds if units == "CNTS" else np.full((1, 1), voxel_ml)), unknown
