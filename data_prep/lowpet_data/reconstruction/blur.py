"""A Gaussian blur for the inner loop: SciPy's would cost as much as the projections."""

from typing import Literal

import numpy as np
from numba import njit

from lowpet_data.projection import Grid

FWHM_PER_SIGMA = 2.3548
TRUNCATE_SIGMAS = 3
BLOCK = 2048  # values that stay in the processor's first cache


def blurred(
    image: np.ndarray,
    fwhm_mm: float,
    grid: Grid,
    edge: Literal["constant", "edge", "symmetric"] = "constant",
) -> np.ndarray:
    """`edge` is how NumPy pads. With zeros the blur is its own adjoint."""
    if not fwhm_mm:
        return image
    sigmas = fwhm_mm / FWHM_PER_SIGMA / np.array(grid.voxel_mm)
    radii = np.minimum(np.round(TRUNCATE_SIGMAS * sigmas), image.shape).astype(int)
    source = np.pad(np.ascontiguousarray(image, np.float32), radii[:, None], edge)
    target = np.zeros_like(source)
    for sigma, radius, stride in zip(sigmas, radii, source.strides, strict=True):
        taps = np.exp(-((np.arange(-radius, radius + 1) / sigma) ** 2) / 2)
        taps = (taps / taps.sum()).astype(np.float32)
        _correlate(source.ravel(), taps, stride // source.itemsize, target.ravel())
        source, target = target, source
    x, y, z = image.shape
    return source[:x, :y, :z].copy()


@njit(cache=True, nogil=True, fastmath=True)
def _correlate(source: np.ndarray, taps: np.ndarray, stride: int, out: np.ndarray) -> None:
    """out[i] = sum of taps[k] * source[i + k * stride], as far as the source reaches."""
    length = len(source) - (len(taps) - 1) * stride
    for start in range(0, length, BLOCK):
        block = out[start : min(start + BLOCK, length)]
        for index in range(len(block)):
            block[index] = 0
        for step, tap in enumerate(taps):
            shifted = source[start + step * stride :]
            for index in range(len(block)):
                block[index] += tap * shifted[index]
