"""Activity concentration and body-weight SUV: SUV = Bq/mL x weight in g / decayed activity."""

import math
from dataclasses import replace

import numpy as np

from lowpet_data.errors import InputError
from lowpet_data.isotopes import HALF_LIVES_S, decay_factor
from lowpet_data.units import BECQUERELS, size_of
from lowpet_data.volume import BQ_PER_ML, PET, SUV, Calibration, Factors, Volume, finite_or_zero

MAX_WEIGHT_KG = 700
# After these, a thousandth of the activity is left.
MAX_HALF_LIVES = 10
# A dynamic scan may start before its injection: by this much, and by less if its end is unknown.
MAX_LEAD_S, _UNTIMED_LEAD_S = 3600.0, 600.0
# Only a sealed source, which has hardly decayed, is scanned later. Shifted dates are common.
_LONGEST_STUDY_S = 21 * 86400
_MAX_ACTIVITY_BQ = 1e11
# A mouse or a phantom lies wholly in the image, and its calibration and scatter are not exact.
_MAX_SHARE_OF_INJECTED = 1.5
# A half-life in minutes is 60 times too short.
_HALF_LIFE_IN_OTHER_UNITS = 50
_QUANTITIES = {
    "weight_kg": "body weight",
    "activity_bq": "injected activity",
    "half_life_s": "half-life",
    "delay_s": "time from injection to scan",
}
# Where each format keeps those four and its units, so that a refusal says what to correct.
_FIELDS = {
    "DICOM": (
        "PatientWeight (0010,1030)",
        "RadionuclideTotalDose (0018,1074)",
        "RadionuclideHalfLife (0018,1075)",
        "RadiopharmaceuticalStartDateTime (0018,1078), RadiopharmaceuticalStartTime (0018,1072), "
        "DecayCorrection (0054,1102)",
        "Units (0054,1001)",
    ),
    "NIfTI": (
        "BodyWeight in the sidecar",
        "InjectedRadioactivity and its units in the sidecar",
        "TracerRadionuclide or RadionuclideHalfLife in the sidecar",
        "InjectionStart and ImageDecayCorrectionTime in the sidecar",
        "Units in the sidecar",
    ),
    "microPET": (
        "subject_weight and subject_weight_units",
        "dose and dose_units",
        "isotope_half_life",
        "injection_time and scan_time, like Fri Jun 30 11:53:21 2017",
        "calibration_units and calibration_factor",
    ),
    "Interfile": (
        "patient weight (kg)",
        "tracer activity at time of injection (Bq)",
        "isotope gamma halflife (sec)",
        "%tracer injection date and time, or relative time of tracer injection (sec)",
        "quantification units",
    ),
    "ECAT 7": (
        "patient_weight",
        "dosage, in Bq",
        "isotope_halflife",
        "dose_start_time",
        "data_units and ecat_calibration_factor",
    ),
}


def not_decay_corrected(volume: Volume) -> Volume:
    """Mark an image whose frames hold their mean activity; `delay_s` runs to the scan's start."""
    half_life_s = volume.injection.half_life_s
    if not (half_life_s and volume.frames):
        return replace(volume, injection=replace(volume.injection, delay_s=None))
    decay = tuple((decay_factor(half_life_s, f.start_s, f.duration_s),) for f in volume.frames)
    return replace(volume, calibration=replace(volume.calibration, decay=decay))


def unit_factor(volume: Volume, units: str) -> np.ndarray:
    """What the voxels are multiplied by to be in `units`, as [slice or 1, frame or 1].

    The result is decay corrected. Raises `InputError`, naming the field, if the file lacks one or
    gives one that cannot be right. Every SUV, of every format, passes through here.
    """
    factor = _stated_factor(volume, units)
    if units == SUV:
        _require_no_more_than_injected(volume, factor)
    elif not _to_bq_per_ml(volume):
        _require_no_more_than_injected(volume, _stated_factor(volume, SUV))
    return factor


def in_units(volume: Volume, units: str, *, in_place: bool = False) -> Volume:
    """The image in `SUV` or `BQ_PER_ML`. `in_place` reuses its float voxels, to spare memory."""
    try:
        factor = unit_factor(volume, units)
    except InputError as error:
        raise InputError(f"{volume.name}: {error}") from None
    if volume.units == units:
        return volume
    calibration = Calibration()
    if units == BQ_PER_ML and volume.calibration.to_suv and volume.calibration.to_bq_per_ml:
        # A scanner's own SUV factor still holds, where the header may lack the weight or the dose.
        calibration = Calibration(to_suv=as_factors(_stated_factor(volume, SUV) / factor))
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


def to_body_weight(units: str, kg: float | None, height: float | None, sex: str) -> float:
    """The factor from another kind of SUV; 0 if unknown. `height` is in m or in cm.

    For a sex other than M or F, the two sizes are averaged.
    """
    if not (kg and height and kg > 0 and height > 0):
        return 0.0
    cm = height if height > 3 else 100 * height
    squared, bmi = (kg / cm) ** 2, kg / (cm / 100) ** 2
    surface_cm2 = 71.84 * cm**0.725 * kg**0.425
    sizes = {
        "SUVlbm": (1.10 * kg - 120 * squared, 1.07 * kg - 148 * squared),
        "SUVlbmjames128": (1.10 * kg - 128 * squared, 1.07 * kg - 148 * squared),
        "SUVlbmjanma": (9270 * kg / (6680 + 216 * bmi), 9270 * kg / (8780 + 244 * bmi)),
        "SUVibw": (48.0 + 1.06 * (cm - 152), 45.5 + 0.91 * (cm - 152)),
        "SUVbsa": (surface_cm2 / 1000,) * 2,
    }
    male, female = sizes.get(units, (0.0, 0.0))
    size = {"M": male, "F": female}.get(sex.strip().upper()[:1], (male + female) / 2)
    return kg / size if size > 0 else 0.0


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


