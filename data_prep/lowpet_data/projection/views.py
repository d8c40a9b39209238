"""Projecting one view, a strip of neighbouring lines at a time, so that it stays in the cache.

`columns` is the image as [(x, y), z], and `bins` the view as [plane, radial]. The transaxial factor
works on vectors along z and the axial one on vectors along the strip, with a transpose between.
"""

import numpy as np
from numba import njit

from lowpet_data.projection.vectors import LANES, STRIP, add_transposed, multiply, transpose

Rows = tuple[np.ndarray, ...]  # a sparse matrix's row starts, indices and weights


@njit(cache=True, nogil=True)
def forward_view(
    columns: np.ndarray,
    transaxial: Rows,
    axial: Rows,
    climbs2: np.ndarray,
    inverse_chords2: np.ndarray,
    scratch: np.ndarray,
    bins: np.ndarray,
) -> None:
    starts, indices, weights = transaxial
    lines, depth = bins.shape[1], columns.shape[1]
    stations = (len(starts) - 1) // lines
    for first in range(0, lines, STRIP):
        count = min(STRIP, lines - first)
        at_station, at_stations, planes = _parts(scratch, count, depth, stations, len(bins))
        for station in range(stations):
            row = station * lines + first
            multiply(starts[row : row + count + 1], indices, weights, columns, at_station)
            transpose(at_station, at_stations[station * depth : (station + 1) * depth])
        multiply(axial[0], axial[1], axial[2], at_stations, planes)
        _lengthen(planes, 0, bins, first, climbs2, inverse_chords2[first : first + count])


@njit(cache=True, nogil=True)
def back_view(
    bins: np.ndarray,
    climbs2: np.ndarray,
    inverse_chords2: np.ndarray,
    axial_transposed: Rows,
    transaxial: Rows,
    scratch: np.ndarray,
    columns: np.ndarray,
) -> None:
    starts, indices, weights = transaxial
    lines, depth = bins.shape[1], columns.shape[1]
    stations = (len(starts) - 1) // lines
    for first in range(0, lines, STRIP):
        count = min(STRIP, lines - first)
        at_station, by_slice, planes = _parts(scratch, count, depth, 1, len(bins))
        _lengthen(bins, first, planes, 0, climbs2, inverse_chords2[first : first + count])
        for station in range(stations):
            slices = axial_transposed[0][station * depth : (station + 1) * depth + 1]
            multiply(slices, axial_transposed[1], axial_transposed[2], planes, by_slice)
            transpose(by_slice, at_station)
            row = station * lines + first
            add_transposed(starts[row : row + count + 1], indices, weights, at_station, columns)


@njit(cache=True, nogil=True)
def _parts(scratch: np.ndarray, lines: int, depth: int, stations: int, planes: int) -> Rows:
    """[line, z], [(station, z), line] and [plane, line]. Spare lanes are never used."""
    width = -(-lines // LANES) * LANES
    second, third = width * depth, width * depth * (1 + stations)
    return (
        scratch[:second].reshape(width, depth),
        scratch[second:third].reshape(stations * depth, width),
        scratch[third : third + planes * width].reshape(planes, width),
    )


@njit(cache=True, nogil=True, fastmath=True)
def _lengthen(
    source: np.ndarray,
    source_first: int,
    out: np.ndarray,
    out_first: int,
    climbs2: np.ndarray,
    inverse_chords2: np.ndarray,
) -> None:
    """From lengths in the transaxial plane to lengths along the oblique lines."""
    for plane, climb2 in enumerate(climbs2):
        flat, oblique = source[plane, source_first:], out[plane, out_first:]
        for line in range(len(inverse_chords2)):
            oblique[line] = flat[line] * np.sqrt(np.float32(1) + climb2 * inverse_chords2[line])
