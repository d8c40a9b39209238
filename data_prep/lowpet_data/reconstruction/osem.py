"""Ordered-subsets expectation maximisation, for ordinary Poisson data."""

from collections.abc import Sequence

import numpy as np
from numba import njit

from lowpet_data.reconstruction.model import Counts, SystemModel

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
    for _ in range(iterations):
        for subset, sensitivity in enumerate(model.sensitivities):
            ratio = model.back_ratio(image, counts, subset)
            _update(image.reshape(-1), ratio.reshape(-1), sensitivity.reshape(-1), floor)
    return image


@njit(cache=True, nogil=True, error_model="numpy")
def _update(image: np.ndarray, ratio: np.ndarray, sensitivity: np.ndarray, floor: float) -> None:
    for voxel in range(len(image)):
        updated = max(image[voxel] * ratio[voxel] / sensitivity[voxel], floor)
        image[voxel] = updated if sensitivity[voxel] > 0 else image[voxel]
