"""Expected scatter, fitted to the lines that miss the body."""

from functools import partial

import numpy as np
from numba import njit
from scipy import ndimage, optimize

from lowpet_data.reconstruction.counts import Counts, each_view
from lowpet_data.reconstruction.randoms import ratio
from lowpet_data.scanners import ByView, Scanner

# In ring radii: photons scatter through the same angles in any scanner.
REACHES = (0.12, 0.25, 0.5, 5.0)
AXIAL_REACH = 0.3
FIT_ROUNDS = 3
GRAZING = 0.05  # a line with less than this share of a typical path misses the body
MARGIN_FWHM = 1.5  # the tails start this far from the body, where its own blur has died away
AXIAL_SMOOTHING_RINGS = 1.5
PRIOR_COUNTS = 20  # a slice with few counts in its tails follows the whole bed
MAX_SCATTER_FRACTION = 0.7


def typical_path(scanner: Scanner, paths: np.ndarray) -> float:
    """The mean of a sinogram of paths, weighted by themselves, so that air counts for nothing."""
    sums = each_view(scanner, lambda view: (np.square(paths[view]).sum(), paths[view].sum()))
    return float(ratio(*np.sum(sums, axis=0, dtype=float)))


def find_tails(scanner: Scanner, paths: np.ndarray, typical: float) -> np.ndarray:
    """The bins well clear of the body, from the paths through it: of one view, or of all."""
    crossing = paths > GRAZING * typical
    for _ in range(round(MARGIN_FWHM * scanner.fwhm_mm / (scanner.crystal_pitch_mm / 2))):
        crossing[..., 1:] |= crossing[..., :-1]
        crossing[..., :-1] |= crossing[..., 1:]
    return ~crossing


def estimate_scatter(
    scanner: Scanner, counts: Counts, efficiency: ByView, tails: np.ndarray
) -> np.ndarray:
    """The scatter in the prompts, as `Counts` holds it.

    Its shape is a mix of exponential blurs of the body's own projections. The tails give the mix,
    and then a scale for each slice, which also takes in scatter from outside the field of view.
    """
    size = counts.scatter.shape
    all_counts, tail_counts, exposure, tail_exposure = np.zeros((4, *size), np.float32)
    shapes = np.empty((size[0], len(REACHES), *size[1:]), np.float32)
    radius_mm, levels = scanner.radius_mm, scanner.slice_of_plane
    heights_mm = np.arange(size[1]) * scanner.ring_pitch_mm / 2
    offsets_mm = scanner.line_offset_mm.mean(axis=0)

    def prepare(view: int) -> np.ndarray:
        weight, tail = efficiency(view), tails[view]
        _add_by_slice(counts.net(view, weight), tail, levels, all_counts[view], tail_counts[view])
        _add_by_slice(weight, tail, levels, exposure[view], tail_exposure[view])
        body = ratio(all_counts[view] - tail_counts[view], exposure[view])
        source = _blurred(body, heights_mm, AXIAL_REACH * radius_mm).T.copy()
        for reach, shape in zip(REACHES, shapes[view], strict=True):
            np.maximum(_blurred(source, offsets_mm, reach * radius_mm).T, 0, out=shape)
        return np.einsum("ksr,sr->ks", shapes[view], tail_exposure[view])

    def seen_in_tails(weights: np.ndarray, view: int) -> np.ndarray:
        return np.einsum("ksr,sr->kr", shapes[view], tail_exposure[view] * weights[:, None])

    in_tails = np.sum(each_view(scanner, prepare), axis=0)
    total, measured = all_counts.sum(axis=(0, 2)), tail_counts.sum(axis=(0, 2))
    # Only the slices with a body in them can tell how scatter falls off beside it.
    say = np.maximum(total - measured, 0)
    say, scale = ratio(say, say.max()), np.ones_like(say)
    for _ in range(FIT_ROUNDS):
        said = np.stack(each_view(scanner, partial(seen_in_tails, say * scale)), axis=1)
        mix = _fit_mix(said, say @ tail_counts).astype(np.float32)
        scale = _smoothed(measured) / _smoothed(mix @ in_tails)
    rate = np.einsum("ks,vksr->vsr", mix[:, None] * scale, shapes)
    most = MAX_SCATTER_FRACTION * max(total.sum(), 0)
    if (found := np.einsum("vsr,vsr->vs", rate, exposure).sum()) > most:
        rate *= most / found
    return rate


@njit(cache=True, nogil=True)
def _add_by_slice(
    bins: np.ndarray, tails: np.ndarray, levels: np.ndarray, whole: np.ndarray, in_tails: np.ndarray
) -> None:
    for plane, level in enumerate(levels):
        for line in range(bins.shape[1]):
            value = bins[plane, line]
            whole[level, line] += value
            in_tails[level, line] += value if tails[plane, line] else np.float32(0)


def _blurred(rows: np.ndarray, positions_mm: np.ndarray, reach_mm: float) -> np.ndarray:
    """An exponential blur, of no particular scale, over rows at unevenly spaced positions."""
    widths = np.abs(np.gradient(positions_mm) / reach_mm).astype(np.float32)
    fades = np.exp(-np.abs(np.diff(positions_mm)) / reach_mm).astype(np.float32)
    weighted = rows * widths[:, None]
    sums = weighted.copy()
    _add_neighbours(weighted, fades, np.zeros_like(sums[0]), sums)
    return sums


@njit(cache=True, nogil=True)
def _add_neighbours(
    rows: np.ndarray, fades: np.ndarray, later: np.ndarray, sums: np.ndarray
) -> None:
    """To a copy of each row, add the others times all the `fades` between. `later` is zeros."""
    for row, fade in enumerate(fades):
        for column in range(len(later)):
            sums[row + 1, column] += fade * sums[row, column]
    for row in range(len(fades) - 1, -1, -1):
        for column in range(len(later)):
            later[column] = fades[row] * (later[column] + rows[row + 1, column])
            sums[row, column] += later[column]


def _smoothed(by_slice: np.ndarray) -> np.ndarray:
    smooth = ndimage.gaussian_filter1d(by_slice, 2 * AXIAL_SMOOTHING_RINGS)
    return np.maximum(smooth, 0) + PRIOR_COUNTS


def _fit_mix(shapes: np.ndarray, counts: np.ndarray) -> np.ndarray:
    """Non-negative least squares, with the widest shape standing in for the counts' variance."""
    weight = ratio(np.ones(1), np.sqrt(shapes[-1])).ravel()
    design = np.stack([shape.ravel() * weight for shape in shapes], axis=1)
    return optimize.nnls(design, counts.ravel() * weight)[0]
