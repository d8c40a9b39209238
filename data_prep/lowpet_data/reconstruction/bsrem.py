"""Block-sequential regularised EM (Ahn and Fessler, 2003) with the relative difference prior
(Nuyts et al., 2002)."""

import itertools
from collections.abc import Sequence

import numpy as np
from numba import njit

from lowpet_data.parallel.threads import in_threads
from lowpet_data.reconstruction.blur import BLOCK
from lowpet_data.reconstruction.counts import Counts
from lowpet_data.reconstruction.model import SystemModel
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
    subsets = len(model.subsets)
    scale = np.where(seen, model.sensitivity + PRIOR_CURVATURE * weight, np.inf) / subsets
    for iteration in range(iterations):
        step = 1 / (1 + iteration / HALF_STEP_ITERATIONS) / scale
        for subset, sensitivity in enumerate(model.sensitivities):
            gradient = model.back_ratio(image, counts, subset, np.zeros_like(image)) - sensitivity
            gradient -= weight / subsets * prior_gradient(image, model.grid.voxel_mm, gamma)
            image = np.maximum(image * np.maximum(1 + step * gradient, SMALLEST_CHANGE), floor)
    return image


def prior_weight(model: SystemModel, image: np.ndarray, beta: float) -> float:
    """`beta` times the sensitivity where the activity is, which frees it from the image's units."""
    return beta * float(np.average(model.sensitivity, weights=image))


def prior_gradient(image: np.ndarray, voxel_mm: Sequence[float], gamma: float) -> np.ndarray:
    """Voxels at exactly zero are outside the field of view, and are nobody's neighbours."""
    bordered = np.pad(image, 1)
    steps = np.array([step for step in itertools.product((-1, 0, 1), repeat=3) if any(step)])
    closeness = 1 / np.linalg.norm(steps * voxel_mm, axis=1)
    weights = (2 * closeness / closeness.sum()).astype(np.float32)  # each pair is in R twice
    offsets = steps @ bordered.strides // bordered.itemsize
    gradient = np.zeros_like(bordered)
    arguments = bordered.ravel(), offsets, weights, np.float32(gamma), gradient.ravel()
    blocks = np.arange(offsets[-1], bordered.size - offsets[-1], BLOCK)
    in_threads(lambda starts: _add_prior_gradient(starts, *arguments), blocks)
    return gradient[1:-1, 1:-1, 1:-1]


@njit(cache=True, nogil=True, error_model="numpy", fastmath={"contract"})
def _add_prior_gradient(
    starts: np.ndarray,
    image: np.ndarray,
    offsets: np.ndarray,
    weights: np.ndarray,
    gamma: np.float32,
    out: np.ndarray,
) -> None:
    for start in starts:
        total, own = out[start : min(start + BLOCK, len(out) - offsets[-1])], image[start:]
        for neighbour, weight in enumerate(weights):
            others = image[start + offsets[neighbour] :]
            for index in range(len(total)):
                one, other = own[index], others[index]
                inverse = np.float32(1) / (one + other + gamma * abs(one - other))
                slope = (one - other) * inverse * (np.float32(1) + (other + other) * inverse)
                total[index] += weight * (slope if other > 0 else np.float32(0))
