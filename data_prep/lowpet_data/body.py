"""Where the body is, from the emission image alone."""

import numpy as np
from scipy import ndimage


def tissue_level(image: np.ndarray) -> float:
    """A typical value inside the body: the mean weighted by sqrt(value), squared.

    Empty margins do not change it and a hot bladder changes it little.
    """
    positive = np.maximum(image, 0)
    roots = float(np.sqrt(positive).sum(dtype=np.float64))
    return (float(positive.sum(dtype=np.float64)) / roots) ** 2 if roots else 0.0


def body_mask(image: np.ndarray) -> np.ndarray:
    """Voxels above a fifth of the tissue level after smoothing, with the holes in each slice."""
    smooth = ndimage.uniform_filter(image, 3)
    in_plane = ndimage.generate_binary_structure(2, 1)[..., None]
    return ndimage.binary_fill_holes(smooth > 0.2 * tissue_level(smooth), in_plane)
