"""From image values to counts. SUV divides the dose out, so the values alone do not tell noise."""

import numpy as np

from lowpet_data.body import root_weighted_level

_WELL_INSIDE = 0.7  # of the tissue level
_MEDIAN_OF_ABSOLUTE_NORMAL = 0.6745
_LEAST_RELATIVE_NOISE = 1e-4


def counts_per_unit(
    image: np.ndarray,
    counts: float | None = None,
    *,
    estimate_factor: float = 1.0,
    lag: int = 2,
    stride: int = 1,
) -> float:
    """The counts that one unit of one voxel stands for; zero for an empty image.

    With the scan's `counts`, they are shared out over the image. Without, this is the k for which
    k x image is as noisy as Poisson counts, times `estimate_factor`: a scan needs several events to
    make one such count, and `PatchIndex` fits how many. The noise is read between voxels `lag`
    apart, since reconstruction correlates neighbours, and at every `stride`-th place.
    """
    positive = np.maximum(image, 0, dtype=np.float32)
    total = float(positive.sum(dtype=np.float64))
    if not total:
        return 0.0
    if counts:
        return counts / total
    return estimate_factor / (4 * _variance_of_root(positive, lag, stride))


def _variance_of_root(image: np.ndarray, lag: int, stride: int) -> float:
    """The root of Poisson counts has variance 1/4 at any level.

    Differencing along every axis in turn removes most anatomy, and the median ignores the rest.
    """
    differences = sums = np.sqrt(image)
    terms = 1
    for axis in np.flatnonzero(np.array(image.shape) > lag):
        before = (slice(None),) * axis
        near, far = (*before, slice(0, -lag, stride)), (*before, slice(lag, None, stride))
        differences, sums = differences[far] - differences[near], sums[far] + sums[near]
        terms *= 2
    level = root_weighted_level(image)
    # Curvature only ever adds to the noise. The hotter voxels leave out the body's outline, but can
    # all lie in one organ; the wider choice is the other way round.
    floors = terms * np.sqrt(_WELL_INSIDE * level), root_weighted_level(sums) / 2
    medians = [np.median(np.abs(differences[sums >= min(floor, sums.max())])) for floor in floors]
    deviation = float(min(medians)) / _MEDIAN_OF_ABSOLUTE_NORMAL
    return max(deviation**2 / terms, _LEAST_RELATIVE_NOISE**2 * level)
