"""Random draws that phantoms share: sizes, turns, and smooth fields for warps and texture."""

import math

import numpy as np
from scipy.spatial.transform import Rotation

from lowpet_data.projection import Grid

PERIOD = 40


def log_uniform(rng: np.random.Generator, low: float, high: float) -> float:
    return math.exp(rng.uniform(math.log(low), math.log(high)))


def random_turn(rng: np.random.Generator, degrees: float = 180) -> np.ndarray:
    """A rotation matrix of about `degrees` around each axis."""
    return Rotation.from_rotvec(rng.normal(0, degrees, 3), degrees=True).as_matrix()


def smooth_field(grid: Grid, sigma_mm: float, rng: np.random.Generator) -> np.ndarray:
    """White noise under a Gaussian of `sigma_mm`, with mean 0 and variance 1.

    The noise lives on its own periodic lattice, so every grid samples the same field.
    """
    field = rng.standard_normal((PERIOD,) * 3, dtype=np.float32)
    for axis_mm in grid.axes_mm:
        cells = (axis_mm[:, None] / (1.3 * sigma_mm) - np.arange(PERIOD)).astype(np.float32)
        sigmas = 1.3 * np.abs((cells + PERIOD / 2) % PERIOD - PERIOD / 2)
        weights = np.where(sigmas < 4, np.exp(-0.5 * np.minimum(sigmas, 4) ** 2), np.float32(0))
        weights /= np.linalg.norm(weights, axis=1, keepdims=True)
        field = np.tensordot(field, weights, axes=(0, 1))
    return field


def maze(points: np.ndarray, wavelength: float, rng: np.random.Generator) -> np.ndarray:
    """A sum of waves of one length at `points` [3, ...]. Its zeros wind as sulci do."""
    waves = rng.normal(size=(20, 3))
    waves *= 2 * np.pi / wavelength / np.linalg.norm(waves, axis=1, keepdims=True)
    total = np.zeros(points.shape[1:], np.float32)
    for wave in waves.astype(np.float32):
        total += np.cos(np.tensordot(wave, points, 1) + rng.uniform(0, 2 * np.pi))
    return total
