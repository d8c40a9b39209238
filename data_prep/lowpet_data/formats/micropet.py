"""Concorde microPET and Siemens Inveon images: raw voxels in .img, and a text .img.hdr."""

import re
from dataclasses import dataclass, replace
from datetime import datetime, timedelta
from pathlib import Path

import numpy as np

from lowpet_data.errors import InputError
from lowpet_data.formats.catalog import MICROPET, data_file
from lowpet_data.formats.naming import written_data_file
from lowpet_data.formats.note import header_note, note_in_comments, with_checked_note
from lowpet_data.formats.position import (
    centred_mm,
    on_scanner_axes,
    scanner_affine,
    written_position,
)
from lowpet_data.formats.raw import Block, read_blocks, write_blocks
from lowpet_data.interfile.keys import MAX_HEADER_BYTES, Keys
from lowpet_data.interfile.micropet_exam import (
    CTI_POSITIONS,
    read_injection,
    read_moment,
    read_position,
)
from lowpet_data.suv import not_decay_corrected
from lowpet_data.volume import BQ_PER_ML, PET, Frame, Gate, Source, Volume

_DTYPES = {1: "u1", 2: "<i2", 3: "<i4", 4: "<f4", 5: ">f4", 6: ">i2", 7: ">i4"}
_UNITS = {1: "nCi/mL", 2: BQ_PER_ML}
_MODALITIES = {1: "CT", 2: "SPECT"}
_EMISSION, _DYNAMIC, _GATED = 2, 3, 4
_END = "end_of_header"
_UNDATED = datetime(2000, 1, 1, 12)


@dataclass(frozen=True)
class _Header:
    main: Keys
    frames: list[Keys]


def read(path: Path) -> Volume:
    with path.open(encoding="utf-8-sig", errors="surrogateescape") as file:
        text = file.read(MAX_HEADER_BYTES)
    main, *frames = (_keys(path, block) for block in re.split(rf"(?im)^\s*{_END}", text))
    frames = [frame for frame in frames if "frame" in frame]
    if len(frames) < max(1, main.integer("total_frames", 1)):
        raise InputError(f"it is cut off after {len(frames)} frame block(s)")
    shape = [main.integer(f"{axis}_dimension") for axis in "xyz"]
    if main.integer("data_type") not in _DTYPES:
        raise InputError(f"its data_type should be 1 to 7, not {main.text('data_type')}")
    dtype = np.dtype(_DTYPES[main.integer("data_type")])
    factor = main.positive("calibration_factor")
    branching = main.number("isotope_branching_fraction", 1)
    calibrated = factor is not None and 0 < branching <= 1
    calibration = factor / branching if factor and calibrated else 1.0
    if len({frame.integer("bed", 0) for frame in frames}) > 1:
        raise InputError("its frames are bed positions: stitch them in the scanner's software")
    gated = len({frame.integer("gate", 0) for frame in frames}) > 1 or (
        main.integer("acquisition_mode", 0) == _GATED and len(frames) > 1
    )
    blocks = [
        Block(_pointer(frame), frame.number("scale_factor", 1) * calibration) for frame in frames
    ]
    spacing_mm = _spacing_mm(main)
    times = [Frame(f.number("frame_start", 0), f.number("frame_duration", 0)) for f in frames]
    volume = Volume(
        read_blocks(data_file(path, MICROPET), shape, dtype, blocks),
        scanner_affine(read_position(main), spacing_mm, centred_mm(shape, spacing_mm)),
        units=_UNITS.get(main.integer("calibration_units", 0), ""),
        frames=tuple(times) if all(time.duration_s > 0 for time in times) else (),
        injection=read_injection(main),
        source=Source(MICROPET.name, path, _Header(main, frames), read_position(main)),
        modality=_MODALITIES.get(main.integer("modality", 0), PET),
        gates=(Gate(),) * len(frames) if gated else (),
    )
    if volume.units and not calibrated:
        volume = volume.doubting(
            "units", "its calibration_factor or isotope_branching_fraction is missing or 0"
        )
    if main.integer("decay_correction_applied", 1) == 0:
        volume = not_decay_corrected(volume)
    return with_checked_note(volume, note_in_comments(text))


