"""Each frame's noise, measured as the part of it that the other frames do not predict."""

from dataclasses import dataclass
from typing import Self

import numpy as np
import torch
from torch import Tensor

from lowpet.frames.bands import smooth
from lowpet.frames.body_frames import BodyFrames

# Smoothed noise, relative to the mean, above which a frame shows no shape.
NEARLY_EMPTY = 2.0


@dataclass(frozen=True, eq=False)
class FrameNoise:
    """Its standard deviation in each frame's `fine` detail, and in the smoothed frame (`coarse`).

    `covariance` is that of the smoothed frames, each divided by its noise.
    """

    fine: np.ndarray
    coarse: np.ndarray
    covariance: np.ndarray

    @classmethod
    def of(cls, detail: Tensor, smoothed: Tensor) -> Self:
        """From the frames' `samples`."""
        roughness = torch.zeros_like(detail[0])
        for frame in detail:
            roughness += frame.square() / frame.square().mean().clamp_min(1e-20)
        # Or a hot bladder's noise would outweigh all tissue.
        weights = (smooth(roughness, 1, 1) / len(detail) + 0.3).rsqrt()
        products = _products(smoothed, weights)
        fine = _unpredicted(_products(detail, weights))
        # Once smoothed, what is not predicted may be something that only this frame shows.
        ratios = _unpredicted(products) / fine
        ratios = np.minimum(ratios, 1.3 * _beside(ratios).max(0))
        # The weights also hide the specks of a nearly empty frame, which are all its noise.
        unweighted = _unpredicted(_products(detail, torch.ones_like(weights)))
        fine = np.maximum(fine, unweighted / np.median(unweighted / fine) / 1.5)
        coarse = fine * ratios
        return cls(fine, coarse, products / coarse / coarse[:, None])

    @property
    def counts(self) -> np.ndarray:
        """Each frame's share of the counts. They are also the weights of the least noisy sum."""
        return self.coarse**-2 / np.sum(self.coarse**-2)

    @property
    def specks(self) -> list[int]:
        """The frames that are nearly empty, and far more so than a frame beside them."""
        limits = np.maximum(3 * _beside(self.coarse).min(0), NEARLY_EMPTY)
        return np.flatnonzero(self.coarse > limits).tolist()

    def is_clear(self, weights: np.ndarray) -> bool:
        """Whether a sum of frames, once smoothed, has less noise than its mean value."""
        return bool(np.linalg.norm(weights * self.coarse) < weights.sum())

    def smoothness(self, weights: np.ndarray) -> np.ndarray:
        """Of the noise in each sum of frames: its variance when smoothed, over its detail's."""
        return (weights**2 @ self.coarse**2) / (weights**2 @ self.fine**2)


def samples(frames: BodyFrames) -> tuple[Tensor, Tensor]:
    """Every other voxel of each frame's finest detail, and of the lightly smoothed frame."""
    both = torch.empty(2, len(frames), *frames[0][::2, ::2, ::2].shape)
    for index, frame in enumerate(frames):
        light = smooth(frame, 1)
        both[0, index] = (frame - light)[::2, ::2, ::2]
        both[1, index] = smooth(light, 1)[::2, ::2, ::2]
    return both[0], both[1]


def _beside(values: np.ndarray) -> np.ndarray:
    """[2, frame]: those of the frames before and after. An end frame has one neighbour twice."""
    padded = np.pad(values, 1, "reflect")
    return np.stack([padded[:-2], padded[2:]])


def _products(images: Tensor, weights: Tensor) -> np.ndarray:
    products = torch.zeros(len(images), len(images), dtype=torch.float64)
    for plane, weight in zip(images.unbind(1), weights, strict=True):
        rows = (plane * weight).flatten(1).double()
        products += rows @ rows.T
    return products.numpy() / weights.numel()


def _unpredicted(covariance: np.ndarray) -> np.ndarray:
    steadied = covariance + np.diag(1e-8 * covariance.diagonal() + 1e-20)
    return np.linalg.inv(steadied).diagonal() ** -0.5
