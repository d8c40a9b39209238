"""The image from which the edge-preserving filters decide what is an edge."""

import numpy as np

from lowpet.filters.median import median_3x3x3
from lowpet_data.body import tissue_level

# Reconstruction and post-filters correlate the noise of nearer voxels, which would hide it.
_LAG_VOXELS = 3
_MEDIAN_OF_ABSOLUTE_NORMAL = 0.6745
# Noise below this share of the tissue level is rounding.
_RESOLUTION = 1e-6


def noise_sd(volume: np.ndarray) -> float:
    """The standard deviation of the noise in the body's uniform regions.

    It is read from the alternating sum of the corners of small cubes, which cancels smooth
    structure. Taking the median over the body ignores the cubes that hold an edge.
    """
    difference = mean = volume
    for axis in np.flatnonzero(np.array(volume.shape) > _LAG_VOXELS):
        near = (slice(None),) * axis + (slice(None, -_LAG_VOXELS),)
        far = (slice(None),) * axis + (slice(_LAG_VOXELS, None),)
        difference = (difference[far] - difference[near]) * 0.5**0.5
        mean = (mean[far] + mean[near]) * 0.5
    level = tissue_level(mean)
    if difference is volume or level == 0:
        return 0.0
    in_body = np.abs(difference[mean > 0.5 * level])
    sd = float(np.median(in_body)) / _MEDIAN_OF_ABSOLUTE_NORMAL
    return sd if sd > _RESOLUTION * level else 0.0


def guide_image(volume: np.ndarray, strength: float, *, poisson: bool) -> np.ndarray | None:
    """The median-filtered image in units of `strength` noise SDs; None if that unit is zero.

    With `poisson`, the image's square root is taken first, which gives hot and cold tissue about
    the same noise. Without it, one noise level stands for the whole image.
    """
    if poisson:
        volume = np.sqrt(np.maximum(volume, 0))
    unit = strength * noise_sd(volume)
    return median_3x3x3(volume) / np.float32(unit) if unit else None
