"""The image from which the edge-preserving filters decide what is an edge."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np

from lowpet.filters.median import median_3x3x3
from lowpet_data.body import tissue_level
from lowpet_data.noise_levels import counts_per_unit

# From voxels 4 apart to voxels 6 apart, anatomy's differences grow at least this much in variance.
_ANATOMY_GROWTH = 2.75
# The share of an unfiltered image's variance that shows between voxels 2 apart.
_NEAR_SHARE = 0.6
_SHORTEST_SIDE = 20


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

    `counts_per_unit` compares voxels 2 apart, and a post-filter makes those share their noise. So
    the noise is read between voxels 4 apart too, less the anatomy, which goes on growing at 6.
    """
    near = counts_per_unit(volume)
    if not near or min(volume.shape) < _SHORTEST_SIDE:
        return near
    # Counted from the hottest voxel, so that a flipped image gives the same samples.
    hottest = np.unravel_index(volume.argmax(), volume.shape)
    at_4, at_6 = (
        1 / counts_per_unit(volume[*(slice(index % step, None, step) for index in hottest)])
        for step in (2, 3)
    )
    far = (_ANATOMY_GROWTH * at_4 - at_6) / (_ANATOMY_GROWTH - 1)
    return 1 / max(1 / near, _NEAR_SHARE * far)
