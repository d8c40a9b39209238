"""What the fields of a PET-BIDS sidecar mean. Where they and the image differ, they count."""

import math
from dataclasses import replace
from typing import Any

import numpy as np

from lowpet_data.errors import InputError
from lowpet_data.isotopes import HALF_LIVES_S, isotope_name
from lowpet_data.suv import as_factors, not_decay_corrected, to_body_weight
from lowpet_data.text.numbers import parse_number, parse_truth
from lowpet_data.units import ANY_SUV, BECQUERELS, KILOGRAMS, SECONDS, size_of, suv_name, unit_name
from lowpet_data.volume import SUV, Calibration, Frame, Volume

Fields = dict[str, Any]

_TIMES = ("FrameTimesStart", "FrameDuration", "ScanStart", "InjectionStart",
          "ImageDecayCorrectionTime", "RadionuclideHalfLife")  # fmt: skip
# The field of an injection that each key fills, its units, and the unit if none is given.
_AMOUNTS = {
    "InjectedRadioactivity": ("activity_bq", BECQUERELS, ""),
    "PatientWeight": ("weight_kg", KILOGRAMS, "kg"),
    "BodyWeight": ("weight_kg", KILOGRAMS, "kg"),
}
KEYS = (
    *("Modality", "Units", "SUVType", "PatientSize", "PatientSex", "TracerName"),
    *("TracerRadionuclide", "ImageDecayCorrected", "DecayCorrection"),
    *(key + ending for key in (*_TIMES, *_AMOUNTS) for ending in ("", "Units")),
)


def with_sidecar(volume: Volume, fields: Fields) -> Volume:
    if not fields:
        return volume
    modality = _text(fields, "Modality").upper() or ("MR" if _is_mr(fields) else "")
    volume = replace(
        volume,
        modality=modality if modality in ("CT", "MR") else volume.modality,
        frames=_frames(fields, volume.frame_count) or volume.frames,
    )
    for step in (_with_amounts, _with_tracer, _with_timing, _with_units):
        volume = step(volume, fields)
    corrected = _is_decay_corrected(fields)
    if corrected:
        return replace(volume, calibration=replace(volume.calibration, decay=()))
    return volume if corrected is None or volume.calibration.decay else not_decay_corrected(volume)


def describing(volume: Volume, carried: Fields, inherited: Fields) -> Fields:
    """The source's fields, made true of `volume`. They override `inherited` ones that are not."""
    fields = dict(carried) or _fields(volume)
    if volume.units != _units(fields) and (volume.units or _units(fields) != ANY_SUV):
        fields["Units"] = volume.units or "n/a"
        fields.pop("SUVType", None)
        if volume.units and _is_decay_corrected(fields) is False:
            fields["ImageDecayCorrected"] = not volume.calibration.decay
            fields["ImageDecayCorrectionTime"] = _seconds(fields, "ScanStart") or 0
            fields.pop("ImageDecayCorrectionTimeUnits", None)
    if len(volume.frames) != len(_numbers(fields, "FrameDuration")) and volume.frames:
        timing = _timing(volume, _seconds(fields, "ScanStart") or 0)
        fields = {key: fields[key] for key in fields if key.removesuffix("Units") not in timing}
        fields |= timing
    for key in (key for key in KEYS if key in inherited and key not in fields):
        fields[key] = "n/a"
    return fields


def _is_mr(fields: Fields) -> bool:
    """BIDS does not require a Modality. A PET/MR's PET may give the magnet's field, but no echo."""
    is_pet = any(_text(fields, key) for key in ("TracerName", "TracerRadionuclide", "Units"))
    return bool(_text(fields, "EchoTime")) and not is_pet


def _text(fields: Fields, key: str) -> str:
    text = "" if fields.get(key) is None else str(fields[key]).strip()
    return "" if text.lower() == "n/a" else text


def _numbers(fields: Fields, key: str) -> list[float]:
    value = fields.get(key)
    texts = [_text({key: item}, key) for item in (value if isinstance(value, list) else [value])]
    try:
        numbers = [parse_number(text) for text in texts if text]
        if all(map(math.isfinite, numbers)) and "%" not in "".join(texts):
            return numbers
    except ValueError:
        pass
    raise InputError(f"{key} in its sidecar is {value!r:.40}: write a plain number, like 1250.5")


def _number(fields: Fields, key: str) -> float | None:
    numbers = set(_numbers(fields, key))
    if len(numbers) > 1:
        raise InputError(f"{key} in its sidecar has several values: write one")
    return next(iter(numbers), None)


def _seconds_per_unit(fields: Fields, key: str) -> float:
    unit = _text(fields, f"{key}Units")
    if size := size_of(unit or "s", SECONDS):
        return size
    raise InputError(f"{key}Units in its sidecar is {unit!r:.40}: write s, min or h")


def _seconds(fields: Fields, key: str) -> float | None:
    number = _number(fields, key)
    return number and number * _seconds_per_unit(fields, key)


