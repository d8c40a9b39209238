"""A cylinder with a known blur and known noise."""

import numpy as np
from scipy import ndimage

from lowpet_data.volume import Volume

SPACING_MM = np.array([2.0, 2.0, 2.5])


def cylinder(*, fwhm_mm=5.0, noise=0.3, noise_sigmas=0, texture=0, shape=(52, 52, 36), seed=0):
    """The scan and its noise-free values, which are about 1000 inside."""
    rng = np.random.default_rng(seed)
    x, y, _ = np.indices(shape) - (np.array(shape)[:, None, None, None] - 1) / 2
    inside = np.clip(0.5 + 0.42 * shape[0] - np.hypot(x, y), 0, 1)
    organs = 1 + texture * np.sign(ndimage.gaussian_filter(rng.normal(size=shape), 2))
    truth = ndimage.gaussian_filter(inside * organs, fwhm_mm / 2.355 / SPACING_MM)
    field = ndimage.gaussian_filter(rng.normal(size=shape), noise_sigmas, mode="wrap")
    data = truth + noise * np.sqrt(truth) * field / field.std()
    return Volume(np.float32(1000 * data), np.diag([*SPACING_MM, 1])), 1000 * truth
