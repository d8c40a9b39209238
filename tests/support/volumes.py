"""Volumes with everything filled in, for the tests of the image formats."""

import numpy as np
from scipy.spatial.transform import Rotation

from lowpet_data.volume import BQ_PER_ML, Frame, Injection, Volume

INJECTION = Injection(7.4e6, 6586.2, 3600.0, 0.025, "F-18", "FDG")
FRAMES = (Frame(0, 10), Frame(10, 50.5), Frame(70, 300))


def scan(shape=(5, 4, 3), frames=1, degrees=(0, 0, 0), signs=(-1, -1, 1), seed=0):
    affine = np.eye(4)
    turn = Rotation.from_euler("xyz", degrees, degrees=True).as_matrix()
    affine[:3, :3], affine[:3, 3] = turn * signs * (0.8, 1.1, 2.5), (12.5, -7, 30)
    data = np.random.default_rng(seed).uniform(-500, 9e4, (*shape, frames)).astype(np.float32)
    history = ("denoised; σ := 1 # twice",)  # noqa: RUF001
    data = data if frames > 1 else data[..., 0]
    return Volume(data, affine, BQ_PER_ML, FRAMES[:frames], INJECTION, history)
