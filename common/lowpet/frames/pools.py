"""Sums of many frames. Denoised as one image, a sum shows shapes that no single frame does."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Self

import numpy as np
import torch
from torch import Tensor

from lowpet.frames.bands import smooth, wide

# The first frames, with this share of the counts, show the vessels that later uptake hides.
EARLY_SHARE = 0.04
# A frame with more weight in a pool would find its own noise among the pool's shapes.
MOST_OWN_WEIGHT = 0.2


def pool_weights(counts: np.ndarray, groups: Iterable[np.ndarray]) -> Tensor:
    """[pool, frame], for the first frames and for each of the `groups`, which mark their frames."""
    early = counts.cumsum() - counts / 2 < EARLY_SHARE
    rows = [each * counts / (each @ counts) for each in (early, *groups) if each.any()]
    # A sum that is nearly one frame would only undo what that frame has gained from the others.
    rows = [row for row in rows if row.max() < 0.8]
    return torch.from_numpy(np.reshape(rows, (-1, len(counts)))).float()


@dataclass(frozen=True, eq=False)
class Pools:
    """`missing` is what each pool's frames lack of it, and `details` is its detail at two sizes.

    Both are relative to the activity around, so that they hold for a frame of any level. `noise`
    is what denoising removed.
    """

    weights: Tensor
    missing: list[Tensor]
    details: list[list[Tensor]]
    noise: Tensor

    @classmethod
    def of(cls, weights: Tensor, noisy: Tensor, images: Tensor, estimates: Tensor) -> Self:
        """From the sums before and after denoising, and the same sums of the frames' estimates."""
        lacks: list[Tensor] = []
        missing, details = [], []
        for row, image, estimate in zip(weights, images, estimates, strict=True):
            for earlier, lack in zip(weights, lacks, strict=False):
                estimate = estimate + row[earlier > 0].sum() * lack
            lacks.append(image - estimate)
            missing.append(lacks[-1] / _activity(estimate))
            details.append(_details(image))
        return cls(weights, missing, details, noisy - images)

    def matched(self, index: int, estimate: Tensor) -> Tensor:
        """A frame's estimate with its part of what its pools lack."""
        for weight, missing in zip(self.weights[:, index], self.missing, strict=True):
            if weight > 0:
                estimate = estimate + missing * _activity(estimate)
        return estimate

    def shapes(self, index: int, estimate: Tensor, frame: Tensor) -> list[Tensor]:
        """The details that owe little to the frame's noise, at the level of its estimate."""
        left, level = frame - estimate, wide(estimate.abs(), 3)
        # Frames that overlap in time share more noise than their weights say.
        own = torch.tensordot(self.noise, left, 3) / (left.square().sum() + 1e-20)
        pools = zip(own.maximum(self.weights[:, index]), self.details, strict=True)
        return [level * each for weight, both in pools if weight < MOST_OWN_WEIGHT for each in both]


def _details(image: Tensor) -> list[Tensor]:
    level, light = wide(image.abs(), 3), smooth(image, 1, 1)
    level += 0.02 * level.mean() + 1e-12
    return [(image - light) / level, (light - smooth(light, 2, 4)) / level]


def _activity(image: Tensor) -> Tensor:
    size = image.abs()
    return smooth(size, 1) + 1e-3 * size.mean() + 1e-12
