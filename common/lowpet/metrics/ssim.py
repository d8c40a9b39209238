"""Structural similarity (Wang et al. 2004), averaged over a mask."""

import numba
import numpy as np

WINDOW = 7
REACH = WINDOW // 2


def mean_ssim(image: np.ndarray, reference: np.ndarray, mask: np.ndarray, peak: float) -> float:
    """The mean over `mask` of scikit-image's SSIM map with `data_range=peak`.

    That is a uniform 7 x 7 x 7 window, sample covariances and mirrored edges.
    """
    first, second = (
        np.pad(np.ascontiguousarray(volume, np.float32), REACH, mode="symmetric")
        for volume in (image, reference)
    )
    total = _sum_of_map(first, second, np.ascontiguousarray(mask), 1 / peak)
    return total / np.count_nonzero(mask)


@numba.njit(cache=True, nogil=True, fastmath=True, error_model="numpy")
def _sum_of_map(first: np.ndarray, second: np.ndarray, mask: np.ndarray, scale: float) -> float:
    """Running sums of a, b, a^2 + b^2 and ab along x, then y, so that only a plane is kept."""
    size_x, size_y, size_z = first.shape
    plane = np.zeros((size_y, 4, size_z))
    line = np.zeros((4, size_z))
    total = 0.0
    for x in range(size_x):
        line[:] = 0
        for y in range(size_y):
            _add_moments(plane[y], first[x, y], second[x, y], scale, 1.0)
            if x >= WINDOW:
                _add_moments(plane[y], first[x - WINDOW, y], second[x - WINDOW, y], scale, -1.0)
            _add(line, plane[y], 1.0)
            if y >= WINDOW:
                _add(line, plane[y - WINDOW], -1.0)
            if x >= 2 * REACH and y >= 2 * REACH:
                total += _sum_of_line(line, mask[x - 2 * REACH, y - 2 * REACH])
    return total


@numba.njit(inline="always")
def _add_moments(
    sums: np.ndarray, first: np.ndarray, second: np.ndarray, scale: float, sign: float
) -> None:
    for z in range(first.size):
        a, b = first[z] * scale, second[z] * scale
        sums[0, z] += sign * a
        sums[1, z] += sign * b
        sums[2, z] += sign * (a * a + b * b)
        sums[3, z] += sign * a * b


@numba.njit(inline="always")
def _add(sums: np.ndarray, terms: np.ndarray, sign: float) -> None:
    for moment in range(4):
        for z in range(sums.shape[1]):
            sums[moment, z] += sign * terms[moment, z]


@numba.njit(inline="always")
def _sum_of_line(line: np.ndarray, mask: np.ndarray) -> float:
    count = WINDOW**3
    unbiased, c1, c2 = count / (count - 1), 0.01**2, 0.03**2
    total = 0.0
    for z in range(mask.size):
        a = b = squares = product = 0.0
        for step in range(WINDOW):
            at = np.uint64(z + step)
            a += line[0, at]
            b += line[1, at]
            squares += line[2, at]
            product += line[3, at]
        a, b = a / count, b / count
        variances = unbiased * (squares / count - a * a - b * b)
        covariance = unbiased * (product / count - a * b)
        similar = (2 * a * b + c1) * (2 * covariance + c2)
        total += mask[z] * similar / ((a * a + b * b + c1) * (variances + c2))
    return total
