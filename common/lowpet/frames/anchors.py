"""A few images that stand for all the frames."""

from dataclasses import dataclass
from typing import Self

import numpy as np
import scipy
import torch
from torch import Tensor

from lowpet.frames.bands import smooth, wide
from lowpet.frames.body_frames import BodyFrames

MAX_ANCHORS = 16
PEAK_DEVIATIONS = 6.5
# A component is signal if it has this much more energy than noise alone would give it.
SIGNIFICANT = 1.5
SPARE_COMPONENTS = 3


@dataclass(frozen=True, eq=False)
class Anchors:
    """An anchor is one frame as the scan's leading temporal components give it.

    So it looks like that frame at a higher dose, which is what a network has learnt to denoise.
    `from_frames` is [anchor, frame], and gives anchors whose noise is near 1. `to_frames` is
    [frame, anchor]. `correlation` is that of the anchors' noise.
    """

    from_frames: np.ndarray
    to_frames: np.ndarray
    correlation: np.ndarray

    @classmethod
    def of(cls, frames: BodyFrames, usual: int) -> Self:
        """`usual` anchors, or more if more components stand out of the noise.

        Those that noise would choose are slow curves instead, which are finest early on. They
        catch what is too small to stand out in the whole image, such as a bolus in thin vessels.
        A frame with a spot that they miss becomes a component, so that no other frame gets it.
        """
        count = len(frames)
        detail, smoothed = _half_size(frames)
        covariance, noise = _whitened_covariance(detail, smoothed)
        rank = int((np.linalg.eigvalsh(covariance) > SIGNIFICANT).sum())
        kept = max(usual, min(rank + SPARE_COMPONENTS, MAX_ANCHORS))
        if count <= kept + 1:
            return cls(np.diag(1 / noise), np.diag(noise), np.eye(count))
        curves = np.linalg.eigh(covariance + _slow_curves(count))[1][:, -kept:]
        while curves.shape[1] < min(count, MAX_ANCHORS):
            peaks = _peaks(smoothed, curves, noise)
            if peaks.max() < PEAK_DEVIATIONS:
                break
            curves = np.linalg.qr(np.c_[curves, np.arange(count) == peaks.argmax()])[0]
        chosen = curves[np.sort(scipy.linalg.qr(curves.T, pivoting=True)[2][: curves.shape[1]])]
        chosen /= np.linalg.norm(chosen, axis=1, keepdims=True)
        to_frames = noise[:, None] * curves @ np.linalg.inv(chosen)
        return cls(chosen @ curves.T / noise, to_frames, chosen @ chosen.T)

    @property
    def own_frames(self) -> dict[int, int]:
        """The frame of each anchor that is little else than that one frame."""
        shares = self.from_frames * self.to_frames.T
        return {int(anchor): int(frame) for anchor, frame in np.argwhere(shares > 0.97)}


def _half_size(frames: BodyFrames) -> tuple[Tensor, Tensor]:
    """Every other voxel of each frame's finest detail, and of the lightly smoothed frame."""
    samples = torch.empty(2, len(frames), *frames[0][::2, ::2, ::2].shape)
    for index, frame in enumerate(frames):
        light = smooth(frame, 1)
        samples[0, index] = (frame - light)[::2, ::2, ::2]
        samples[1, index] = smooth(light, 1)[::2, ::2, ::2]
    return samples[0], samples[1]


def _whitened_covariance(detail: Tensor, smoothed: Tensor) -> tuple[np.ndarray, np.ndarray]:
    """Of the smoothed frames, each divided by its noise, and that noise.

    A frame's noise is the part that the others do not predict. Once smoothed, that may be
    something that only this frame shows, so it is held to the usual ratio to the finest detail.
    """
    roughness = torch.zeros_like(detail[0])
    for frame in detail:
        roughness += frame.square() / frame.square().mean().clamp_min(1e-20)
    # Or a hot bladder's noise would outweigh all tissue.
    weights = (smooth(roughness, 1, 1) / len(detail) + 0.3).rsqrt()
    fine, coarse = (_products(each, weights) for each in (detail, smoothed))
    fine_noise, ratios = _unpredicted(fine), _unpredicted(coarse) / _unpredicted(fine)
    usual = np.median(ratios)
    noise = fine_noise * np.minimum(ratios, 1.3 * usual)
    return coarse / noise / noise[:, None], noise / usual


def _peaks(smoothed: Tensor, curves: np.ndarray, noise: np.ndarray) -> np.ndarray:
    """For each frame, how many standard deviations its worst place is from its projection."""
    components = torch.tensordot(torch.from_numpy(curves.T / noise).float(), smoothed, 1)
    rows, peaks = torch.from_numpy(noise[:, None] * curves).float(), []
    for frame, row in zip(smoothed, rows, strict=True):
        projected, floor = torch.tensordot(row, components, 1), 0.5 * frame.abs().mean()
        # Roots make the noise of few counts nearly Gaussian, and alike in hot and cold places.
        roots = (frame.abs() + floor).sqrt() - (projected.abs() + floor).sqrt()
        apart = (roots + 2 * smooth(roots, 1)).abs()
        for others in ((0, 1), (0, 2), (1, 2)):  # the scanner's end slices are noisier
            planes = apart.mean(others, keepdim=True)
            apart /= (planes / planes.median().clamp_min(1e-20)).clamp_min(1)
        usual = (apart * projected.abs()).sum() / projected.abs().sum().clamp_min(1e-20)
        spread = 1.25 * wide(apart, 4).clamp_min(usual) + 0.03 * floor.sqrt()
        peaks.append(float((apart / spread.clamp_min(1e-20)).max()))
    return np.array(peaks)


def _products(images: Tensor, weights: Tensor) -> np.ndarray:
    products = torch.zeros(len(images), len(images), dtype=torch.float64)
    for plane, weight in zip(images.unbind(1), weights, strict=True):
        rows = (plane * weight).flatten(1).double()
        products += rows @ rows.T
    return products.numpy() / weights.numel()


def _unpredicted(covariance: np.ndarray) -> np.ndarray:
    steadied = covariance + np.diag(1e-8 * covariance.diagonal() + 1e-20)
    return np.linalg.inv(steadied).diagonal() ** -0.5


def _slow_curves(count: int) -> np.ndarray:
    """A covariance between frames, with eigenvalues up to 1."""
    place = np.log(np.arange(count) / count + 1 / 8)
    kernel = np.exp(-0.5 * (np.subtract.outer(place, place) / 0.22) ** 2)
    sums = np.sqrt(kernel.sum(axis=1))
    return kernel / sums / sums[:, None]
