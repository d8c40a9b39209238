"""Where a method took away more than noise. It needs no reference."""

import numpy as np
import scipy
from numpy.typing import ArrayLike

_WINDOW_SIGMAS = 16
_SD_PER_MEAN_SIZE = np.sqrt(np.pi / 2)


def removed_in_sd(removed: np.ndarray, body: np.ndarray, sigma_voxels: ArrayLike) -> np.ndarray:
    """`removed`, blurred to a lesion's scale, over its own standard deviation there.

    Noise gives values within about 5 of zero, in hot and cold tissue alike. An erased spot gives
    more, and an invented one less. Outside `body` it is zero.
    """
    scores = np.zeros(removed.shape, np.float32)
    if not (typical := np.abs(removed[body]).mean()):
        return scores
    sigmas, removed = np.broadcast_to(sigma_voxels, 3), (removed / typical).astype(np.float32)
    blurred = scipy.ndimage.gaussian_filter(removed, sigmas, mode="constant")
    # The grain gives the noise's size voxel by voxel, as in a bladder or at the end of the field.
    grain = scipy.ndimage.gaussian_filter(np.square(removed - blurred), 1.3 * sigmas)
    blurred /= np.sqrt(grain + 0.05)
    # How much of such grain outlasts the blur changes slowly, so a wide window measures it.
    window = 2 * np.round(_WINDOW_SIGMAS / 2 * sigmas).astype(int) + 1
    share = scipy.ndimage.uniform_filter(np.float32(body), window)[body]
    spread = scipy.ndimage.uniform_filter(np.abs(blurred) * body, window)[body] / share
    scores[body] = blurred[body] / (_SD_PER_MEAN_SIZE * np.maximum(spread, spread.mean() / 2))
    return scores
