"""Projecting a few neighbouring views, in parts that fit the registers and the cache.

`columns` is the image as [(x, y), z], and `bins` the views as [view, plane, radial], both padded.
The transaxial factor works on vectors along z and the axial one on vectors along a strip of
neighbouring lines, with a transpose between. A strip's block of stations covers much the same
voxels in each of the views, so the views take turns at it, and most voxels are fetched once.

Lengths here are in the transaxial plane: `obliquity` turns them into lengths along the lines.
"""

import numpy as np
from numba import njit

from lowpet_data.projection.matrices import AxialFactor, Rows
from lowpet_data.projection.vectors import (
    add_product,
    even_width,
    gather,
    multiply,
    padded,
    scatter,
    transpose,
)


@njit(cache=True, nogil=True)
def forward_views(
    columns: np.ndarray,
    transaxial: Rows,
    axial: AxialFactor,
    views: np.ndarray,
    scratch: np.ndarray,
    bins: np.ndarray,
) -> None:
    """Add the projections of `columns` to `bins`."""
    starts, indices, weights = transaxial
    stations, lines, depth = starts.shape[1], starts.shape[2] - 1, columns.shape[1]
    strip, layer = even_width(lines), even_width(depth)
    for first in range(0, lines, strip):
        width = padded(min(strip, lines - first))
        by_line, by_slice = _parts(scratch, width, depth)
        for block, low in enumerate(range(0, stations, axial.block)):
            for turn, view in enumerate(views):
                count = min(axial.block, stations - low)
                for step in range(count):
                    rows = starts[view, low + step, first : first + strip + 1]
                    for z in range(0, depth, layer):
                        part = slice(z, z + layer)
                        gather(rows, indices, weights, columns[:, part], by_line[:, part], None)
                    transpose(by_line, by_slice[step * depth : (step + 1) * depth])
                if _any(by_slice[: count * depth]):  # much of a phantom or a mu-map is air
                    blocks, slices, shares = axial.by_plane
                    planes = bins[turn, :, first : first + width]
                    add_product(blocks[block], slices, shares, by_slice, planes, axial.plane_order)


@njit(cache=True, nogil=True)
def back_views(
    columns: np.ndarray,
    transaxial: Rows,
    axial: AxialFactor,
    views: np.ndarray,
    scratch: np.ndarray,
    bins: np.ndarray,
) -> None:
    """Add the back projections of `bins` to `columns`."""
    starts, indices, weights = transaxial
    stations, lines, depth = starts.shape[1], starts.shape[2] - 1, columns.shape[1]
    strip, layer = even_width(lines), even_width(depth)
    blocks, numbers, shares = axial.by_slice
    for first in range(0, lines, strip):
        width = padded(min(strip, lines - first))
        by_line, by_slice = _parts(scratch, width, depth)
        for block, low in enumerate(range(0, stations, axial.block)):
            for turn, view in enumerate(views):
                block_rows = starts[view, low : low + axial.block, first : first + strip + 1]
                entries = 0
                for rows in block_rows:
                    entries += rows[-1] - rows[0]
                if not entries:  # outside the field of view
                    continue
                planes = bins[turn, :, first : first + width]
                multiply(blocks[block], numbers, shares, planes, by_slice, axial.slice_order)
                for step, rows in enumerate(block_rows):
                    transpose(by_slice[step * depth : (step + 1) * depth], by_line)
                    for z in range(0, depth, layer):
                        part = slice(z, z + layer)
                        scatter(rows, indices, weights, columns[:, part], by_line[:, part], None)


def scratch_shape(axial: AxialFactor, lines: int, depth: int) -> tuple[int, int]:
    """One thread's room for a strip of lines: at one station, and at a block of them."""
    return (1 + axial.block) * depth, even_width(lines)


@njit(cache=True, nogil=True)
def _parts(scratch: np.ndarray, width: int, depth: int) -> tuple[np.ndarray, np.ndarray]:
    """[line, z] and [(station, z), line]. What is in the spare lanes reaches no result."""
    room = scratch.reshape(-1)[: len(scratch) * width]
    by_line = room[: width * depth]
    by_line[:] = 0
    return by_line.reshape(width, depth), room[width * depth :].reshape(-1, width)


@njit(cache=True, nogil=True)
def _any(rows: np.ndarray) -> bool:
    """Numba's own `any` is not vectorised."""
    for row in range(len(rows)):
        found = False
        for lane in range(rows.shape[1]):
            found |= rows[row, lane] != 0
        if found:
            return True
    return False


@njit(cache=True, nogil=True, fastmath=True, inline="always")
def obliquity(climb2: float, inverse_chord2: float) -> float:
    """A line's length over that of its chord, from the squares of its climb and of 1 / chord."""
    return np.sqrt(np.float32(1) + climb2 * inverse_chord2)


@njit(cache=True, nogil=True, fastmath=True)
def lengthen(
    flat: np.ndarray, climbs2: np.ndarray, inverse_chords2: np.ndarray, out: np.ndarray
) -> None:
    for plane, climb2 in enumerate(climbs2):
        for line in range(len(inverse_chords2)):
            out[plane, line] = flat[plane, line] * obliquity(climb2, inverse_chords2[line])
