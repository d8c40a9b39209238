"""Activity concentration and body-weight SUV: SUV = Bq/mL x weight in g / decayed activity."""

import math
import re
from dataclasses import replace

import numpy as np

from lowpet_data.errors import InputError
from lowpet_data.isotopes import decay_factor
from lowpet_data.volume import BQ_PER_ML, PET, SUV, Calibration, Factors, Volume

_BECQUERELS = {"Bq": 1.0, "kBq": 1e3, "MBq": 1e6, "GBq": 1e9, "nCi": 37.0, "uCi": 37e3, "mCi": 37e6}
_MAX_HALF_LIVES = 30
# A dynamic scan may start shortly before its injection.
EARLIEST_START_S = -3600.0
_QUANTITIES = {
    "weight_kg": "body weight",
    "activity_bq": "injected activity",
    "half_life_s": "half-life",
    "delay_s": "time from injection to scan",
}
# Where each format keeps those four, so that a refusal says what to fill in.
_FIELDS = {
    "DICOM": (
        "PatientWeight (0010,1030)",
        "RadionuclideTotalDose (0018,1074)",
        "RadionuclideHalfLife (0018,1075)",
        "RadiopharmaceuticalStartDateTime (0018,1078), DecayCorrection (0054,1102)",
    ),
    "NIfTI": (
        "BodyWeight in the sidecar",
        "InjectedRadioactivity and its units in the sidecar",
        "TracerRadionuclide in the sidecar",
        "InjectionStart and ImageDecayCorrectionTime in the sidecar",
    ),
    "microPET": (
        "subject_weight",
        "dose",
        "isotope_half_life",
        "injection_time and scan_time, like Fri Jun 30 11:53:21 2017",
    ),
    "Interfile": (
        "patient weight (kg)",
        "tracer activity at time of injection (Bq)",
        "isotope gamma halflife (sec)",
        "relative time of tracer injection (sec)",
    ),
    "ECAT 7": ("patient_weight", "dosage", "isotope_halflife", "dose_start_time"),
}


def becquerels(unit: str) -> float | None:
    """How many Bq one `MBq`, `mCi` or the like is."""
    spelled = unit.strip().lower().replace("µ", "u")
    return next((size for name, size in _BECQUERELS.items() if name.lower() == spelled), None)


def unit_name(text: str) -> str:
    """One spelling for each unit: `Bq/mL` for `BQML` or `Bq/cc`, `SUV` for `g/mL`."""
    spelled = re.sub(r"[\s/]", "", text.lower())
    if spelled in ("suv", "suvbw", "gml", "gcc"):
        return SUV
    for name in _BECQUERELS:
        if spelled in (name.lower() + volume for volume in ("ml", "cc", "cm3")):
            return f"{name}/mL"
    return "" if spelled in ("n/a", "na", "unknown") else text.strip()


def is_possible_delay(delay_s: float, half_life_s: float) -> bool:
    return delay_s > EARLIEST_START_S and abs(delay_s) < _MAX_HALF_LIVES * half_life_s


def not_decay_corrected(volume: Volume) -> Volume:
    """Mark an image whose frames hold their mean activity; `delay_s` runs to the scan's start."""
    half_life_s = volume.injection.half_life_s
    if not (half_life_s and volume.frames):
        return replace(volume, injection=replace(volume.injection, delay_s=None))
    decay = tuple((decay_factor(half_life_s, f.start_s, f.duration_s),) for f in volume.frames)
    return replace(volume, calibration=replace(volume.calibration, decay=decay))


