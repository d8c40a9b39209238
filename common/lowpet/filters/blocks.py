"""Running a neighbourhood kernel over a volume quickly.

A kernel sees the padded volume as one flat array, in which a neighbour is a fixed offset away. Its
loops are then long and free of edge cases, so they compile to vector instructions.
"""

from collections.abc import Callable
from itertools import product
from typing import Any

import numba
import numpy as np

from lowpet_data.parallel.threads import in_threads

kernel = numba.njit(cache=True, nogil=True, fastmath=True, error_model="numpy")

# Voxels that a kernel works on at a time: its buffers then stay in the cache.
BLOCK = 2048


def cube_steps(radius: int) -> np.ndarray:
    """The (x, y, z) steps from a voxel to each voxel of the cube around it."""
    return np.array(list(product(range(-radius, radius + 1), repeat=3)))


def flat_strides(padded: np.ndarray) -> np.ndarray:
    """How far apart neighbours along x, y and z are in `padded.ravel()`."""
    return np.array([padded.shape[1] * padded.shape[2], padded.shape[2], 1])


def run_kernel(
    function: Callable[..., None], padded: np.ndarray, margin: int, *arguments: Any
) -> np.ndarray:
    """Call `function(flat, result, start, stop, *arguments)` over the interior, on every core."""
    flat = padded.ravel()
    result = np.zeros_like(flat)
    first = margin * int(flat_strides(padded).sum())
    stop = flat.size - first

    def run(starts: np.ndarray) -> None:
        function(flat, result, starts[0], min(starts[-1] + BLOCK, stop), *arguments)

    in_threads(run, np.arange(first, stop, BLOCK))
    return result.reshape(padded.shape)


def interior(padded: np.ndarray, margin: int) -> np.ndarray:
    return padded[margin:-margin, margin:-margin, margin:-margin]


@kernel
def negative_exp(x: np.float32) -> np.float32:
    """exp(-x) to 1e-5 for 0 <= x < 30, and 0 beyond. Unlike the C library's, it vectorises."""
    t = min(x, np.float32(30)) * np.float32(-1 / 64)
    y = np.float32(1 / 24) + t * (np.float32(1 / 120) + t * np.float32(1 / 720))
    y = np.float32(1) + t * (
        np.float32(1) + t * (np.float32(0.5) + t * (np.float32(1 / 6) + t * y))
    )
    for _ in range(6):
        y *= y
    return y if x < np.float32(30) else np.float32(0)
