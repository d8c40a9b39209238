"""An Interfile header's image, with its units, timing and injection."""

from dataclasses import replace
from pathlib import Path

import numpy as np

from lowpet_data.errors import InputError
from lowpet_data.formats.catalog import INTERFILE
from lowpet_data.formats.interfile import layout, siemens
from lowpet_data.formats.note import note_in_comments, with_checked_note
from lowpet_data.formats.position import centred_mm, scanner_affine
from lowpet_data.interfile.injection import INJECTED, read_injection, read_moment
from lowpet_data.interfile.keys import Keys
from lowpet_data.suv import not_decay_corrected
from lowpet_data.units import unit_name
from lowpet_data.volume import PET, Frame, Gate, Source, Volume

DURATION, START = "image duration (sec)", "image relative start time (sec)"
INJECTION_TIME = "relative time of tracer injection (sec)"


def read(path: Path) -> Volume:
    if not (headers := siemens.frame_headers(path)):
        return _read_image(path)
    volume = siemens.joined(headers, _read_image)
    return replace(volume, source=volume.source and replace(volume.source, path=path))


def _read_image(path: Path) -> Volume:
    keys = Keys.read(path)
    by_frame = layout.keys_by_frame(keys)
    data, spacing_mm = layout.read_voxels(by_frame), layout.read_spacing_mm(keys)
    first_mm = [
        keys.number(f"first pixel offset (mm) [{axis}]", centred)
        for axis, centred in enumerate(centred_mm(data.shape, spacing_mm), 1)
    ]
    position, modality = layout.read_position(keys), keys.text("imaging modality", "").upper()
    affine = scanner_affine(position, spacing_mm, np.array(first_mm), layout.read_axes(keys))
    gated = keys.text("type of data", "").lower() in ("gated", "gspect") and len(by_frame) > 1
    volume = Volume(
        data,
        siemens.located(keys, affine, data.shape[2]),
        units=_units(by_frame),
        frames=() if gated else _frames(by_frame),
        injection=read_injection(keys),
        source=Source(INTERFILE.name, path, keys, position),
        modality=modality if modality in ("CT", "MR") else PET,
        gates=(Gate(),) * len(by_frame) if gated else (),
    )
    return with_checked_note(_with_decay(volume, keys), note_in_comments("".join(keys.lines)))


def _units(by_frame: list[Keys]) -> str:
    units = set()
    for keys in by_frame:
        key = "units" if layout.units_are_a_factor(keys) else keys.first_of(layout.UNITS, "units")
        units.add(unit_name(keys.text(key, "")))
    if len(units) > 1:
        raise InputError(f"its frames differ in units: {' and '.join(sorted(units))}")
    return units.pop()


def _frames(by_frame: list[Keys]) -> tuple[Frame, ...]:
    frames, start_s = [], by_frame[0].number(START, 0)
    for number, keys in enumerate(by_frame, 1):
        if number > 1:
            between = "images" if keys is by_frame[number - 2] else "frame groups"
            start_s += by_frame[number - 2].number(f"pause between {between} (sec)", 0)
        start_s = keys.number(f"{START} [{number}]", start_s)
        duration_s = keys.number(
            keys.first_of(f"{DURATION} [{number}]", DURATION, "image duration"), 0
        )
        frames.append(Frame(start_s, duration_s))
        start_s += duration_s
    return tuple(frames) if all(frame.duration_s > 0 for frame in frames) else ()


def _with_decay(volume: Volume, keys: Keys) -> Volume:
    """With the delay counted to the time that the voxels refer to."""
    key = keys.first_of("%decay correction", "decay corrected")
    stated, delay_s = keys.text(key, "yes").lower(), volume.injection.delay_s
    # Siemens, whose keys start with %, leaves the relative time at 0.
    from_siemens = any(line.lstrip().startswith("%") for line in keys.lines)
    if delay_s is None and INJECTION_TIME in keys and not from_siemens:
        delay_s = -keys.number(INJECTION_TIME)
    uncorrected = stated in ("n", "no", "none", "false", "0", "off")
    reference = None if uncorrected else read_moment(keys, "%decay correction reference")
    if reference:
        injected = read_moment(keys, INJECTED)
        delay_s = (reference - injected).total_seconds() if injected else None
    elif stated in ("admin", "injection"):
        delay_s = 0.0
    elif not uncorrected and stated not in ("y", "yes", "true", "1", "on", "start"):
        return volume.doubting("delay_s", f"'{key}' is {stated[:40]!r}, with no reference time")
    volume = replace(volume, injection=replace(volume.injection, delay_s=delay_s))
    return not_decay_corrected(volume) if uncorrected else volume
