"""A few images that stand for all the frames."""

from dataclasses import dataclass
from typing import Self

import numpy as np
import scipy
import torch
from torch import Tensor

from lowpet.frames.bands import smooth, wide
from lowpet.frames.noise import NEARLY_EMPTY, FrameNoise

MAX_ANCHORS = 16
PEAK_DEVIATIONS = 6.5
# A component is signal if it has this much more energy than noise alone would give it.
SIGNIFICANT = 1.5
SPARE_COMPONENTS = 3
# Fine noise, relative to the mean, above which negative weights would give negative specks.
SPECKLED = 1.0


@dataclass(frozen=True, eq=False)
class Anchors:
    """An anchor is one frame as the scan's leading temporal components give it.

    So it looks like that frame at a higher dose, which is what a network has learnt to denoise.
    `from_frames` is [anchor, frame], and `to_frames` is [frame, anchor]. `correlation` is that of
    the anchors' noise.
    """

    from_frames: np.ndarray
    to_frames: np.ndarray
    correlation: np.ndarray

    @classmethod
    def of(cls, noise: FrameNoise, smoothed: Tensor, usual: int) -> Self:
        """`usual` anchors, or more if more components stand out of the noise.

        Those that noise would choose are slow curves instead, which are finest early on. They
        catch what is too small to stand out in the whole image, such as a bolus in thin vessels.
        A frame with a spot that they miss becomes a component, so that no other frame gets it.
        """
        count, units = len(smoothed), noise.coarse * np.median(noise.fine / noise.coarse)
        rank = int((np.linalg.eigvalsh(noise.covariance) > SIGNIFICANT).sum())
        kept = max(usual, min(rank + SPARE_COMPONENTS, MAX_ANCHORS))
        if count <= kept + 1:
            return cls(np.diag(1 / units), np.diag(units), np.eye(count))
        clear = np.minimum(NEARLY_EMPTY / noise.coarse, 1)
        slow = _slow_curves(count) * clear * clear[:, None]
        curves = np.linalg.eigh(noise.covariance + slow)[1][:, -kept:]
        while curves.shape[1] < min(count, MAX_ANCHORS):
            peaks = _peaks(smoothed, curves, units) * (clear > 0.5)
            if peaks.max() < PEAK_DEVIATIONS:
                break
            curves = np.linalg.qr(np.c_[curves, np.arange(count) == peaks.argmax()])[0]
        chosen = np.sort(scipy.linalg.qr(curves.T, pivoting=True)[2][: curves.shape[1]])
        mixes = curves[chosen] @ curves.T
        speckled = np.linalg.norm(mixes * noise.fine / units, axis=1) > mixes @ (SPECKLED / units)
        mixes[speckled[:, None] & (mixes < 0.25 * mixes.max(1, keepdims=True))] = 0
        mixes /= np.linalg.norm(mixes, axis=1, keepdims=True)
        to_frames = _kriging_weights(mixes, noise.covariance, slow)
        return cls(mixes / units, units[:, None] * to_frames, mixes @ mixes.T)

    @property
    def shares(self) -> np.ndarray:
        """[anchor, frame]: how much of a frame reaches its result by way of an anchor."""
        return self.from_frames * self.to_frames.T

    @property
    def own_frames(self) -> dict[int, int]:
        """The frame of each anchor that is little else than that one frame."""
        return {int(anchor): int(frame) for anchor, frame in np.argwhere(self.shares > 0.97)}


def _kriging_weights(mixes: np.ndarray, covariance: np.ndarray, slow: np.ndarray) -> np.ndarray:
    """[frame, anchor]: the best guess at each frame from the anchors, once those are noise-free."""
    energies, curves = np.linalg.eigh(covariance)
    signal = (curves * (energies - 1) * (energies > 1.25)) @ curves.T
    signal += slow + 0.02 * np.eye(len(slow))
    return signal @ mixes.T @ np.linalg.inv(mixes @ signal @ mixes.T)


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


def _slow_curves(count: int) -> np.ndarray:
    """A covariance between frames, with eigenvalues up to 1."""
    place = np.log(np.arange(count) / count + 1 / 8)
    kernel = np.exp(-0.5 * (np.subtract.outer(place, place) / 0.22) ** 2)
    sums = np.sqrt(kernel.sum(axis=1))
    return kernel / sums / sums[:, None]
