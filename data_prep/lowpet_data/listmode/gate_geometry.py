"""A GATE scanner's crystals, from where its hits lie.

A ROOT file does not say how its volumes are repeated, and a short run misses many crystals. But
every sector is the first one turned about z, and within it each level is a regular grid. So all
hits are turned back into one sector, and the grids' shapes and steps are fitted there.
"""

import itertools
import math

import numpy as np

_MOST_NUMBERS = 1 << 20
_LEAST_SECTORS, _FARTHEST_MM = 3, 1e5
# Half the hits lie within a quarter of a pitch of their crystal's axis; scatter widens that.
_MOST_MISS_IN_PITCHES = 0.5


def fit_crystals(ids: np.ndarray, xyz_mm: np.ndarray) -> tuple[np.ndarray, np.ndarray] | None:
    """Every crystal's IDs and mean place of interaction; None if the hits fit no such scanner.

    `ids` is [hit, level], from the sector or block down to the crystal.
    """
    sizes = (ids.max(axis=0).astype(np.int64) + 1).tolist()
    if ids.min() < 0 or math.prod(sizes) > _MOST_NUMBERS or sizes[0] < _LEAST_SECTORS:
        return None
    if not (np.abs(xyz_mm) < _FARTHEST_MM).all():
        return None
    xy = xyz_mm[:, 0] + 1j * xyz_mm[:, 1]
    turns, rows = _sectors(ids[:, 0], xy)
    local, z = xy / turns[ids[:, 0]], xyz_mm[:, 2]
    numbers = np.indices(sizes).reshape(len(sizes), -1).T
    shape = (int(rows.max()) + 1, *sizes[1:])
    places, hit = (
        np.ravel_multi_index((rows[each[:, 0]], *each.T[1:]), shape) for each in (numbers, ids)
    )
    fitted_xy, fitted_z = _grids(shape, hit, local, z)
    crystals_xy = fitted_xy[places] * turns[numbers[:, 0]]
    rings = np.unique(fitted_z.round(2))
    if len(rings) < 2:
        return None
    pitch_across = 2 * np.pi * np.abs(crystals_xy).mean() * len(rings) / len(numbers)
    outwards = np.exp(1j * np.angle(fitted_xy.mean()))
    misses = (
        np.abs(((local - fitted_xy[hit]) / outwards).imag) / max(pitch_across, 1e-9),
        np.abs(z - fitted_z[hit]) / np.median(np.diff(rings)),
    )
    if max(map(np.median, misses)) > _MOST_MISS_IN_PITCHES:
        return None
    return numbers, np.stack([crystals_xy.real, crystals_xy.imag, fitted_z[places]], axis=1)


def _sectors(ids: np.ndarray, xy: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each ID's turn about z, as a unit complex number, and its row along z."""
    unit = np.exp(1j * np.angle(xy))
    directions = np.bincount(ids, unit.real) + 1j * np.bincount(ids, unit.imag)
    every, options = np.arange(len(directions)), []
    for around in (n for n in _divisors(len(every)) if n >= _LEAST_SECTORS):
        by_rows, by_columns = np.divmod(every, around), np.divmod(every, len(every) // around)[::-1]
        for (row, place), sense in itertools.product((by_rows, by_columns), (1, -1)):
            options.append((np.exp(2j * np.pi * sense * place / around), row))
    return max(options, key=lambda option: abs((directions / option[0]).sum()))


def _grids(
    shape: tuple[int, ...], hit: np.ndarray, local: np.ndarray, z: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """The fitted xy and z of each place in the first sector, flattened from `shape`."""
    counts = np.bincount(hit, minlength=math.prod(shape))
    weights = np.sqrt(counts)[:, None]
    sums = [np.bincount(hit, values, len(counts)) for values in (local.real, local.imag, z)]
    means = np.stack(sums, axis=1) / np.maximum(counts, 1)[:, None]
    levels = np.indices(shape).reshape(len(shape), -1)

    def indices(widths: list[int]) -> np.ndarray:
        parts = (part for pair in map(np.divmod, levels, widths) for part in pair)
        return np.stack([np.ones(len(counts)), *(part for part in parts if part.any())], axis=1)

    def steps(columns: np.ndarray) -> np.ndarray:
        return np.linalg.lstsq(columns * weights, means * weights)[0]

    def misfit(widths: list[int]) -> float:
        columns = indices(widths)
        error = float((((columns @ steps(columns) - means) * weights) ** 2).sum())
        # A level that is one row fits as well when folded, so a fold must halve the misfit.
        return (error + 1e-3) * 2 ** columns.shape[1]

    widths = [1] * len(shape)
    for _, level in itertools.product(range(2), range(1, len(shape))):
        tried = ([*widths[:level], n, *widths[level + 1 :]] for n in _divisors(shape[level]))
        widths = min(tried, key=misfit)
    columns = indices(widths)
    moves = steps(columns)
    is_axial = np.abs(moves[:, 2]) > np.hypot(moves[:, 0], moves[:, 1])
    across, along = columns[:, np.r_[True, ~is_axial[1:]]], columns[:, np.r_[True, is_axial[1:]]]
    return across @ steps(across)[:, :2] @ (1, 1j), along @ steps(along)[:, 2]


def _divisors(number: int) -> list[int]:
    return (np.flatnonzero(number % np.arange(1, number + 1) == 0) + 1).tolist()
