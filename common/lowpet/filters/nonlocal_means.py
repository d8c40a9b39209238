"""Median-guided non-local means."""

import numpy as np
from monai.config import KeysCollection

from lowpet.filters.base import VolumeFilter, VolumeFilterd, require_not_negative
from lowpet.filters.blocks import (
    BLOCK,
    cube_steps,
    flat_strides,
    interior,
    kernel,
    negative_exp,
    run_kernel,
)
from lowpet.filters.guide import guide_image

_SEARCH_RADIUS = 2
_MARGIN = _SEARCH_RADIUS + 1


class NonlocalMeans(VolumeFilter):
    """Replaces each voxel by a weighted mean of the 5 x 5 x 5 voxels around it.

    A voxel's weight is exp(-d / h^2), where d is the mean squared difference between the two
    voxels' 3 x 3 x 3 patches in the median-filtered image, and h is `strength` times the noise's
    standard deviation. With `poisson`, both are taken on the image's square root. The image is
    mirrored at its edges.
    """

    def __init__(self, strength: float = 0.75, poisson: bool = True) -> None:
        require_not_negative(strength=strength)
        self.strength = strength
        self.poisson = poisson

    def filter_volume(self, volume: np.ndarray) -> np.ndarray:
        guide = guide_image(volume, self.strength, poisson=self.poisson)
        if guide is None:
            return volume
        padded, guide = (np.pad(image, _MARGIN, mode="symmetric") for image in (volume, guide))
        strides = flat_strides(padded)
        offsets = cube_steps(_SEARCH_RADIUS) @ strides
        means = run_kernel(_average, padded, _MARGIN, guide.ravel(), offsets, *strides[:2])
        return interior(means, _MARGIN)


class NonlocalMeansd(VolumeFilterd):
    """Dictionary form of `NonlocalMeans`."""

    def __init__(
        self,
        keys: KeysCollection,
        strength: float = 0.75,
        poisson: bool = True,
        allow_missing_keys: bool = False,
    ) -> None:
        super().__init__(keys, NonlocalMeans(strength, poisson), allow_missing_keys)


@kernel
def _average(
    image: np.ndarray,
    result: np.ndarray,
    start: int,
    stop: int,
    guide: np.ndarray,
    offsets: np.ndarray,
    plane: int,
    row: int,
) -> None:
    along_x = np.empty(BLOCK + 2 * row + 2, np.float32)
    along_xy = np.empty(BLOCK + 2, np.float32)
    weights = np.empty(BLOCK, np.float32)
    for at in range(start, stop, BLOCK):
        count = min(BLOCK, stop - at)
        corner = at - plane - row - 1
        sums = result[at:]
        weights[:] = 0
        for offset in offsets:
            _distances(
                guide[corner:], guide[corner + offset :], plane, along_x, count + 2 * row + 2
            )
            second, third = along_x[row:], along_x[2 * row :]
            for i in range(count + 2):
                along_xy[i] = along_x[i] + second[i] + third[i]
            neighbours = image[at + offset :]
            for i in range(count):
                distance = along_xy[i] + along_xy[i + 1] + along_xy[i + 2]
                weight = negative_exp(distance * np.float32(1 / 27))
                weights[i] += weight
                sums[i] += weight * neighbours[i]
        for i in range(count):
            sums[i] /= weights[i]


@kernel
def _distances(a: np.ndarray, b: np.ndarray, plane: int, squares: np.ndarray, count: int) -> None:
    """Squared differences between `a` and `b`, summed over three planes."""
    a1, b1, a2, b2 = a[plane:], b[plane:], a[2 * plane :], b[2 * plane :]
    for i in range(count):
        d0, d1, d2 = a[i] - b[i], a1[i] - b1[i], a2[i] - b2[i]
        squares[i] = d0 * d0 + d1 * d1 + d2 * d2
