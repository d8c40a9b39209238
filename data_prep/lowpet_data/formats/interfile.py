"""Interfile images: version 3.3, and the PET dialects of STIR and Siemens."""

import math
import re
from dataclasses import replace
from pathlib import Path, PureWindowsPath

import numpy as np

from lowpet_data.errors import InputError
from lowpet_data.formats.catalog import INTERFILE
from lowpet_data.formats.naming import written_data_file
from lowpet_data.formats.note import note_comments, note_in_comments, with_note
from lowpet_data.formats.position import centred_mm, position_of, scanner_affine
from lowpet_data.formats.raw import Block, check_size, read_blocks, write_blocks
from lowpet_data.interfile.injection import INJECTED, injection_keys, read_injection, read_moment
from lowpet_data.interfile.keys import Keys, write_keys
from lowpet_data.suv import not_decay_corrected, unit_name
from lowpet_data.volume import PET, Calibration, Frame, Injection, Source, Volume

_KINDS = {"unsigned integer": "u", "signed integer": "i"} | dict.fromkeys(
    ("float", "short float", "long float"), "f"
)
_ENTRIES = {"HF": "head_in", "FF": "feet_in"}
_ROTATIONS = {"S": "supine", "P": "prone", "DR": "right", "DL": "left"}
_DURATION, _START = "image duration (sec)", "image relative start time (sec)"
_INJECTION_TIME = "relative time of tracer injection (sec)"
_UNITS = "quantification units"
_BLOCK_BYTES = 2048
_CARRIED = ("originating system", "patient name", "patient ID", "patient dob", "patient sex",
            "study ID", "study date", "study time")  # fmt: skip


def data_file(header: Path) -> Path:
    """The header may name it by a path on the machine that wrote it."""
    name = Keys.read(header).text("name of data file").replace("\0", "")
    named, beside = header.parent / name, header.parent / PureWindowsPath(name).name
    # A copied folder must not go on reading the original's voxels.
    elsewhere = Path(name).is_absolute() or not named.is_file()
    return beside if elsewhere and beside.is_file() else named


def read(path: Path) -> Volume:
    keys = Keys.read(path)
    *shape, count = _size(keys)
    dtype, spacing_mm = _dtype(keys), _spacing_mm(keys)
    first_mm = [
        keys.number(f"first pixel offset (mm) [{axis}]", centred)
        for axis, centred in enumerate(centred_mm(shape, spacing_mm), 1)
    ]
    modality = keys.text("imaging modality", "").upper()
    blocks = _blocks(keys, count, math.prod(shape) * dtype.itemsize)
    volume = Volume(
        read_blocks(data_file(path), shape, dtype, blocks),
        scanner_affine(_position(keys), spacing_mm, np.array(first_mm)),
        units="" if _units_are_a_factor(keys) else unit_name(keys.text(_UNITS, "")),
        frames=_frames(keys, count),
        injection=_injection(keys),
        source=Source(INTERFILE.name, path, keys),
        modality=modality if modality in ("CT", "MR") else PET,
    )
    stated = keys.text("%decay correction", keys.text("decay corrected", "yes"))
    volume = not_decay_corrected(volume) if stated.lower().startswith("n") else volume
    return with_note(volume, note_in_comments("".join(keys.lines)))


def write(volume: Volume, stand_in: Path, destination: Path) -> None:
    origin = volume.source.header if volume.source else None
    carried = {k: origin.text(k) for k in _CARRIED if isinstance(origin, Keys) and k in origin}
    voxels = written_data_file(stand_in)
    offsets = write_blocks(volume, voxels)
    position, delay_s = position_of(volume.affine), volume.injection.delay_s
    noted = ["affine", "shape", "history", "modality", "units"]
    noted += [] if volume.calibration == Calibration() else ["calibration"]
    values: dict[str, object] = {
        "!INTERFILE": "",
        "!imaging modality": "PT" if volume.modality == PET else volume.modality,
        "!version of keys": "3.3",
        "!name of data file": voxels.name,
        "!GENERAL DATA": "",
        **carried,
        "patient orientation": _ENTRIES.get(position[:2]),
        "patient rotation": _ROTATIONS.get(position[2:]),
        "!GENERAL IMAGE DATA": "",
        "!type of data": "PET",
        "!total number of images": volume.data.shape[2] * volume.frame_count,
        "imagedata byte order": "LITTLEENDIAN",
        **injection_keys(volume.injection),
        _INJECTION_TIME: None if delay_s is None else -float(delay_s),
        "decay corrected": "N" if volume.calibration.decay else "Y",
        "!PET STUDY (General)": "",
        "!PET data type": "Image",
        "process status": "Reconstructed",
        "!number format": "float",
        "!number of bytes per pixel": 4,
        **_axis_keys(volume),
        "number of time frames": volume.frame_count,
        **{f"data offset in bytes [{n}]": offset for n, offset in enumerate(offsets, 1)},
        **{f"{_START} [{n}]": frame.start_s for n, frame in enumerate(volume.frames, 1)},
        **{f"{_DURATION} [{n}]": frame.duration_s for n, frame in enumerate(volume.frames, 1)},
        **{f"; {key}": value for key, value in note_comments(volume, *noted).items()},
        "!END OF INTERFILE": "",
    }
    write_keys(stand_in, values)