def _to_bq_per_ml(volume: Volume) -> Factors:
    activity, _, per = volume.units.partition("/")
    size = size_of(activity, BECQUERELS) if per == "mL" else None
    return ((size,),) if size else volume.calibration.to_bq_per_ml


def _stated_factor(volume: Volume, units: str) -> np.ndarray:
    if volume.modality != PET:
        raise InputError(f"it is a {volume.modality} image, which has no {units}")
    to_suv = ((1.0,),) if volume.units == SUV else volume.calibration.to_suv
    if to_suv and units == SUV:
        return _spread(to_suv, volume)
    if to_bq_per_ml := _to_bq_per_ml(volume):
        decay = volume.calibration.decay or ((1.0,),)
        factor = _spread(to_bq_per_ml, volume) * _spread(decay, volume)
        return factor * _suv_per_bq_per_ml(volume) if units == SUV else factor
    if to_suv:
        return _spread(to_suv, volume) / _suv_per_bq_per_ml(volume)
    if doubt := _doubt(volume, "units"):
        raise InputError(f"its units are unknown: {doubt}")
    if volume.units.startswith(SUV):
        raise InputError(
            f"{volume.units} becomes {units} only with PatientWeight (0010,1030), "
            "PatientSize (0010,1020) and a known SUVType (0054,1006)"
        )
    found = f"its units are {volume.units}" if volume.units else "it does not state its units"
    raise InputError(f"{found}, and nothing in it converts them to {units}")


def _suv_per_bq_per_ml(volume: Volume) -> float:
    known = {key: getattr(volume.injection, key) for key in _QUANTITIES}
    if known["delay_s"] == 0:
        known["half_life_s"] = math.inf
    missing = [
        _named(volume, key)
        for key, value in known.items()
        if value is None or (key != "delay_s" and not value > 0)
    ]
    if missing:
        raise InputError(f"SUV needs what it does not give: {'; '.join(missing)}")
    _require_plausible(volume, **known)
    decayed_bq = known["activity_bq"] / decay_factor(known["half_life_s"], known["delay_s"])
    return 1000 * known["weight_kg"] / decayed_bq


def _require_plausible(
    volume: Volume, weight_kg: float, activity_bq: float, half_life_s: float, delay_s: float
) -> None:
    isotope = volume.injection.isotope
    end_s = max((f.start_s + f.duration_s for f in volume.frames), default=_UNTIMED_LEAD_S)
    half_lives = delay_s / half_life_s
    if weight_kg > MAX_WEIGHT_KG:
        key, found = "weight_kg", f"its subject weighs {weight_kg:g} kg"
    elif activity_bq > _MAX_ACTIVITY_BQ:
        key, found = "activity_bq", f"{activity_bq / 1e6:g} MBq were injected"
    elif half_life_s * _HALF_LIFE_IN_OTHER_UNITS < HALF_LIVES_S.get(isotope, 0):
        key, found = "half_life_s", f"its {isotope} has a half-life of {half_life_s:g} s"
    elif -delay_s > min(max(end_s, 0), MAX_LEAD_S, MAX_HALF_LIVES * half_life_s):
        key, found = "delay_s", f"its injection is {-delay_s / 3600:.2f} h after its scan's start"
    elif half_lives > MAX_HALF_LIVES or (delay_s > _LONGEST_STUDY_S and half_lives > 2):
        key = "delay_s"
        found = (
            f"its scan is {delay_s / 3600:.1f} h, or {half_lives:.3g} half-lives, after injection"
        )
    else:
        return
    raise InputError(f"{found}, which cannot be right: correct the {_named(volume, key)}")


def _require_no_more_than_injected(volume: Volume, to_suv: np.ndarray) -> None:
    """SUV summed over the image, in grams, is the body's weight times the injection's share."""
    sums = np.column_stack([_slice_sums(volume.frame(n)) for n in range(volume.frame_count)])
    voxel_ml = abs(np.linalg.det(volume.affine[:3, :3])) / 1000
    kg = float((sums * to_suv).sum(axis=0).max()) * voxel_ml / 1000
    weight_kg = volume.injection.weight_kg
    share = kg / (weight_kg if weight_kg and weight_kg > 0 else MAX_WEIGHT_KG)
    if share > _MAX_SHARE_OF_INJECTED:
        ready_made = volume.units == SUV or volume.calibration.to_suv
        suspects = ["weight_kg"] if ready_made else ["activity_bq", "delay_s"]
        raise InputError(
            f"it holds {'' if weight_kg else 'over '}{share:.3g} times the activity that was "
            f"injected, which cannot be right: check the "
            + "; the ".join(_named(volume, key) for key in (*suspects, "units"))
        )


def _slice_sums(frame: np.ndarray) -> np.ndarray:
    return finite_or_zero(frame).sum(axis=(0, 1), dtype=np.float64)


def _named(volume: Volume, key: str) -> str:
    """A quantity, with why it was not taken or else with where its format keeps it."""
    fields = _FIELDS.get(volume.source.format if volume.source else "", ())
    field = _doubt(volume, key) or dict(zip([*_QUANTITIES, "units"], fields, strict=False)).get(key)
    return _QUANTITIES.get(key, key) + (f" [{field}]" if field else "")


def _doubt(volume: Volume, key: str) -> str:
    is_missing = not (volume.units if key == "units" else getattr(volume.injection, key))
    return volume.source.doubts.get(key, "") if volume.source and is_missing else ""
