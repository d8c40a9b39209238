"""Median-guided anisotropic diffusion."""

import numpy as np
from monai.config import KeysCollection

from lowpet.filters.base import VolumeFilter, VolumeFilterd, require_not_negative
from lowpet.filters.blocks import (
    BLOCK,
    cube_steps,
    flat_strides,
    interior,
    kernel,
    negative_exp,
    run_kernel,
)
from lowpet.filters.guide import guide_image
from lowpet_data.errors import InputError

STABLE_RATE = 3 / 44
# A guide value so unlike any other that nothing flows across the image's edge.
_WALL = 1e15


class AnisotropicDiffusion(VolumeFilter):
    """Lets activity flow between each voxel and its 26 neighbours, except across edges.

    An iteration adds `rate` x g x (neighbour - voxel) / distance^2 for each neighbour, where
    g = exp(-(gradient / kappa)^2). The gradient is that of the median-filtered input, and kappa is
    `strength` times the noise's standard deviation. With `poisson`, both are taken on the image's
    square root. Nothing leaves the image, so total activity is kept.
    """

    def __init__(
        self, strength: float = 1.5, iterations: int = 2, rate: float = 0.03, poisson: bool = True
    ) -> None:
        require_not_negative(strength=strength, iterations=iterations)
        if not 0 <= rate <= STABLE_RATE:
            raise InputError(f"rate must be from 0 to 3/44 for stable diffusion, not {rate}")
        self.strength = strength
        self.iterations = iterations
        self.rate = rate
        self.poisson = poisson

    def filter_volume(self, volume: np.ndarray) -> np.ndarray:
        guide = guide_image(volume, self.strength, poisson=self.poisson)
        if guide is None:
            return volume
        padded = np.pad(volume, 1)
        guide = np.pad(guide, 1, constant_values=_WALL).ravel()
        steps = np.delete(cube_steps(1), 13, axis=0)
        offsets = steps @ flat_strides(padded)
        closeness = 1 / np.square(steps).sum(axis=1, dtype=np.float32)
        for _ in range(self.iterations):
            padded = run_kernel(_diffuse, padded, 1, guide, offsets, closeness, self.rate)
        return interior(padded, 1)


class AnisotropicDiffusiond(VolumeFilterd):
    """Dictionary form of `AnisotropicDiffusion`."""

    def __init__(
        self,
        keys: KeysCollection,
        strength: float = 1.5,
        iterations: int = 2,
        rate: float = 0.03,
        poisson: bool = True,
        allow_missing_keys: bool = False,
    ) -> None:
        diffusion = AnisotropicDiffusion(strength, iterations, rate, poisson)
        super().__init__(keys, diffusion, allow_missing_keys)


@kernel
def _diffuse(
    image: np.ndarray,
    result: np.ndarray,
    start: int,
    stop: int,
    guide: np.ndarray,
    offsets: np.ndarray,
    closeness: np.ndarray,
    rate: float,
) -> None:
    for at in range(start, stop, BLOCK):
        count = min(BLOCK, stop - at)
        voxels, guides, flow = image[at:], guide[at:], result[at:]
        for k, offset in enumerate(offsets):
            others, other_guides, close = image[at + offset :], guide[at + offset :], closeness[k]
            for i in range(count):
                step = other_guides[i] - guides[i]
                flow[i] += close * negative_exp(step * step * close) * (others[i] - voxels[i])
        for i in range(count):
            flow[i] = voxels[i] + np.float32(rate) * flow[i]
