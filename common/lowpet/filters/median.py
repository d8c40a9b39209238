"""The 3 x 3 x 3 median."""

import numpy as np

from lowpet.filters.blocks import cube_steps, flat_strides, interior, kernel, run_kernel

_LANES = 256


def median_3x3x3(volume: np.ndarray) -> np.ndarray:
    """SciPy's `median_filter(volume, 3)`, for float32."""
    padded = np.pad(volume, 1, mode="symmetric")
    return interior(run_kernel(_median, padded, 1, cube_steps(1) @ flat_strides(padded)), 1)


@kernel
def _median(
    image: np.ndarray, result: np.ndarray, start: int, stop: int, offsets: np.ndarray
) -> None:
    # Forgetful selection: the least and greatest of 15 cannot be the median of 27. Drop both, take
    # in one more, and repeat. It has no branches, so it runs on many voxels at once.
    kept = np.zeros((15, _LANES), np.float32)
    for at in range(start, stop, _LANES):
        count = min(_LANES, stop - at)
        for row in range(14):
            _copy(image[at + offsets[row] :], kept[row], count)
        for least in range(13):
            _copy(image[at + offsets[14 + least] :], kept[14], count)
            low, high = kept[least], kept[14]
            for i in range(_LANES):
                low[i], high[i] = min(low[i], high[i]), max(low[i], high[i])
            for row in range(least + 1, 14):
                middle = kept[row]
                for i in range(_LANES):
                    a, b, c = low[i], middle[i], high[i]
                    low[i], middle[i], high[i] = min(a, b), min(max(a, b), c), max(b, c)
        _copy(kept[13], result[at:], count)


@kernel
def _copy(source: np.ndarray, target: np.ndarray, count: int) -> None:
    for i in range(count):
        target[i] = source[i]
