"""The noise level and the lumpiness of cubic patches (Li et al. 2022)."""

import itertools
from dataclasses import dataclass

import numba
import numpy as np
from scipy import ndimage

from lowpet_data.body import tissue_level

PATCH_SIZE = 32
LEAST_BODY_SHARE = 0.1
SMOOTHING_SIGMA_VOXELS = 1.5
# An empty patch would have an infinite level.
LEAST_COUNT_DENSITY = 1e-2
_HISTOGRAM_BINS = 256
_AIR_SHARE = 0.2


@dataclass(frozen=True, eq=False)
class Patches:
    """One row per patch. `corners` are the voxel indices at which they start."""

    corners: np.ndarray
    size: int
    noise_level: np.ndarray
    lumpiness: np.ndarray

    def __len__(self) -> int:
        return len(self.corners)

    def window(self, patch: int) -> tuple[slice, ...]:
        return _window(self.corners[patch], self.size)


def patch_corners(mask: np.ndarray, *, size: int = PATCH_SIZE, stride: int = 16) -> np.ndarray:
    """A grid of patches, [patch, xyz], of which a tenth or more lies in `mask`.

    The last along each axis ends with the image. For a tiny mask, the fullest patches are kept.
    """
    starts = [[*range(0, length - size, stride), max(length - size, 0)] for length in mask.shape]
    corners = np.array(list(itertools.product(*starts)))
    shares = np.array([np.count_nonzero(mask[_window(corner, size)]) for corner in corners])
    least = LEAST_BODY_SHARE * np.minimum(mask.shape, size).prod()
    return corners[shares >= min(least, max(shares.max(), 1))]


def noise_level(patch: np.ndarray, counts_per_unit: float) -> float:
    """1 / sqrt(m), where m is the counts per voxel above the patch's Otsu threshold."""
    values = np.ascontiguousarray(patch, np.float32).ravel()
    return _level(_otsu(values)[1], counts_per_unit)


def measure_patches(
    image: np.ndarray, counts_per_unit: float, corners: np.ndarray, *, size: int = PATCH_SIZE
) -> Patches:
    """Each patch's `noise_level`, and its lumpiness: the CV of the smoothed background.

    The background is the body at or below the Otsu threshold. Air is left out: its mean is near
    zero, so the emptiest patches would pass for the lumpiest. Patches are cut at the image's end.
    """
    image = np.ascontiguousarray(image, np.float32)
    smooth = ndimage.gaussian_filter(image, SMOOTHING_SIGMA_VOXELS, truncate=3)
    air = _AIR_SHARE * tissue_level(smooth)
    figures = np.empty((2, len(corners)))
    for row, corner in enumerate(corners):
        window = _window(corner, size)
        values = image[window].ravel()
        threshold, foreground = _otsu(values)
        figures[0, row] = _level(foreground, counts_per_unit)
        figures[1, row] = _background_variation(values, smooth[window].ravel(), threshold, air)
    return Patches(corners, size, figures[0], figures[1])


def _window(corner: np.ndarray, size: int) -> tuple[slice, ...]:
    return tuple(slice(start, start + size) for start in corner.tolist())


def _level(foreground: float, counts_per_unit: float) -> float:
    return max(LEAST_COUNT_DENSITY, foreground * counts_per_unit) ** -0.5


@numba.njit(cache=True, nogil=True)
def _otsu(values: np.ndarray) -> tuple[float, float]:
    """The threshold that best separates two classes, and the mean of the values above it."""
    low, high = np.inf, -np.inf
    for value in values:
        low, high = min(low, value), max(high, value)
    if not 0 < high - low < np.inf:
        return high, high
    width = (high - low) / _HISTOGRAM_BINS
    counts = np.zeros(_HISTOGRAM_BINS)
    per_unit = 1 / width
    for value in values:
        counts[max(0, min(int((value - low) * per_unit), _HISTOGRAM_BINS - 1))] += 1
    below = np.cumsum(counts)
    moments = np.cumsum(counts * np.arange(_HISTOGRAM_BINS))
    above = below[-1] - below[:-1]
    gaps = moments[:-1] / below[:-1] - (moments[-1] - moments[:-1]) / above
    threshold = low + width * (np.argmax(below[:-1] * above * gaps**2) + 0.5)
    return threshold, _mean_above(values, threshold)


@numba.njit(cache=True, nogil=True, fastmath={"reassoc"})
def _mean_above(values: np.ndarray, threshold: float) -> float:
    count = total = 0.0
    for index in range(len(values)):
        inside = np.float64(values[index] > threshold)
        count += inside
        total += inside * values[index]
    return total / count


@numba.njit(cache=True, nogil=True, fastmath={"reassoc"})
def _background_variation(
    values: np.ndarray, smooth: np.ndarray, threshold: float, air: float
) -> float:
    count = total = squares = 0.0
    for index in range(len(values)):
        outside = np.float64((values[index] <= threshold) & (smooth[index] > air))
        count += outside
        total += outside * smooth[index]
        squares += outside * smooth[index] * smooth[index]
    return np.sqrt(max(count * squares - total**2, 0.0)) / total if total > 0 else 0.0
