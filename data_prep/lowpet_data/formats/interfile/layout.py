"""Where an Interfile header's voxels are, and how they are stored, scaled and spaced."""

import math
import re
from pathlib import Path, PureWindowsPath

import numpy as np

from lowpet_data.errors import InputError
from lowpet_data.formats.raw import Block, check_size, read_blocks
from lowpet_data.interfile.keys import Keys

ENTRIES = {"HF": "head_in", "FF": "feet_in"}
ROTATIONS = {"S": "supine", "P": "prone", "DR": "right", "DL": "left"}
UNITS = "quantification units"
_KINDS = {"unsigned integer": "u", "signed integer": "i"} | dict.fromkeys(
    ("float", "short float", "long float"), "f"
)
# Which of the scanner's axes run along a slice's rows, down its columns, and through the slices.
_SLICE_AXES = {"coronal": (0, 2, 1), "sagittal": (1, 2, 0)}
_GROUP, _IN_GROUP = "frame group number", "number of images this frame group"
_BLOCK_BYTES = 2048


def data_file(header: Path) -> Path:
    """A main header, which has none, stands for itself."""
    keys = Keys.read(header)
    return header if "%data set [1]" in keys else named_file(header, keys.text("name of data file"))


def named_file(header: Path, name: str) -> Path:
    """The header may name a file by a path on the machine that wrote it."""
    name = name.replace("\0", "")
    named, beside = header.parent / name, header.parent / PureWindowsPath(name).name
    # A copied folder must not go on reading the original's voxels.
    elsewhere = Path(name).is_absolute() or not named.is_file()
    return beside if elsewhere and beside.is_file() else named


def keys_by_frame(keys: Keys) -> list[Keys]:
    """Version 3.3 repeats its keys for each group of frames, where the PET dialects number them."""
    *shape, count = _size(keys)
    groups = keys.sections(_GROUP)
    if len(groups) < 2:
        return [keys] * count
    sizes = {tuple(g.integer(f"matrix size [{axis}]", 0) for axis in (1, 2, 3)) for g in groups}
    if len(sizes) > 1 or len(set(map(_dtype, groups))) > 1:
        raise InputError("its frame groups differ in size or number format")
    counts = [max(group.integer(_IN_GROUP, 0) // shape[2], 1) for group in groups]
    check_size((*shape, sum(counts)))
    if sum(counts) < count:
        raise InputError(f"its header is cut off after {sum(counts)} of {count} frames")
    return [group for group, frames in zip(groups, counts, strict=True) for _ in range(frames)]


def read_voxels(frames: list[Keys]) -> np.ndarray:
    keys = frames[0]
    shape, dtype = _size(keys)[:3], _dtype(keys)
    first_block = keys.integer("data starting block", 0)
    offset, blocks = keys.integer("data offset in bytes", first_block * _BLOCK_BYTES), []
    for number, frame in enumerate(frames, 1):
        offset = frame.integer(f"data offset in bytes [{number}]", offset)
        blocks.append(Block(offset, *_scale(frame, number)))
        offset += math.prod(shape) * dtype.itemsize
    return read_blocks(named_file(keys.path, keys.text("name of data file")), shape, dtype, blocks)


def units_are_a_factor(keys: Keys) -> bool:
    """STIR and XMedCon give a number where Siemens gives a unit."""
    return re.fullmatch(r"[-+.,\deE]+", keys.text(UNITS, "")) is not None


def read_spacing_mm(keys: Keys) -> list[float]:
    x, y, z = (
        keys.positive(f"scaling factor (mm/pixel) [{axis}]")
        or keys.number(f"scale factor (mm/pixel) [{axis}]", 0)
        for axis in (1, 2, 3)
    )
    thickness = keys.positive("slice thickness (pixels)") or 1
    pixels = keys.positive("centre-centre slice separation (pixels)") or thickness
    return [x, y, z or pixels * (x + y) / 2]


def read_position(keys: Keys) -> str:
    entry = keys.text("patient orientation", "").lower()
    rotation = keys.text("patient rotation", "").lower()
    if entry.upper().startswith(tuple(ENTRIES)):
        return entry.upper()
    rotations = {word: code for code, word in ROTATIONS.items()}
    return ("FF" if entry.startswith("feet") else "HF") + rotations.get(rotation, "S")


def read_axes(keys: Keys) -> tuple[int, int, int]:
    return _SLICE_AXES.get(keys.text("slice orientation", "").lower(), (0, 1, 2))


def _size(keys: Keys) -> tuple[int, int, int, int]:
    """Version 3.3 counts slices and images, where the PET dialects give each axis."""
    images = "total number of images"
    depth = keys.first_of("matrix size [3]", "number of slices", _IN_GROUP, images)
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
    order = keys.text("imagedata byte order", default).lower()
    if not order.startswith(("big", "little")):
        raise InputError(f"its byte order should be BIGENDIAN or LITTLEENDIAN, not {order[:40]!r}")
    return np.dtype(f"{'>' if order.startswith('big') else '<'}{_KINDS[name]}{size}")


def _scale(keys: Keys, frame: int) -> tuple[float, float]:
    """The slope and the intercept, as STIR, PMOD, Siemens or XMedCon name them."""
    factor = keys.positive(UNITS) if units_are_a_factor(keys) else None
    slope = keys.first_of(
        f"image scaling factor [{frame}]",
        "image scaling factor",
        "data rescale slope",
        "%image slope",
    )
    intercept = keys.first_of("data rescale offset", "%image intercept", "NUD/rescale intercept")
    usual = keys.positive("NUD/rescale slope") or factor or 1.0
    return keys.number(slope, usual), keys.number(intercept, 0)