def _frames(fields: Fields, count: int) -> tuple[Frame, ...]:
    starts, durations = (
        [number * _seconds_per_unit(fields, key) for number in _numbers(fields, key)]
        for key in ("FrameTimesStart", "FrameDuration")
    )
    if not (starts and durations):
        return ()
    if not len(starts) == len(durations) == count:
        raise InputError(
            f"it has {count} frame(s), but its sidecar has {len(starts)} FrameTimesStart and "
            f"{len(durations)} FrameDuration: correct the sidecar"
        )
    scan_start = _seconds(fields, "ScanStart") or 0.0
    return tuple(
        Frame(start - scan_start, length) for start, length in zip(starts, durations, strict=True)
    )


def _is_decay_corrected(fields: Fields) -> bool | None:
    if not (stated := _text(fields, "ImageDecayCorrected")):
        return False if _text(fields, "DecayCorrection").upper() == "NONE" else None
    try:
        return parse_truth(stated)
    except ValueError:
        raise InputError(
            f"ImageDecayCorrected in its sidecar is {stated!r:.40}: write true or false"
        ) from None


def _with_injection(volume: Volume, **changes: Any) -> Volume:
    return replace(volume, injection=replace(volume.injection, **changes))


def _with_amounts(volume: Volume, fields: Fields) -> Volume:
    for key, (name, sizes, usual) in _AMOUNTS.items():
        if amount := _number(fields, key):
            unit = _text(fields, f"{key}Units")
            if size := size_of(unit or usual, sizes):
                volume = _with_injection(volume, **{name: amount * size})
            else:
                found = f"{unit!r:.40}, which is not a known unit" if unit else "missing"
                volume = volume.doubting(name, f"{key}Units in the sidecar is {found}")
    return volume


def _with_tracer(volume: Volume, fields: Fields) -> Volume:
    noted = volume.injection
    word = _text(fields, "TracerRadionuclide")
    isotope = isotope_name(word) if word else noted.isotope
    half_life_s = _seconds(fields, "RadionuclideHalfLife") or (
        noted.half_life_s if isotope == noted.isotope else None
    )
    return _with_injection(
        volume,
        half_life_s=half_life_s or HALF_LIVES_S.get(isotope),
        isotope=isotope,
        tracer=_text(fields, "TracerName") or noted.tracer,
    )


def _with_timing(volume: Volume, fields: Fields) -> Volume:
    corrected = _is_decay_corrected(fields) is not False
    if corrected and _text(fields, "DecayCorrection").upper() == "ADMIN":
        return _with_injection(volume, delay_s=0.0)
    injected = _seconds(fields, "InjectionStart")
    if injected is None:
        return volume
    key = "ImageDecayCorrectionTime" if corrected else "ScanStart"
    if (reference := _seconds(fields, key)) is None:
        return volume.doubting("delay_s", f"the sidecar has InjectionStart but no {key}")
    return _with_injection(volume, delay_s=reference - injected)


def _units(fields: Fields) -> str:
    units, kind = unit_name(_text(fields, "Units")), _text(fields, "SUVType")
    if kind and units in (SUV, ANY_SUV):
        return suv_name(kind)
    return suv_name("BSA") if units.upper() == "CM2ML" else units


def _with_units(volume: Volume, fields: Fields) -> Volume:
    units = _units(fields)
    if not units or units == volume.units:
        return volume
    if units == ANY_SUV:
        return volume.doubting(
            "units",
            f"Units in the sidecar is {ANY_SUV}, which is SUV by body weight, lean body mass or "
            'ideal weight. Add the DICOM series\' SUVType, such as "BW" or "LBM"',
        )
    factor = 0.0
    if units.startswith(SUV):
        height, sex = _number(fields, "PatientSize"), _text(fields, "PatientSex")
        factor = to_body_weight(units, volume.injection.weight_kg, height, sex)
    calibration = Calibration(
        to_suv=as_factors(np.array([[factor]])), decay=volume.calibration.decay
    )
    return replace(volume, units=units, calibration=calibration)


def _timing(volume: Volume, scan_start_s: float = 0) -> Fields:
    return {
        "ScanStart": scan_start_s,
        "FrameTimesStart": [scan_start_s + frame.start_s for frame in volume.frames],
        "FrameDuration": [frame.duration_s for frame in volume.frames],
    }


def _fields(volume: Volume) -> Fields:
    injection = volume.injection
    fields = {
        "Modality": volume.modality,
        "Units": volume.units,
        "TracerName": injection.tracer,
        "TracerRadionuclide": injection.isotope.replace("-", ""),
        "RadionuclideHalfLife": injection.half_life_s,
        "BodyWeight": injection.weight_kg,
        **_timing(volume),
    }
    if injection.activity_bq:
        fields["InjectedRadioactivity"] = injection.activity_bq / 1e6
        fields["InjectedRadioactivityUnits"] = "MBq"
    if injection.delay_s is not None:
        fields["InjectionStart"] = -injection.delay_s
        fields["ImageDecayCorrected"] = not volume.calibration.decay
        fields["ImageDecayCorrectionTime"] = 0
    return {key: value for key, value in fields.items() if value not in (None, "", [])}
