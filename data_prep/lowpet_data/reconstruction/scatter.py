"""Expected scatter, fitted to the lines that miss the body."""

import numpy as np
from scipy import ndimage, optimize, sparse

from lowpet_data.reconstruction.randoms import ratio
from lowpet_data.scanners import Scanner

# In ring radii: photons scatter through the same angles in any scanner.
REACHES = (0.12, 0.25, 0.5, 5.0)
AXIAL_REACH = 0.3
FIT_ROUNDS = 3
GRAZING = 0.05  # a line with less than this share of a typical path misses the body
MARGIN_FWHM = 1.5  # the tails start this far from the body, where its own blur has died away
AXIAL_SMOOTHING_RINGS = 1.5
PRIOR_COUNTS = 20  # a slice with few counts in its tails follows the whole bed
MAX_SCATTER_FRACTION = 0.7


def typical_path(paths: np.ndarray) -> float:
    """The mean of a sinogram of paths, weighted by themselves, so that air counts for nothing."""
    return float(ratio(np.square(paths).sum(), paths.sum()))


def find_tails(scanner: Scanner, paths: np.ndarray) -> np.ndarray:
    """The bins well clear of the body, from a sinogram of the paths through it."""
    crossing = paths > GRAZING * typical_path(paths)
    for _ in range(round(MARGIN_FWHM * scanner.fwhm_mm / (scanner.crystal_pitch_mm / 2))):
        crossing[..., 1:] |= crossing[..., :-1]
        crossing[..., :-1] |= crossing[..., 1:]
    return ~crossing


def estimate_scatter(
    scanner: Scanner, net: np.ndarray, efficiency: np.ndarray, tails: np.ndarray
) -> np.ndarray:
    """Scatter in `net`, the prompts less the randoms.

    Its shape is a mix of exponential blurs of the body's own projections. The tails give the mix,
    and then a scale for each slice, which also takes in scatter from outside the field of view.
    """
    radius_mm = scanner.radius_mm
    level = np.round((scanner.plane_z_mm - scanner.ring_z_mm.min()) * 2 / scanner.ring_pitch_mm)
    slice_of_plane = level.astype(int)
    to_slices = sparse.csr_array(
        (np.ones(scanner.planes, np.float32), (slice_of_plane, np.arange(scanner.planes)))
    )
    sums = [
        [to_slices @ each for each in (counts, counts * tail, weight, weight * tail)]
        for counts, weight, tail in zip(net, efficiency, tails, strict=True)
    ]
    counts, tail_counts, exposure, tail_exposure = np.stack(sums, axis=1)

    along = _kernel(np.arange(counts.shape[1]) * scanner.ring_pitch_mm / 2, AXIAL_REACH * radius_mm)
    source = along @ ratio(counts - tail_counts, exposure)
    offsets_mm = scanner.line_offset_mm.mean(axis=0)
    shapes = [np.maximum(source @ _kernel(offsets_mm, r * radius_mm).T, 0) for r in REACHES]
    in_tails = np.stack([(shape * tail_exposure) for shape in shapes])
    # Only the slices with a body in them can tell how scatter falls off beside it.
    say = np.maximum((counts - tail_counts).sum(axis=(0, 2)), 0)
    say, scale = ratio(say, say.max()), np.ones_like(say)
    for _ in range(FIT_ROUNDS):
        mix = _fit_mix(say * scale @ in_tails, say @ tail_counts).astype(np.float32)
        scale = _by_slice(tail_counts) / _by_slice(np.tensordot(mix, in_tails, 1))
    rate = np.tensordot(mix, shapes, 1) * scale[:, None]
    most, total = MAX_SCATTER_FRACTION * max(counts.sum(), 0), (rate * exposure).sum()
    if total > most:
        rate *= most / total
    return efficiency * rate.take(slice_of_plane, axis=1)


def _kernel(positions_mm: np.ndarray, reach_mm: float) -> np.ndarray:
    """[to, from]: an exponential blur over unevenly spaced positions."""
    distance = np.abs(np.subtract.outer(positions_mm, positions_mm)) / reach_mm
    weights = np.exp(-np.minimum(distance, 30)) * np.abs(np.gradient(positions_mm))
    return (weights / weights.sum(axis=1).max()).astype(np.float32)


def _by_slice(counts: np.ndarray) -> np.ndarray:
    smooth = ndimage.gaussian_filter1d(counts.sum(axis=(0, 2)), 2 * AXIAL_SMOOTHING_RINGS)
    return np.maximum(smooth, 0) + PRIOR_COUNTS


def _fit_mix(shapes: np.ndarray, counts: np.ndarray) -> np.ndarray:
    """Non-negative least squares, with the widest shape standing in for the counts' variance."""
    weight = ratio(np.ones(1), np.sqrt(shapes[-1])).ravel()
    design = np.stack([shape.ravel() * weight for shape in shapes], axis=1)
    return optimize.nnls(design, counts.ravel() * weight)[0]
