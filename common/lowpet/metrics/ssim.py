"""Structural similarity (Wang et al. 2004), averaged over a mask.

Plain NumPy, since loading Numba takes longer than scoring a scan does.
"""

import numpy as np

WINDOW = 7
REACH = WINDOW // 2
_C1, _C2 = 0.01**2, 0.03**2
_BLOCK_SIDE = 32  # a block's arrays stay in the processor's cache, and empty blocks are skipped


def mean_ssim(image: np.ndarray, reference: np.ndarray, mask: np.ndarray, peak: float) -> float:
    """The mean over `mask` of scikit-image's SSIM map with `data_range=peak`.

    That is a uniform 7 x 7 x 7 window, sample covariances and mirrored edges.
    """
    padded = [np.pad(volume, REACH, mode="symmetric") for volume in (image, reference)]
    total, side = 0.0, _BLOCK_SIDE
    for x in range(0, mask.shape[0], side):
        for y in range(0, mask.shape[1], side):
            if (inside := mask[x : x + side, y : y + side]).any():
                block = np.s_[x : x + side + 2 * REACH, y : y + side + 2 * REACH]
                a, b = (np.multiply(volume[block], 1 / peak, dtype=np.float32) for volume in padded)
                total += _similarity(a, b, inside).sum(dtype=np.float64)
    return float(total / np.count_nonzero(mask))


def _similarity(a: np.ndarray, b: np.ndarray, inside: np.ndarray) -> np.ndarray:
    """In terms of the difference a - b, whose small moments float32 keeps well."""
    difference = a - b
    mean_b, gap, product, square = (
        _window_means(each)[inside] for each in (b, difference, a * b, difference * difference)
    )
    means_product, gap_squared = (mean_b + gap) * mean_b, gap * gap
    unbiased = WINDOW**3 / (WINDOW**3 - 1)
    luminance = 2 * means_product + _C1
    structure = 2 * unbiased * (product - means_product) + _C2
    return (
        luminance
        * structure
        / ((luminance + gap_squared) * (structure + unbiased * (square - gap_squared)))
    )


def _window_means(values: np.ndarray) -> np.ndarray:
    """Over each whole window. On the flat array a neighbour is a fixed step away."""
    values = np.ascontiguousarray(values)
    flat = values.ravel()
    for step in (values[0].size, values.shape[2], 1):
        two = flat[:-step] + flat[step:]
        count = flat.size - 6 * step
        flat = two[:count] + two[2 * step :][:count] + two[4 * step :][:count] + flat[6 * step :]
    shape = [side - 2 * REACH for side in values.shape]
    return np.lib.stride_tricks.as_strided(flat / WINDOW**3, shape, values.strides)
