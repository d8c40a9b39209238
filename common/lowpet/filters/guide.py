"""The image from which the edge-preserving filters decide what is an edge."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np

from lowpet.filters.median import median_3x3x3
from lowpet_data.body import tissue_level
from lowpet_data.noise_levels import counts_per_unit

# Of an unfiltered image's variance, at least this share shows between voxels 2 apart.
_UNFILTERED_SHARE = 0.6
# Between neighbours, up to that after a Gaussian 3 voxels wide. Beyond it, noise is like anatomy.
_CORRELATIONS = np.linspace(0, 0.87, 50)
_SHORTEST_SIDE = 8
# An eighth of so many voxels is enough to measure the noise.
_LARGE = 1_000_000


def guide_image(volume: np.ndarray, strength: float, *, poisson: bool) -> np.ndarray | None:
    """The median-filtered image in units of `strength` noise SDs; None if that unit is zero.

    The image is first scaled to be as noisy as Poisson counts. With `poisson` the guide is then
    2 sqrt(counts), whose SD is 1 in hot and cold tissue alike. Without it, the SD in typical tissue
    stands for the whole image.
    """
    with ThreadPoolExecutor(1) as pool:  # the estimate uses one core, so the median runs beside it
        pending = pool.submit(median_3x3x3, volume)
        scale, median = poisson_scale(volume), pending.result()
    if not (scale and strength):
        return None
    counts = np.maximum(median * np.float32(scale), 0)
    if poisson:
        return np.sqrt(counts) * np.float32(2 / strength)
    return counts / np.float32(strength * np.sqrt(scale * tissue_level(volume)))


def poisson_scale(volume: np.ndarray) -> float:
    """The factor that makes the image as noisy as Poisson counts; zero for an empty image.

    `counts_per_unit` compares voxels 2 apart, and a post-filter makes those share their noise. If
    neighbours have a correlation r, they have r^4. So along each axis their differences have
    (1 - r^4) / (1 - r) times the variance of the neighbours', which tells r and the noise missed.
    """
    stride = 2 if volume.size > _LARGE else 1
    scale = counts_per_unit(volume, stride=stride)
    if not scale or min(volume.shape) < _SHORTEST_SIDE:
        return scale
    growth = np.cbrt(counts_per_unit(volume, lag=1, stride=stride) / scale)
    correlation = np.interp(growth, (1 - _CORRELATIONS**4) / (1 - _CORRELATIONS), _CORRELATIONS)
    return scale * min(1.0, float(1 - correlation**4) ** 3 / _UNFILTERED_SHARE)
