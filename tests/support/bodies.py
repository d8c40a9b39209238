"""Simple bodies and spots, for what must find them."""

import numpy as np
from scipy import ndimage


def ball(shape, centre, radius, blur=1.0):
    offsets = np.indices(shape).T - centre
    return ndimage.gaussian_filter(np.float32(radius > np.linalg.norm(offsets, axis=-1).T), blur)


def animal(rng, counts=20):
    """A noisy, uneven ellipsoid with a little scatter around it, and its mask."""
    x, y, z = np.ogrid[-23.5:24, -23.5:24, -29.5:30]
    body = (x / 13) ** 2 + (y / 11) ** 2 + (z / 27) ** 2 < 1
    uptake = body * np.exp(5 * ndimage.gaussian_filter(rng.normal(size=body.shape), 3))
    truth = ndimage.gaussian_filter(uptake, 1) + 0.002
    return np.float32(rng.poisson(counts * truth) / counts), body
