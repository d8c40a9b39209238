"""A PET series' injection, timing and calibration, by the rules in docs/formats.md."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from datetime import datetime, timedelta

import numpy as np
from pydicom import Dataset

from lowpet_data.formats.dicom.delay import read_delay
from lowpet_data.formats.dicom.slices import Slice
from lowpet_data.formats.dicom.stacking import Stack, acquired, default_date, is_gated
from lowpet_data.formats.dicom.tags import (
    GE_SCAN_TIME,
    first_item,
    moment,
    number,
    scanner_zone,
    text,
)
from lowpet_data.formats.dicom.units import weight_kg
from lowpet_data.isotopes import HALF_LIVES_S, decay_factor, isotope_name
from lowpet_data.suv import as_factors, to_body_weight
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


@dataclass(frozen=True)
class Exam:
    """`started` is the moment that the frames count from. `doubt` says why there is no delay."""

    started: datetime | None
    frames: tuple[Frame, ...]
    injection: Injection
    calibration: Calibration
    doubt: str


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
    doubt = ""
    if correction == "ADMIN":
        delay_s = 0.0
    elif started and (correction == "START" or as_factors(decay)):
        delay_s, doubt = read_delay(drug, started, scanner_zone(header), half_life_s)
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
    return Exam(started, frames if durations_s.min() > 0 else (), injection, calibration, doubt)


def _table(stack: Stack, value: Callable[[Slice], float]) -> np.ndarray:
    return np.array([[value(entry) for entry in repeats] for repeats in stack], float)


def _isotope(code: Dataset) -> str:
    coded = {value: name for name, (value, _) in RADIONUCLIDE_CODES.items()}
    return isotope_name(text(code, "CodeMeaning")) or coded.get(text(code, "CodeValue"), "")


def _started(header: Dataset, stack: Stack, half_life_s: float | None) -> datetime | None:
    """The moment that a START series is corrected to."""
    if stated := moment(text(header, "DecayCorrectionDateTime"), scanner_zone(header)):
        return stated
    date = default_date(header)
    series = moment(date + text(header, "SeriesTime"))
    first = min(
        (repeats[0] for repeats in stack),
        key=lambda entry: (acquired(entry, date) or datetime.max, entry.reference_ms),
    )
    earliest = acquired(first, date)
    scan = moment(text(header, GE_SCAN_TIME), scanner_zone(header))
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
    if np.ptp(starts_s, axis=1).any() or references_s.shape[1] == 1 or is_gated(stack, header):
        return starts_s
    # Some scanners give every frame the scan's start time. Their reference time is each frame's
    # middle, start or end: whichever makes the frames follow one another.
    durations_s = _table(stack, lambda entry: entry.duration_ms / 1000)
    readings = (references_s - share * durations_s for share in (0.5, 0, 1))
    offsets_s = min(readings, key=lambda starts: _misfit_s(starts, durations_s))
    return starts_s + offsets_s - offsets_s[:, :1]


def _misfit_s(starts_s: np.ndarray, durations_s: np.ndarray) -> float:
    """Frames may have gaps between them, but they do not overlap or begin before the series."""
    gaps_s = np.diff(starts_s) - durations_s[:, :-1]
    impossible_s = -gaps_s.clip(max=0).sum() - starts_s[:, 0].clip(max=0).sum()
    return float(gaps_s.clip(min=0).sum() + 100 * impossible_s)


def _unit_factors(
    header: Dataset, stack: Stack, units: str, ml_seconds: np.ndarray, voxel_ml: float
) -> tuple[np.ndarray, np.ndarray]:
    """To Bq/mL and to SUV, with zeros for unknown."""
    unknown = np.zeros((1, 1))
    if units.startswith(SUV):
        height, sex = number(header, "PatientSize"), text(header, "PatientSex")
        return unknown, np.full((1, 1), to_body_weight(units, weight_kg(header), height, sex))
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
