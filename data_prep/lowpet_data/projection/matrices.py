"""The two sparse factors of the system matrix.

A line of response is cut into short pieces, its stations, by the fraction t of the way from its
first crystal to its second. The transaxial factor integrates every slice over each piece. At a
given t, a ring pair is at the same z on every line, so one axial factor then serves all lines.
The steepest line climbs one slice between two stations, or two where axial compression has already
blurred it by more.
"""

import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numba import njit
from scipy import sparse

from lowpet_data.parallel.threads import in_threads
from lowpet_data.projection.grid import Grid
from lowpet_data.projection.vectors import LOOK_AHEAD
from lowpet_data.scanners import Scanner

JOSEPH_HALF_WIDTH = 0.7  # in voxels: a ray this wide blurs as much as linear interpolation
BLOCK_ENTRIES = 30  # of a plane's row in a block of stations: its slices then fit the first cache


class Rows(NamedTuple):
    """A sparse matrix in groups of rows. Row i of a group is from starts[i] to starts[i + 1]."""

    starts: np.ndarray
    indices: np.ndarray
    weights: np.ndarray


class AxialFactor(NamedTuple):
    """For each `block` of stations, [plane, (station, slice)] and its transpose.

    The rows are stored in the orders given, in which each finds most of its terms in the cache.
    """

    by_plane: Rows
    plane_order: np.ndarray
    by_slice: Rows
    slice_order: np.ndarray
    block: int


