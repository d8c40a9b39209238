"""Ordered-subsets expectation maximisation, for ordinary Poisson data."""

from collections.abc import Sequence
from functools import partial

import numpy as np
from numba import njit

from lowpet_data.parallel.threads import in_threads
from lowpet_data.reconstruction.counts import Counts
from lowpet_data.reconstruction.model import SystemModel

# Of the first image's level. A voxel at zero could never come back, and denormals are slow.
FLOOR = 1e-9


def osem(
    model: SystemModel,
    counts: Sequence[Counts],
    *,
    iterations: int,
    start: np.ndarray | None = None,
) -> np.ndarray:
    """x <- x * back(prompts / expected) / sensitivity, for each subset in turn."""
    image = model.uniform_image(counts)
    floor = FLOOR * image.max()
    if start is not None:
        np.copyto(image, start)
    ratio, xs = np.zeros_like(image), np.arange(len(image))
    for _ in range(iterations):
        for subset, sensitivity in enumerate(model.sensitivities):
            model.back_ratio(image, counts, subset, ratio)
            in_threads(partial(_update, image, ratio, sensitivity, floor), xs)
    return image


@njit(cache=True, nogil=True, error_model="numpy")
def _update(
    image: np.ndarray, ratio: np.ndarray, sensitivity: np.ndarray, floor: float, xs: np.ndarray
) -> None:
    """It also clears `ratio` for the next subset, while that is in the cache."""
    for x in xs:
        values, ratios, weights = image[x].ravel(), ratio[x].ravel(), sensitivity[x].ravel()
        for voxel in range(len(values)):
            updated = max(values[voxel] * ratios[voxel] / weights[voxel], floor)
            values[voxel] = updated if weights[voxel] > 0 else values[voxel]
            ratios[voxel] = 0