def unit_factor(volume: Volume, units: str) -> np.ndarray:
    """What the voxels are multiplied by to be in `units`, as [slice or 1, frame or 1].

    The result is decay corrected. Raises `InputError`, naming the field, if the file lacks one.
    """
    if volume.modality != PET:
        raise InputError(f"it is a {volume.modality} image, which has no {units}")
    given = volume.calibration
    to_suv = ((1.0,),) if volume.units == SUV else given.to_suv
    size = becquerels(volume.units.removesuffix("/mL")) if "/" in volume.units else None
    to_bq_per_ml = ((size,),) if size else given.to_bq_per_ml
    if to_suv and units == SUV:
        return _spread(to_suv, volume)
    if to_bq_per_ml:
        factor = _spread(to_bq_per_ml, volume) * _spread(given.decay or ((1.0,),), volume)
        return factor * _suv_per_bq_per_ml(volume) if units == SUV else factor
    if to_suv:
        return _spread(to_suv, volume) / _suv_per_bq_per_ml(volume)
    if volume.units.startswith(SUV):
        raise InputError(
            f"{volume.units} becomes {units} only with PatientWeight (0010,1030), "
            "PatientSize (0010,1020) and a known SUVType (0054,1006)"
        )
    found = f"its units are {volume.units}" if volume.units else "it does not state its units"
    raise InputError(f"{found}, and nothing in it converts them to {units}")


def in_units(volume: Volume, units: str, *, in_place: bool = False) -> Volume:
    """The image in `SUV` or `BQ_PER_ML`. `in_place` reuses its float voxels, to spare memory."""
    if volume.units == units:
        return volume
    try:
        factor = unit_factor(volume, units)
    except InputError as error:
        raise InputError(f"{volume.name}: {error}") from None
    calibration = Calibration()
    if units == BQ_PER_ML and volume.calibration.to_suv and volume.calibration.to_bq_per_ml:
        # A scanner's own SUV factor still holds, where the header may lack the weight or the dose.
        calibration = Calibration(to_suv=as_factors(unit_factor(volume, SUV) / factor))
    factor = factor if volume.data.ndim == 4 else factor[:, 0]
    try:
        with np.errstate(over="raise", invalid="ignore"):
            data = np.multiply(
                volume.data, np.float32(factor), out=volume.data if in_place else None
            )
    except FloatingPointError:
        raise InputError(
            f"{volume.name}: in {units} its values overflow: check its header"
        ) from None
    converted = volume.derived(data, f"converted from {volume.units} to {units}")
    return replace(converted, units=units, calibration=calibration)


def as_factors(values: np.ndarray) -> Factors:
    """From [slice, frame], without the repeats. Empty unless all are positive numbers."""
    if not (np.isfinite(values) & (values > 0)).all():
        return ()
    values = values[:1] if (values == values[:1]).all() else values
    values = values[:, :1] if (values == values[:, :1]).all() else values
    return tuple(map(tuple, values.T.tolist()))


def _spread(factors: Factors, volume: Volume) -> np.ndarray:
    frames, slices = np.shape(factors)
    if slices not in (1, volume.data.shape[2]) or frames not in (1, volume.frame_count):
        raise InputError("its calibration is for other slices or frames than it now has")
    return np.array(factors).T


def _suv_per_bq_per_ml(volume: Volume) -> float:
    known = {key: getattr(volume.injection, key) for key in _QUANTITIES}
    if known["delay_s"] == 0:
        known["half_life_s"] = math.inf
    fields = _FIELDS.get(volume.source.format if volume.source else "", ("",) * len(known))
    missing = [
        f"{_QUANTITIES[key]} [{field}]" if field else _QUANTITIES[key]
        for (key, value), field in zip(known.items(), fields, strict=True)
        if value is None or (key != "delay_s" and not value > 0)
    ]
    if missing:
        raise InputError(f"SUV needs what it does not give: {'; '.join(missing)}")
    if not is_possible_delay(known["delay_s"], known["half_life_s"]):
        raise InputError(
            f"its scan is {known['delay_s'] / 3600:.1f} h after its injection, which cannot be "
            f"right: correct {fields[-1] or 'the injection time'}"
        )
    decayed_bq = known["activity_bq"] / decay_factor(known["half_life_s"], known["delay_s"])
    return 1000 * known["weight_kg"] / decayed_bq
