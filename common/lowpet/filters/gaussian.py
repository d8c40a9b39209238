"""The Gaussian post-filter."""

import numpy as np
from monai.config import KeysCollection
from scipy import ndimage

from lowpet.filters.base import VolumeFilter, VolumeFilterd, require_not_negative


class GaussianFilter(VolumeFilter):
    """Smooths with a Gaussian. The image is mirrored at its edges, so total activity is kept."""

    def __init__(self, sigma_voxels: float = 0.6) -> None:
        require_not_negative(sigma_voxels=sigma_voxels)
        self.sigma_voxels = sigma_voxels

    def filter_volume(self, volume: np.ndarray) -> np.ndarray:
        return ndimage.gaussian_filter(volume, self.sigma_voxels, mode="reflect")


class GaussianFilterd(VolumeFilterd):
    """Dictionary form of `GaussianFilter`."""

    def __init__(
        self, keys: KeysCollection, sigma_voxels: float = 0.6, allow_missing_keys: bool = False
    ) -> None:
        super().__init__(keys, GaussianFilter(sigma_voxels), allow_missing_keys)
