"""Blocks of raw voxels, x fastest, and the limit on an image's size."""

import gzip
import math
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import IO, cast

import numpy as np

from lowpet_data.errors import InputError
from lowpet_data.volume import Volume

MAX_SIDE = 8192
MAX_VOXELS = 2**33
GZIP_MAGIC = b"\x1f\x8b"
_CHUNK_VOXELS = 2**20


@dataclass(frozen=True)
class Block:
    """One frame in a data file: value = stored x slope + intercept."""

    offset: int
    slope: float = 1.0
    intercept: float = 0.0


def check_size(shape: Sequence[int]) -> None:
    if min(shape) < 1 or max(shape) > MAX_SIDE or math.prod(shape) > MAX_VOXELS:
        raise InputError(
            f"its header gives a size of {' x '.join(map(str, shape))}; the limits are "
            f"1 to {MAX_SIDE} along an axis and {MAX_VOXELS:,} voxels in all"
        )


def empty_frames(shape: Sequence[int], frames: int) -> np.ndarray:
    """Room for [x, y, z, frame], with each frame contiguous."""
    check_size((*shape, frames))
    return np.empty((*shape, frames), np.float32, order="F")


def without_single_frame(data: np.ndarray) -> np.ndarray:
    return data[..., 0] if data.shape[3] == 1 else data


def open_binary(path: Path) -> IO[bytes]:
    """Open a file that may be gzipped, whatever its name."""
    with path.open("rb") as file:
        zipped = file.read(3) == GZIP_MAGIC + b"\x08"
    return cast(IO[bytes], gzip.open(path)) if zipped else path.open("rb")


def read_blocks(
    path: Path, shape: Sequence[int], dtype: np.dtype, blocks: Sequence[Block]
) -> np.ndarray:
    """Read one block per frame as float32, in little more memory than the result."""
    if not path.is_file():
        raise InputError(f"its data file {path.name} is missing: put it beside the header")
    if dtype.kind not in "uif":
        raise InputError(f"its voxels are {dtype}, not real numbers")
    if not any(block.slope for block in blocks):
        raise InputError("its header gives a scale factor of 0: correct that")
    data = empty_frames(shape, len(blocks))
    with open_binary(path) as file:
        for index, block in enumerate(blocks):
            if not (math.isfinite(block.slope) and math.isfinite(block.intercept)):
                raise InputError(f"its header gives frame {index + 1} no finite scale factor")
            file.seek(block.offset)
            voxels = data[..., index].reshape(-1, order="F")
            for start in range(0, voxels.size, _CHUNK_VOXELS):
                chunk = voxels[start : start + _CHUNK_VOXELS]
                stored = file.read(chunk.size * dtype.itemsize)
                if len(stored) < chunk.size * dtype.itemsize:
                    raise EOFError
                values = np.frombuffer(stored, dtype)
                if (block.slope, block.intercept) != (1, 0):
                    values = values * np.float64(block.slope) + block.intercept
                chunk[:] = values
        # gzip verifies its checksum only on reaching the end.
        file.read(1)
    return without_single_frame(data)


def write_blocks(volume: Volume, path: Path) -> list[int]:
    """Write the frames as little-endian float32, and return each one's offset."""
    offsets = []
    with path.open("wb") as file:
        for index in range(volume.frame_count):
            offsets.append(file.tell())
            file.write(np.ascontiguousarray(volume.frame(index).T, "<f4").data)
    return offsets
