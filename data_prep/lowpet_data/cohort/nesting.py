"""Telling from their noise whether a low dose's events are among its reference's."""

import numpy as np
import scipy

from lowpet_data.body import tissue_level
from lowpet_data.boxes import bounding_box

_QUIETEST_SHARE = 0.3
_FEWEST_VOXELS = 300
_STANDARD_ERRORS = 5
# Reconstruction is not linear, so even a nested low dose lacks some of the reference's detail: up
# to this share of it over the root of the fraction.
_BIAS = 0.07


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
        shortfalls = noise * (noise - own)
        lacking = shortfalls.sum()
        if lacking < _STANDARD_ERRORS * np.linalg.norm(shortfalls):
            return False
        share = lacking / (noise @ noise)
        if share > max(0.2, _BIAS / np.sqrt(fraction)):
            return True
        # A smooth image's detail is mostly anatomy, which a separate scan has too. It would lack
        # only the reference's noise, whose variance follows from the two images' difference.
        variance = np.square(own - noise).sum() * fraction / (1 + fraction)
        outweighs_bias = fraction >= 0.1 or (fraction >= 0.02 and share > 0.2)
        return bool(outweighs_bias and lacking > 0.6 * variance)

    def _detail(self, image: np.ndarray) -> np.ndarray:
        return scipy.ndimage.laplace(image[self._box])[self._plain] * self._weights
