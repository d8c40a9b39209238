"""The PET-BIDS sidecar of a NIfTI file. Where it and the image's header differ, it counts."""

import glob
import itertools
import json
import math
import os
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

from lowpet_data.errors import InputError
from lowpet_data.formats.catalog import stem
from lowpet_data.isotopes import HALF_LIVES_S, isotope_name
from lowpet_data.suv import becquerels, not_decay_corrected, unit_name
from lowpet_data.text.json_files import write_json
from lowpet_data.text.numbers import parse_number
from lowpet_data.volume import Frame, Injection, Volume


def sidecar_path(image: Path) -> Path:
    return image.with_name(stem(image) + ".json")


def read_sidecar(image: Path) -> dict[str, Any]:
    """The fields of the image's sidecar and of those that it inherits; the nearest one counts."""
    fields: dict[str, Any] = {}
    for file in sidecar_files(image):
        fields |= _read_fields(file)
    return fields


def sidecar_files(image: Path) -> list[Path]:
    """The JSON files that apply to an image by BIDS' inheritance principle, the nearest last."""
    own = sidecar_path(image)
    *entities, suffix = stem(image).split("_")
    files = []
    for folder in _levels(image):
        named = {file: file.stem.split("_") for file in folder.glob(f"*{glob.escape(suffix)}.json")}
        level = [
            file
            for file, (*theirs, ending) in sorted(named.items(), key=lambda item: len(item[1]))
            if ending == suffix and set(theirs) <= set(entities)
        ]
        for wider, narrower in itertools.pairwise(level):
            if not set(named[wider]) < set(named[narrower]):
                raise InputError(
                    f"both {wider} and {narrower.name} apply to it, which BIDS forbids: merge them"
                )
        files += [file for file in level if file != Path(os.path.abspath(own))]
    return [file for file in (*files, own) if file.is_file()]


def _levels(image: Path) -> list[Path]:
    """The folders from the root of the image's BIDS data set down; none outside a subject."""
    # Not resolved, since DataLad's images are links into a store.
    folders = list(Path(os.path.abspath(image)).parents)
    for depth, (subject, root) in enumerate(itertools.pairwise(folders[:4])):
        if subject.name.startswith("sub-") and image.name.startswith(f"{subject.name}_"):
            is_root = (root / "dataset_description.json").is_file()
            return folders[depth + is_root :: -1]
    return []


def _read_fields(file: Path) -> dict[str, Any]:
    """None if the file is about something else."""
    try:
        fields = json.loads(file.read_bytes() or b"{}")
    except ValueError as error:
        raise InputError(f"its sidecar {file.name} is not valid JSON: {error}") from error
    is_sidecar = isinstance(fields, dict) and any(key[:1].isupper() for key in fields)
    return fields if is_sidecar else {}


def with_sidecar(volume: Volume, fields: dict[str, Any]) -> Volume:
    if not fields:
        return volume
    modality = str(fields.get("Modality", "")).upper()
    stated = {
        key: value for key, value in asdict(_injection(fields)).items() if value or value == 0
    }
    injection = replace(volume.injection, **stated)
    volume = replace(
        volume,
        units=unit_name(str(fields.get("Units", volume.units))),
        modality=modality if modality in ("CT", "MR") else volume.modality,
        frames=_frames(fields, volume.frame_count) or volume.frames,
        injection=replace(
            injection, half_life_s=injection.half_life_s or HALF_LIVES_S.get(injection.isotope)
        ),
    )
    uncorrected = str(fields.get("ImageDecayCorrected")).lower() == "false"
    return not_decay_corrected(volume) if uncorrected and not volume.calibration.decay else volume


def write_sidecar(
    volume: Volume, carried: dict[str, Any], stand_in: Path, destination: Path
) -> None:
    """Copy the source's sidecar; make one for timed frames, or to replace one that would lie."""
    existing = read_sidecar(destination)
    if not (carried or existing or len(volume.frames) > 1):
        return
    fields = dict(carried or _fields(volume))
    if volume.units and unit_name(str(fields.get("Units"))) != volume.units:
        fields["Units"] = volume.units
        if str(fields.get("ImageDecayCorrected")).lower() == "false":
            fields["ImageDecayCorrected"] = not volume.calibration.decay
            fields["ImageDecayCorrectionTime"] = _number(fields, "ScanStart") or 0
    if len(volume.frames) != len(_numbers(fields, "FrameDuration")) and volume.frames:
        fields |= _timing(volume)
    target = sidecar_path(destination)
    if fields == existing and target.is_file():
        return
    if volume.source and target.resolve() == sidecar_path(volume.source.path).resolve() and carried:
        raise InputError(f"{target} is the input's own sidecar: choose another output name")
    write_json(fields, sidecar_path(stand_in))


def _numbers(fields: dict[str, Any], key: str) -> list[float]:
    value = fields.get(key)
    items = value if isinstance(value, list) else [value]
    try:
        numbers = [parse_number(str(item)) for item in items if item not in (None, "", "n/a")]
        if all(map(math.isfinite, numbers)):
            return numbers
    except ValueError:
        pass
    raise InputError(f"{key} in its sidecar is {value!r:.40}: write a number")


def _number(fields: dict[str, Any], key: str) -> float | None:
    return next(iter(_numbers(fields, key)), None)


def _frames(fields: dict[str, Any], count: int) -> tuple[Frame, ...]:
    starts, durations = _numbers(fields, "FrameTimesStart"), _numbers(fields, "FrameDuration")
    if not (starts and durations):
        return ()
    if not len(starts) == len(durations) == count:
        raise InputError(
            f"it has {count} frame(s), but its sidecar has {len(starts)} FrameTimesStart and "
            f"{len(durations)} FrameDuration: correct the sidecar"
        )
    scan_start = _number(fields, "ScanStart") or 0.0
    return tuple(
        Frame(start - scan_start, length) for start, length in zip(starts, durations, strict=True)
    )


def _injection(fields: dict[str, Any]) -> Injection:
    activity = _number(fields, "InjectedRadioactivity")
    per_unit = becquerels(str(fields.get("InjectedRadioactivityUnits", "")))
    corrected = str(fields.get("ImageDecayCorrected")).lower() != "false"
    reference = _number(fields, "ImageDecayCorrectionTime" if corrected else "ScanStart")
    injected = _number(fields, "InjectionStart")
    weight = _number(fields, "BodyWeight")
    in_grams = str(fields.get("BodyWeightUnits")).lower() == "g"
    return Injection(
        activity_bq=activity * per_unit if activity and per_unit else None,
        half_life_s=_number(fields, "RadionuclideHalfLife") or None,
        delay_s=None if reference is None or injected is None else reference - injected,
        weight_kg=weight / (1000 if in_grams else 1) if weight else None,
        isotope=isotope_name(str(fields.get("TracerRadionuclide", ""))),
        tracer=str(fields.get("TracerName", "")),
    )


def _timing(volume: Volume) -> dict[str, Any]:
    return {
        "ScanStart": 0,
        "FrameTimesStart": [frame.start_s for frame in volume.frames],
        "FrameDuration": [frame.duration_s for frame in volume.frames],
    }


def _fields(volume: Volume) -> dict[str, Any]:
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