def _axis_keys(volume: Volume) -> dict[str, object]:
    values: dict[str, object] = {"number of dimensions": 3}
    first_mm = np.linalg.solve(volume.affine[:3, :3], volume.affine[:3, 3]) * volume.spacing_mm
    for axis, label in enumerate("xyz"):
        values[f"matrix axis label [{axis + 1}]"] = label
        values[f"!matrix size [{axis + 1}]"] = volume.data.shape[axis]
        values[f"scaling factor (mm/pixel) [{axis + 1}]"] = volume.spacing_mm[axis]
        values[f"first pixel offset (mm) [{axis + 1}]"] = float(first_mm[axis])
    return values


def _size(keys: Keys) -> tuple[int, int, int, int]:
    """Version 3.3 counts slices and images, where the PET dialects give each axis."""
    images = "total number of images"
    depth = next((key for key in ("matrix size [3]", "number of slices") if key in keys), images)
    x, y, z = (keys.integer(key) for key in ("matrix size [1]", "matrix size [2]", depth))
    frames = keys.integer("number of time frames", keys.integer("matrix size [4]", 1))
    size = x, y, z, max(frames, keys.integer(images, 0) // max(z, 1), 1)
    check_size(size)
    return size


def _dtype(keys: Keys) -> np.dtype:
    name = " ".join(keys.text("number format").lower().split())
    size = keys.integer("number of bytes per pixel", {"short float": 4, "long float": 8}.get(name))
    if name not in _KINDS or size not in ((4, 8) if _KINDS[name] == "f" else (1, 2, 4, 8)):
        raise InputError(f"its number format, {name!r} of {size} bytes, is not one that is read")
    # The standard's default is big-endian; the HRRT's headers leave the key out and are not.
    default = "little" if "hrrt" in keys.text("originating system", "").lower() else "big"
    big = "big" in keys.text("imagedata byte order", default).lower()
    return np.dtype(f"{'>' if big else '<'}{_KINDS[name]}{size}")


def _spacing_mm(keys: Keys) -> list[float]:
    x, y, z = (
        keys.positive(f"scaling factor (mm/pixel) [{axis}]")
        or keys.number(f"scale factor (mm/pixel) [{axis}]", 0)
        for axis in (1, 2, 3)
    )
    thickness = keys.positive("slice thickness (pixels)") or 1
    pixels = keys.positive("centre-centre slice separation (pixels)") or thickness
    return [x, y, z or pixels * (x + y) / 2]


def _position(keys: Keys) -> str:
    entry = keys.text("patient orientation", "").lower()
    rotation = keys.text("patient rotation", "").lower()
    if entry.upper().startswith(tuple(_ENTRIES)):
        return entry.upper()
    rotations = {word: code for code, word in _ROTATIONS.items()}
    return ("FF" if entry.startswith("feet") else "HF") + rotations.get(rotation, "S")


def _units_are_a_factor(keys: Keys) -> bool:
    """STIR and XMedCon give a number where Siemens gives a unit."""
    return re.fullmatch(r"[-+.,\deE]+", keys.text(_UNITS, "")) is not None


def _blocks(keys: Keys, count: int, frame_bytes: int) -> list[Block]:
    factor = keys.positive(_UNITS) if _units_are_a_factor(keys) else None
    slope = keys.positive("NUD/rescale slope") or factor or 1.0
    intercept = keys.number("NUD/rescale intercept", 0)
    first_block = keys.integer("data starting block", 0)
    offset, blocks = keys.integer("data offset in bytes", first_block * _BLOCK_BYTES), []
    for frame in range(1, count + 1):
        offset = keys.integer(f"data offset in bytes [{frame}]", offset)
        own_slope = keys.number(f"image scaling factor [{frame}]", slope)
        blocks.append(Block(offset, own_slope, intercept))
        offset += frame_bytes
    return blocks


def _frames(keys: Keys, count: int) -> tuple[Frame, ...]:
    frames, start_s = [], keys.number(_START, 0)
    for frame in range(1, count + 1):
        start_s = keys.number(f"{_START} [{frame}]", start_s)
        duration_s = keys.number(f"{_DURATION} [{frame}]", keys.number(_DURATION, 0))
        frames.append(Frame(start_s, duration_s))
        start_s += duration_s
    return tuple(frames) if all(frame.duration_s > 0 for frame in frames) else ()


def _injection(keys: Keys) -> Injection:
    injection = read_injection(keys)
    reference = read_moment(keys, "%decay correction reference")
    injected = read_moment(keys, INJECTED)
    if reference and injected:
        return replace(injection, delay_s=(reference - injected).total_seconds())
    if injection.delay_s is None and _INJECTION_TIME in keys:
        return replace(injection, delay_s=-keys.number(_INJECTION_TIME))
    return injection
