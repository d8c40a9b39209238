"""Telling from their noise whether a low dose's events are among its reference's."""

import numpy as np
import scipy

from lowpet_data.body import tissue_level
from lowpet_data.boxes import bounding_box

_QUIETEST_SHARE = 0.3
_FEWEST_VOXELS = 300


class ReferenceNoise:
    """A reference's finest detail where the body is plainest, which is mostly its noise.

    A share of its events has all that noise, and more of its own. A separate scan has none of it.
    """

    def __init__(self, reference: np.ndarray) -> None:
        level = tissue_level(reference)
        self._box = bounding_box(reference > 0.3 * level)
        image = reference[self._box] / level
        local = np.maximum(scipy.ndimage.uniform_filter(image, 5), 0.3)
        edges = np.square(scipy.ndimage.gaussian_laplace(image, 1.5))
        busy, body = scipy.ndimage.uniform_filter(edges, 5) / local, local > 0.3
        limit = np.quantile(busy[body], _QUIETEST_SHARE) if body.any() else 0
        self._plain = body & (busy <= limit)
        self._weights = 1 / (level * np.sqrt(local[self._plain], dtype=np.float64))
        self._noise = self._detail(reference)

    def is_separate(self, low: np.ndarray, fraction: float) -> bool:
        """False too where the images cannot tell."""
        noise, own = self._noise, self._detail(low)
        if len(noise) < _FEWEST_VOXELS or own @ own <= noise @ noise:
            return False
        lacking = noise @ (noise - own)
        # What a separate scan would lack: the reference's variance, found from their difference.
        expected = np.square(own - noise).sum() * fraction / (1 + fraction)
        # Reconstruction itself changes the noise at the lowest doses, where little is at stake.
        is_clear = fraction >= 0.1 or (fraction >= 0.02 and lacking > 0.2 * (noise @ noise))
        return bool(is_clear and lacking > 0.6 * expected)

    def _detail(self, image: np.ndarray) -> np.ndarray:
        return scipy.ndimage.laplace(image[self._box])[self._plain] * self._weights