@dataclass(frozen=True)
class Stations:
    """`count` values of t, `step` apart and centred on 1/2."""

    count: int
    step: float

    @classmethod
    def across(cls, scanner: Scanner, grid: Grid) -> "Stations":
        first, second = scanner.crystal_xy_mm[scanner.line_crystals]
        length = np.linalg.norm(second - first, axis=-1)
        nearest = np.sum(first * (first - second), axis=-1) / length**2
        corner = np.linalg.norm(np.multiply(grid.shape, grid.voxel_mm)[:2]) / 2
        radius = min(scanner.field_of_view_mm / 2, float(corner))
        half_chord = np.sqrt(np.maximum(radius**2 - scanner.line_offset_mm**2, 0))
        reach = min(0.5, np.max(np.abs(nearest - 0.5) + half_chord / length))
        climb = np.ptp(scanner.ring_z_mm[scanner.ring_pairs], axis=0).max()
        allowed_mm = max(scanner.ring_pitch_mm / 2, grid.voxel_mm[2]) * min(scanner.span, 2)
        step = float(allowed_mm / climb)
        return cls(2 * round(reach / step) + 1, step)

    @property
    def fractions(self) -> np.ndarray:
        return 0.5 + (np.arange(self.count) - self.count // 2) * self.step


def transaxial_factor(scanner: Scanner, grid: Grid) -> Rows:
    """For each view and station, [radial, (x, y)] in millimetres. The slices play no part."""
    stations = Stations.across(scanner, grid)
    x, y, _ = grid.axes_mm
    inside = grid.within(scanner.field_of_view_mm)
    voxel_mm = np.array(grid.voxel_mm[:2], float)
    ends = (scanner.crystal_xy_mm[scanner.line_crystals] - (x[0], y[0])) / voxel_mm
    spacing_mm = scanner.crystal_pitch_mm / 2
    thinnest_mm = JOSEPH_HALF_WIDTH * min(spacing_mm, *voxel_mm)
    half_width_mm = max(scanner.ray_width * spacing_mm, thinnest_mm)
    widest = 2 * max(half_width_mm * np.hypot(*1 / voxel_mm), JOSEPH_HALF_WIDTH) + 3
    # Each thread packs its views together, and the room that it never touches takes no memory.
    room = scanner.radial_bins * max(inside.shape) * int(widest)
    size = scanner.views * room + LOOK_AHEAD
    starts = np.empty((scanner.views, stations.count, scanner.radial_bins + 1), np.int64)
    indices, weights = np.empty(size, np.uint32), np.empty(size, np.float32)

    def trace(views: np.ndarray) -> None:
        count = int(views[0]) * room
        for view in views:
            count = _trace_view(
                ends[0, view], ends[1, view], voxel_mm, half_width_mm, inside, stations.step,
                count, starts[view], indices, weights,
            )  # fmt: skip

    in_threads(trace, np.arange(scanner.views))
    return Rows(starts, indices, weights)


@njit(cache=True, nogil=True, fastmath=True, error_model="numpy")
def _trace_view(
    first: np.ndarray,
    second: np.ndarray,
    voxel_mm: np.ndarray,
    half_width_mm: float,
    inside: np.ndarray,
    station_step: float,
    count: int,
    starts: np.ndarray,
    indices: np.ndarray,
    weights: np.ndarray,
) -> int:
    """Joseph's method, one step per voxel along the main axis, with a ray of finite width.

    The ray has a crystal pair's triangular profile. Neighbouring rays then add up to a flat beam,
    so voxels finer than the rays' spacing show no rings. The entries go from `count` on, and their
    end is returned.
    """
    lines, stations = len(first), len(starts)
    for row in range(stations * lines):
        station, line = row // lines, row % lines
        starts[station, line] = count
        run = second[line, 0] - first[line, 0], second[line, 1] - first[line, 1]
        main = 0 if abs(run[0]) >= abs(run[1]) else 1
        side = 1 - main
        step_mm = np.hypot(run[0] * voxel_mm[0], run[1] * voxel_mm[1]) / abs(run[main])
        middle, slope = first[line, main] + run[main] / 2, run[side] / run[main]
        half_width = half_width_mm * step_mm / (voxel_mm[0] * voxel_mm[1])
        half_width = max(half_width, JOSEPH_HALF_WIDTH * abs(slope))  # it moves aside within a step
        # Both neighbours compute a border from the same whole number, so no step is lost.
        near = int(np.ceil(middle + (2 * station - stations) * (station_step * run[main] / 2)))
        far = int(np.ceil(middle + (2 * station + 2 - stations) * (station_step * run[main] / 2)))
        for along in range(max(min(near, far), 0), min(max(near, far), inside.shape[main])):
            centre = first[line, side] + (along - first[line, main]) * slope
            low = max(int(np.floor(centre - half_width + 0.5)), 0)
            high = min(int(np.floor(centre + half_width + 0.5)) + 1, inside.shape[side])
            below = _triangle_share((low - 0.5 - centre) / half_width)
            for across in range(low, high):
                share = _triangle_share((across + 0.5 - centre) / half_width)
                x, y = (along, across) if main == 0 else (across, along)
                if inside[x, y] and share > below:
                    indices[count] = x * inside.shape[1] + y
                    weights[count] = (share - below) * step_mm
                    count += 1
                below = share
        starts[station, line + 1] = count
    return count


@njit(cache=True, inline="always")
def _triangle_share(edge: float) -> float:
    """The area below `edge` of the unit triangle on [-1, 1], less a half."""
    edge = min(max(edge, -1.0), 1.0)
    return edge - edge * abs(edge) / 2


def axial_factor(
    scanner: Scanner, stations: Stations, first_z_mm: float, slice_mm: float, slices: int, row: int
) -> AxialFactor:
    """For `slices` slices from `first_z_mm` on, which are padded to `row`."""
    matrix = _axial_matrix(scanner, stations, first_z_mm, slice_mm, slices, row)
    blocks = math.ceil(matrix.nnz / scanner.planes / BLOCK_ENTRIES) or 1
    block = math.ceil(stations.count / blocks)
    matrix.resize(scanner.planes, blocks * block * row)
    parts = [matrix[:, low : low + block * row] for low in range(0, matrix.shape[1], block * row)]
    planes = np.arange(scanner.planes)
    if scanner.span == 1:  # or else the next plane in a segment would share no slice with the last
        climbs = scanner.plane_mean @ np.diff(scanner.ring_z_mm[scanner.ring_pairs], axis=0)[0]
        planes = np.lexsort((climbs, scanner.slice_of_plane))
    by_height = np.argsort(np.arange(block * row) % row // 4, kind="stable")
    by_plane = _rows([part[planes] for part in parts])
    by_slice = _rows([part.T.tocsr()[by_height] for part in parts])
    return AxialFactor(by_plane, planes, by_slice, by_height, block)


def _rows(groups: list[sparse.csr_array]) -> Rows:
    firsts = np.cumsum([0, *(group.nnz for group in groups[:-1])])
    return Rows(
        firsts[:, None] + np.array([group.indptr for group in groups], np.int64),
        np.concatenate([group.indices for group in groups]).astype(np.uint32),
        np.concatenate([group.data for group in groups]).astype(np.float32),
    )


def _axial_matrix(
    scanner: Scanner, stations: Stations, first_z_mm: float, slice_mm: float, slices: int, row: int
) -> sparse.csr_array:
    """[plane, station * row + slice]: the share of each slice in a plane's lines at a station.

    A line is half a ring thick, or one slice if that is more, which is linear interpolation.
    """
    first, second = scanner.ring_z_mm[scanner.ring_pairs][..., None, None]
    centre = (first + (second - first) * stations.fractions[:, None] - first_z_mm) / slice_mm
    width = max(scanner.ring_pitch_mm / 2 / slice_mm, 1)
    touched = np.floor(centre - width / 2 + 0.5) + np.arange(np.ceil(width - 1e-6) + 1)
    top = np.minimum(touched + 0.5, centre + width / 2)
    shares = (top - np.maximum(touched - 0.5, centre - width / 2)) / width
    # A line that is inside the image keeps its whole thickness, or the end slices would be too hot.
    kept = (shares > 1e-6) & (centre > -0.5) & (centre < slices - 0.5)
    touched = np.clip(touched, 0, slices - 1)
    pair, station, _ = np.nonzero(kept)
    entries = shares[kept], (pair, station * row + touched[kept].astype(int))
    by_pair = sparse.csr_array(entries, shape=(len(first), stations.count * row))
    return (scanner.plane_mean @ by_pair).sorted_indices()
