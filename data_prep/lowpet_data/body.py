"""Where the body is, from the emission image alone."""

import numpy as np
import scipy  # which loads ndimage on first use: most images never need a mask


def tissue_level(image: np.ndarray) -> float:
    """A typical value inside the body: the mean weighted by sqrt(value), squared.

    Empty margins do not change it and a hot bladder changes it little.
    """
    positive = np.maximum(image, 0)
    roots = float(np.sqrt(positive).sum(dtype=np.float64))
    return (float(positive.sum(dtype=np.float64)) / roots) ** 2 if roots else 0.0


def body_mask(image: np.ndarray) -> np.ndarray:
    """Voxels above a fifth of the tissue level after smoothing, with the holes in each slice."""
    smooth = scipy.ndimage.uniform_filter(image, 3)
    return filled_slices(smooth > 0.2 * tissue_level(smooth))


def filled_slices(mask: np.ndarray) -> np.ndarray:
    """`mask` with the holes in each of its slices."""
    in_plane = scipy.ndimage.generate_binary_structure(2, 1)[..., None]
    return scipy.ndimage.binary_fill_holes(mask, in_plane)


def ruling_hot_spot(image: np.ndarray, body: np.ndarray) -> np.ndarray:
    """A bladder or an injection site that would rule a squared error, with two voxels around it.

    It is one connected part, over 8 times the tissue level, that fills under 1% of the body and
    holds over a third of its squared values. With no such part, the mask is empty.
    """
    hot = body & (scipy.ndimage.uniform_filter(image, 3) > 8 * tissue_level(image[body]))
    parts = scipy.ndimage.label(hot)[0]
    squares = np.bincount(parts[hot], np.square(image[hot], dtype=float), minlength=1)
    spot = hot & (parts == squares.argmax())
    rules = squares.max() > np.square(image[body], dtype=float).sum() / 3
    if rules and np.count_nonzero(spot) < 0.01 * np.count_nonzero(body):
        return scipy.ndimage.binary_dilation(spot, iterations=2)
    return np.zeros_like(body)
