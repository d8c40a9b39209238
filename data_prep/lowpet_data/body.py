"""Where the body is, from the emission image alone."""

import numpy as np
import scipy  # which loads ndimage on first use: most images never need a mask

from lowpet_data.boxes import bounding_box


def tissue_level(image: np.ndarray) -> float:
    """A typical value inside the body of an [x, y, z] image, or 0 if nothing in it is positive.

    It is the `root_weighted_level` of the image in about 40 x 40 x 40 blocks, so noise and empty
    margins hardly change it. Blocks over 20 times the body's median are left out: a bladder, an
    injection site or a vial can hold nearly all the activity.
    """
    if not (filled := image != 0).any():
        return 0.0
    blocks = np.sort(_block_means(image[bounding_box(filled)]), axis=None)[::-1].astype(float)
    return root_weighted_level(blocks[blocks <= _hottest_tissue(blocks)])


def root_weighted_level(values: np.ndarray) -> float:
    """The square of the mean of sqrt(value), weighted by sqrt(value): zeros do not change it."""
    positive = np.maximum(values, 0)
    roots = float(np.sqrt(positive).sum(dtype=np.float64))
    return (float(positive.sum(dtype=np.float64)) / roots) ** 2 if roots else 0.0


def _block_means(image: np.ndarray) -> np.ndarray:
    side = max(2, int(image.size ** (1 / 3) / 40 + 0.5))
    for axis in range(3):
        planes = np.moveaxis(image, axis, 0)
        step = min(side, len(planes))
        whole = len(planes) // step * step
        sums = planes[:whole:step].astype(np.float32)
        for first in range(1, step):
            sums += planes[first:whole:step]
        image = np.moveaxis(sums / step, 0, axis)
    return image


def _hottest_tissue(falling: np.ndarray) -> float:
    """20 times the body's median, from an image's values in falling order; infinity with no body.

    In that order, a thing with an outline is a plateau that ends in a cliff. Scatter and the noise
    in air fade away instead, or last to the edge of the field of view, which fills 78% of an image.
    The body is the first such thing that is too large for a bladder or, failing that, the last.
    """
    size = len(falling)
    ends = np.arange(7 * size // 10)
    last, median = falling[ends], falling[ends // 2]
    beyond = falling[np.minimum(ends * 3 // 2, 6 * size // 10)]
    plateau = (median < 3.5 * last) & (falling[ends // 8] < 20 * median)
    plateau &= (last > -2 * falling[-1 - ends]) & (last * ends > 0.002 * np.abs(falling).sum())
    cliff = (2 * beyond < last) & (beyond * median < last * last)
    bodies = ends[plateau & (cliff | (falling[72 * size // 100] == 0) & (ends > 0.5 * size))]
    spot = size // 80
    # An image that is cut out of a body has no cliff, and no circle of zeros either.
    cut_out = np.mean(falling == 0) < 0.1 and falling[:spot].sum() > 0.7 * falling.sum()
    if cut_out and not (bodies > spot).any():
        bodies = ends[plateau]
    large = bodies[bodies > 2 * spot]
    return 20 * float(median[large[0] if large.size else bodies[-1]]) if bodies.size else np.inf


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

    It is one connected part, over 8 times the tissue level, that fills under 2% of the body and
    holds over a third of its squared values. With no such part, the mask is empty.
    """
    hot = body & (scipy.ndimage.uniform_filter(image, 3) > 8 * root_weighted_level(image[body]))
    parts = scipy.ndimage.label(hot)[0]
    squares = np.bincount(parts[hot], np.square(image[hot], dtype=float), minlength=1)
    spot = hot & (parts == squares.argmax())
    rules = squares.max() > np.square(image[body], dtype=float).sum() / 3
    if rules and np.count_nonzero(spot) < 0.02 * np.count_nonzero(body):
        return scipy.ndimage.binary_dilation(spot, iterations=2)
    return np.zeros_like(body)
