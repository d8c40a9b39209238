"""Expected scatter, fitted to the lines that miss the body."""

import numpy as np
from scipy import ndimage, optimize, sparse

from lowpet_data.reconstruction.randoms import ratio
from lowpet_data.scanners import Scanner

# Photons scatter through the same angles in any scanner, so the spread grows with the ring.
SIGMAS_PER_RADIUS = (0.15, 0.3, 0.6, 3.0)
GRAZING = 0.05  # a line with less than this share of a typical path misses the body
MARGIN_FWHM = 1.5  # the tails start this far from the body, where its own blur has died away
AXIAL_SMOOTHING_RINGS = 1.5
PRIOR_COUNTS = 20  # a slice with few counts in its tails follows the whole bed
MAX_SCATTER_FRACTION = 0.7


def find_tails(scanner: Scanner, paths: np.ndarray) -> np.ndarray:
    """The bins well clear of the body, from a sinogram of the paths through it."""
    crossing = paths > GRAZING * ratio(np.vdot(paths, paths), paths.sum())
    for _ in range(round(MARGIN_FWHM * scanner.fwhm_mm / (scanner.crystal_pitch_mm / 2))):
        crossing[..., 1:] |= crossing[..., :-1]
        crossing[..., :-1] |= crossing[..., 1:]
    return ~crossing


def estimate_scatter(
    scanner: Scanner, net: np.ndarray, efficiency: np.ndarray, tails: np.ndarray
) -> np.ndarray:
    """Scatter in `net`, the prompts less the randoms.

    Its shape is a mix of wide blurs of the body's own projections. The tails give the mix, and
    then a scale for each slice, which also takes in scatter from outside the field of view.
    """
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

    source = ratio(counts - tail_counts, exposure)
    shapes = [_spread(scanner, source, share * scanner.radius_mm) for share in SIGMAS_PER_RADIUS]
    mix = _fit_mix([(shape * tail_exposure).sum(axis=1) for shape in shapes], tail_counts.sum(1))
    rate = sum(np.float32(share) * shape for share, shape in zip(mix, shapes, strict=True))

    def along_z(sinogram: np.ndarray) -> np.ndarray:
        smooth = ndimage.gaussian_filter1d(sinogram.sum(axis=(0, 2)), 2 * AXIAL_SMOOTHING_RINGS)
        return np.maximum(smooth, 0) + PRIOR_COUNTS

    rate *= (along_z(tail_counts) / along_z(rate * tail_exposure))[:, None]
    most, total = MAX_SCATTER_FRACTION * max(counts.sum(), 0), np.vdot(rate, exposure)
    if total > most:
        rate *= most / total
    return efficiency * rate.take(slice_of_plane, axis=1)


def _spread(scanner: Scanner, source: np.ndarray, sigma_mm: float) -> np.ndarray:
    """Blur [view, slice, radial] along z and across the lines, whose spacing is uneven."""

    def kernel(positions_mm: np.ndarray) -> np.ndarray:
        distance = np.subtract.outer(positions_mm, positions_mm) / sigma_mm
        bell = np.exp(-np.minimum(distance**2 / 2, 30))
        return (bell * np.abs(np.gradient(positions_mm)) / sigma_mm).astype(np.float32)

    along = kernel(np.arange(source.shape[1]) * scanner.ring_pitch_mm / 2)
    across = kernel(scanner.line_offset_mm.mean(axis=0))
    return np.maximum(along @ source @ across.T, 0)


def _fit_mix(shapes: list[np.ndarray], counts: np.ndarray) -> np.ndarray:
    """Non-negative least squares, with the widest shape standing in for the counts' variance."""
    weight = ratio(np.ones(1), np.sqrt(shapes[-1])).ravel()
    design = np.stack([shape.ravel() * weight for shape in shapes], axis=1)
    return optimize.nnls(design, counts.ravel() * weight)[0]