def write(volume: Volume, stand_in: Path, destination: Path) -> None:
    origin = volume.source_header(_Header)
    carried = origin if origin and len(origin.frames) == volume.frame_count else None
    voxels = written_data_file(stand_in)
    stored, order = on_scanner_axes(volume)
    offsets = write_blocks(stored, voxels)
    main = carried.main if carried else None
    # XMedCon knows the format by this second line.
    lines = ["#", " ".join(f"# Header file for data file {voxels.name}".splitlines())]
    lines += _block(main, _layout(stored, voxels.name, main) | _exam(volume, main))
    for index, offset in enumerate(offsets):
        time = volume.frames[index] if volume.frames else Frame(0, 0)
        values = {
            "frame": index,
            **({"gate": index} if volume.gates and not carried else {}),
            "data_file_pointer": f"{offset >> 32} {np.uint32(offset & 0xFFFFFFFF).astype('i4')}",
            "frame_start": time.start_s,
            "frame_duration": time.duration_s,
            "scale_factor": 1,
            "minimum": np.fmin.reduce(volume.frame(index), axis=None),
            "maximum": np.fmax.reduce(volume.frame(index), axis=None),
        }
        lines += _block(carried.frames[index] if carried else None, values)
    # Last, so that however long it is, the lines that tell the format stay near the start.
    note = header_note(
        volume, order, *([] if volume.units in (*_UNITS.values(), "") else ["units"])
    )
    lines += [f"# {key} := {value}" for key, value in note.items()]
    stand_in.write_text("\n".join(lines) + "\n", "utf-8", "surrogateescape")


def _keys(path: Path, block: str) -> Keys:
    lines = [" ".join(line.split()) for line in block.splitlines()]
    lines = [line for line in lines if line and not line.startswith("#")]
    pairs = [line.partition("#")[0].strip().partition(" ") for line in lines]
    values = {key.lower().replace("_", ""): value for key, _, value in pairs if value}
    return Keys(path, tuple(lines), values)


def _pointer(frame: Keys) -> int:
    """Two signed 32-bit halves, of which old headers have only the low one."""
    *high, low = map(int, frame.text("data_file_pointer").split())
    return (sum(high) << 32) + (low + 2**32 if low < 0 else low)


def _spacing_mm(main: Keys) -> list[float]:
    in_plane_mm = 10 * main.number("pixel_size", 0)
    # The oldest headers give only the rings' pitch, which is two planes.
    plane_mm = 10 * main.number("axial_plane_size", 0) or 5 * main.number("axial_crystal_pitch", 0)
    others = {"x": in_plane_mm, "y": in_plane_mm, "z": plane_mm}
    return [main.positive(f"pixel_size_{axis}") or size for axis, size in others.items()]


def _layout(volume: Volume, data_name: str, carried: Keys | None) -> dict[str, object]:
    position = written_position(volume)
    in_time = _DYNAMIC if volume.frame_count > 1 else _EMISSION
    values: dict[str, object] = {
        "version": "001.910",
        "modality": {name: code for code, name in _MODALITIES.items()}.get(volume.modality, 0),
        "file_name": data_name,
        "file_type": 5,
        "acquisition_mode": _GATED if volume.gates else in_time,
        "total_frames": volume.frame_count,
        "time_frames": 1 if volume.gates else volume.frame_count,
        "data_type": 4,
        "data_order": 1,
        "number_of_dimensions": 3,
        **{f"{a}_dimension": n for a, n in zip("xyzw", (*volume.data.shape[:3], 1), strict=True)},
        "pixel_size": volume.spacing_mm[0] / 10,
        **{f"pixel_size_{a}": mm for a, mm in zip("xyz", volume.spacing_mm, strict=True)},
        "axial_plane_size": volume.spacing_mm[2] / 10,
        "subject_orientation": CTI_POSITIONS.index(position) + 1,
        "calibration_units": {name: code for code, name in _UNITS.items()}.get(volume.units, 0),
        "calibration_factor": 1,
        "isotope_branching_fraction": 1,
        "decay_correction_applied": int(not volume.calibration.decay),
    }
    if carried is None:
        return values
    # The source knows better whether its frames are gates or beds, and if its position was given.
    kept = ["version", "acquisition_mode", "time_frames"]
    kept += ["subject_orientation"] if read_position(carried) == position else []
    return {key: value for key, value in values.items() if not (key in kept and key in carried)}


def _exam(volume: Volume, carried: Keys | None) -> dict[str, object]:
    injection = volume.injection
    if carried and read_injection(carried) == injection:
        return {}
    if carried and replace(read_injection(carried), delay_s=None) == injection:
        return {"decay_correction_applied": 0}
    scanned = (carried and read_moment(carried, "scan_time")) or _UNDATED
    delay_s = injection.delay_s
    return {
        "isotope": injection.isotope or "Unknown",
        "isotope_half_life": injection.half_life_s or 0,
        "injected_compound": injection.tracer,
        "dose_units": 2,
        "dose": (injection.activity_bq or 0) / 1e6,
        "scan_time": scanned.ctime(),
        "injection_time": ""
        if delay_s is None
        else (scanned - timedelta(0, round(delay_s))).ctime(),
        "subject_weight_units": 3,
        "subject_weight": injection.weight_kg or 0,
    }


def _block(carried: Keys | None, values: dict[str, object]) -> list[str]:
    """The source's lines with `values` in their places, and the remaining values after them."""
    new = {key: " ".join(f"{key} {value}".split()) for key, value in values.items()}
    old = [(line.split()[0].lower(), line) for line in (carried.lines if carried else ())]
    added = [line for key, line in new.items() if key not in dict(old) and line != key]
    return [*(new.get(key, line) for key, line in old), *added, _END]
