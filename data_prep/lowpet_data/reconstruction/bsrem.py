"""Block-sequential regularised EM (Ahn and Fessler, 2003) with the relative difference prior
(Nuyts et al., 2002)."""

from collections.abc import Sequence

import numpy as np
from numba import njit

from lowpet_data.projection.threads import in_threads
from lowpet_data.reconstruction.model import Counts, SystemModel
from lowpet_data.reconstruction.osem import osem

WARM_START_ITERATIONS = 1
HALF_STEP_ITERATIONS = 25  # the step falls to a half after this many, which makes subsets converge
SMALLEST_CHANGE = 0.1  # a voxel keeps this share of its value in one step, so it stays positive
PRIOR_CURVATURE = 4  # a bound on voxel value x the prior's second derivative
FLOOR = 1e-6  # of the image's mean


def bsrem(
    model: SystemModel, counts: Sequence[Counts], *, iterations: int, beta: float, gamma: float
) -> np.ndarray:
    """Maximise log-likelihood(x) - `prior_weight` * R(x) over x >= 0, where

    R(x) = sum over j and k of w (xj - xk)^2 / (xj + xk + gamma |xj - xk|),

    k runs over the 26 neighbours of voxel j, and w falls as 1 / distance and sums to 1.
    Both terms scale with the counts, so one `beta` gives one resolution at every dose.
    """
    image = osem(model, counts, iterations=WARM_START_ITERATIONS)
    if not image.any():
        return image
    weight = prior_weight(model, image, beta)
    seen = model.sensitivity > 0
    floor = seen * (FLOOR * image.mean())
    image = np.maximum(image, floor)
    neighbours = neighbour_weights(model.grid.voxel_mm)
    subsets = len(model.subsets)
    scale = np.where(seen, model.sensitivity + PRIOR_CURVATURE * weight, np.inf) / subsets
    for iteration in range(iterations):
        step = 1 / (1 + iteration / HALF_STEP_ITERATIONS) / scale
        for subset, sensitivity in enumerate(model.sensitivities):
            gradient = model.back_ratio(image, counts, subset) - sensitivity
            gradient -= weight / subsets * prior_gradient(image, neighbours, gamma)
            image = np.maximum(image * np.maximum(1 + step * gradient, SMALLEST_CHANGE), floor)
    return image


def prior_weight(model: SystemModel, image: np.ndarray, beta: float) -> float:
    """`beta` times the sensitivity where the activity is, which frees it from the image's units."""
    return beta * float(np.average(model.sensitivity, weights=image))


def neighbour_weights(voxel_mm: tuple[float, float, float]) -> np.ndarray:
    """[3, 3, 3], with zero in the middle."""
    distance = np.linalg.norm((np.indices((3, 3, 3)).T - 1) * voxel_mm, axis=-1).T
    distance[1, 1, 1] = np.inf
    return (1 / distance / np.sum(1 / distance)).astype(np.float32, order="C")


def prior_gradient(image: np.ndarray, neighbours: np.ndarray, gamma: float) -> np.ndarray:
    """Voxels at exactly zero are outside the field of view, and are nobody's neighbours."""
    gradient, bordered = np.zeros_like(image), np.pad(image, 1)
    in_threads(
        lambda rows: _add_prior_gradient(bordered, neighbours, np.float32(gamma), rows, gradient),
        np.arange(len(image)),
    )
    return gradient


@njit(cache=True, nogil=True, error_model="numpy")
def _add_prior_gradient(
    bordered: np.ndarray, neighbours: np.ndarray, gamma: float, rows: np.ndarray, out: np.ndarray
) -> None:
    for x in rows:
        for y in range(out.shape[1]):
            own, total = bordered[x + 1, y + 1, 1:], out[x, y]
            for index in range(27):
                i, j, k = index // 9, index // 3 % 3, index % 3
                other = bordered[x + i, y + j, k:]
                weight = np.float32(2) * neighbours[i, j, k]  # each pair is in the sum twice
                for z in range(len(total)):
                    difference = own[z] - other[z]
                    inverse = np.float32(1) / (own[z] + other[z] + gamma * abs(difference))
                    slope = difference * inverse * (np.float32(1) + (other[z] + other[z]) * inverse)
                    total[z] += weight * slope if min(own[z], other[z]) > 0 else np.float32(0)
