"""Spheres on a grid of voxels: their members, their means, and how a scanner blurs them."""

import numpy as np
from scipy import special

from lowpet_data.reconstruction.blur import FWHM_PER_SIGMA

_MOST_VALUES_AT_ONCE = 2_000_000


def ball(diameter_mm: float, spacing_mm: np.ndarray) -> np.ndarray:
    """The offsets of the voxels whose centres lie in a sphere, as [voxel, xyz]."""
    reach = (diameter_mm / 2 // spacing_mm).astype(int)
    offsets = np.argwhere(np.ones(2 * reach + 1, bool)) - reach
    return offsets[np.linalg.norm(offsets * spacing_mm, axis=1) <= diameter_mm / 2]


def means_around(image: np.ndarray, voxels: np.ndarray, offsets: np.ndarray) -> np.ndarray:
    """For each of `voxels`, the mean at `offsets` from it, all of which must be in the image."""
    steps = np.array([image[0].size, image.shape[2], 1])
    flat, parts = image.ravel(), 1 + len(voxels) * len(offsets) // _MOST_VALUES_AT_ONCE
    chunks = np.array_split(voxels @ steps, parts)
    return np.concatenate([flat[at[:, None] + offsets @ steps].mean(axis=1) for at in chunks])


def blurred_sphere(distance_mm: np.ndarray, diameter_mm: float, fwhm_mm: float) -> np.ndarray:
    """A sphere of height 1 after a Gaussian blur, at these distances from its centre."""
    sigma_mm = fwhm_mm / FWHM_PER_SIGMA
    return special.chndtr((diameter_mm / 2 / sigma_mm) ** 2, 3, (distance_mm / sigma_mm) ** 2)
