"""The image from which the edge-preserving filters decide what is an edge."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np

from lowpet.filters.median import median_3x3x3
from lowpet_data.body import tissue_level
from lowpet_data.noise_levels import counts_per_unit


def guide_image(volume: np.ndarray, strength: float, *, poisson: bool) -> np.ndarray | None:
    """The median-filtered image in units of `strength` noise SDs; None if that unit is zero.

    The image is first scaled to be as noisy as Poisson counts. With `poisson` the guide is then
    2 sqrt(counts), whose SD is 1 in hot and cold tissue alike. Without it, the SD in typical tissue
    stands for the whole image.
    """
    with ThreadPoolExecutor(1) as pool:  # the estimate uses one core, so the median runs beside it
        pending = pool.submit(median_3x3x3, volume)
        scale, median = counts_per_unit(volume), pending.result()
    if not (scale and strength):
        return None
    counts = np.maximum(median * np.float32(scale), 0)
    if poisson:
        return np.sqrt(counts) * np.float32(2 / strength)
    return counts / np.float32(strength * np.sqrt(scale * tissue_level(volume)))
