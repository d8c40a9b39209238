"""The steps from a scan's frames, by way of a few denoised anchors, back to every frame."""

from collections.abc import Callable, Generator
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import torch
from torch import Tensor

from lowpet.frames import checks, fusion
from lowpet.frames.anchors import MAX_ANCHORS, Anchors
from lowpet.frames.bands import noise_spectrum, noise_variance, wide
from lowpet.frames.body_frames import BodyFrames
from lowpet.steps import removed
from lowpet_data.boxes import Box
from lowpet_data.errors import InputError

# Takes [image, x, y, z], and returns a list of that denoised and, if it is wanted, the error's
# standard deviation. What it yields on the way is passed on, so an engine can do the work.
Denoise = Callable[[Tensor], Generator[Any, None, list[Tensor]]]
# Takes a frame's number, its image and any standard deviation as [channel, x, y, z], and their box.
Put = Callable[[int, np.ndarray, Box], None]

LEAST_SUPPORT = 0.15
# The first anchors, with up to this share of the counts, show the vessels that the sum hides.
EARLY_SHARE = 0.1
# With fewer, the frames' covariance says more of chance than of the scan.
LEAST_VOXELS_PER_FRAME = 100


@dataclass(frozen=True)
class JointFrames:
    """Denoises all the frames of a scan together. It needs neither their times nor a kinetic model.

    The method for single images runs on `anchors` mixtures of the frames, or on more if the scan
    holds more that stands out of the noise, and on one or two of their sums. Each frame is mixed
    back from those and checked against its own voxels. One that does not fit is denoised alone.
    """

    anchors: int = 7

    def __post_init__(self) -> None:
        if not (isinstance(self.anchors, int) and 1 <= self.anchors <= MAX_ANCHORS):
            raise InputError(f"anchors must be from 1 to {MAX_ANCHORS}, not {self.anchors}")

    def __call__(self, scan: np.ndarray, denoise: Denoise, put: Put) -> Generator[Any, None, None]:
        """`put` each frame of [x, y, z, frame] that gains from the others, and leave the rest."""
        frames = BodyFrames(scan)
        if len(frames) < 2 or frames[0].numel() < LEAST_VOXELS_PER_FRAME * len(frames):
            return
        anchors = Anchors.of(frames, self.anchors)
        denoised = yield from _denoised_together(anchors, frames, denoise)
        to_frames = torch.from_numpy(anchors.to_frames).float()
        fitting = [n for n, weights in enumerate(to_frames) if denoised.fit(frames[n], weights)]
        if 2 * len(fitting) < len(frames):  # the anchors then mix unrelated images
            return
        for index in fitting:
            if (result := denoised.frame(index, frames[index], to_frames[index])) is not None:
                put(frames.numbers[index], (result * frames.scales[index]).numpy(), frames.box)


@dataclass(frozen=True, eq=False)
class _DenoisedAnchors:
    """Their images, their errors' variances if wanted, and their noise's share in each band.

    `alone` is for frames that are an anchor and have little support from the others. It has that
    support, and the anchor's channels as they were denoised alone.
    """

    images: Tensor
    variances: Tensor | None
    spectra: Tensor
    alone: dict[int, tuple[float, Tensor]]

    def fit(self, noisy: Tensor, weights: Tensor) -> bool:
        estimate = torch.tensordot(weights, self.images, 1)
        return checks.fits(estimate, noisy, weights.square() @ self.spectra)

    def frame(self, index: int, noisy: Tensor, weights: Tensor) -> Tensor | None:
        """A frame's channels, or None if it is better denoised alone."""
        support, alone = self.alone.get(index, (1, None))
        if support < LEAST_SUPPORT:
            return None
        estimate = checks.with_contrast_refitted(torch.tensordot(weights, self.images, 1), noisy)
        spots = checks.own_spots(estimate, noisy)
        channels = [estimate + spots]
        if self.variances is not None:
            left = noisy - estimate
            missed = wide(left, 3).square() + 1e-3 * left.square().mean() + (spots / 3).square()
            channels.append((torch.tensordot(weights.square(), self.variances, 1) + missed).sqrt())
        result = removed.with_activity_kept(torch.stack(channels)[None], noisy[None, None])[0]
        return result if alone is None else torch.lerp(alone * weights.max(), result, support)


def _denoised_together(
    anchors: Anchors, frames: BodyFrames, denoise: Denoise
) -> Generator[Any, None, _DenoisedAnchors]:
    noisy = torch.zeros(len(anchors.from_frames), *frames[0].shape)
    for frame, weights in zip(frames, torch.from_numpy(anchors.from_frames.T), strict=True):
        noisy.addcmul_(weights.float()[:, None, None, None], frame)
    images, *deviations = yield from denoise(noisy)
    deviation, spectra = _noise(noisy, images)
    correlation, levels = torch.from_numpy(anchors.correlation).float(), noisy.mean((1, 2, 3))
    noise = deviation.square().mean((1, 2, 3)).sqrt()
    likeness = checks.likeness(images)
    supports = checks.support(likeness, (levels / noise).square() + 1e-12).tolist()
    # An anchor that is mostly noise resembles nothing, and still gains from the others.
    alone = {
        frame: (supports[anchor], torch.stack([each[anchor] for each in (images, *deviations)]))
        for anchor, frame in anchors.own_frames.items()
        if supports[anchor] < 1 and (noisy[anchor] - images[anchor]).norm() < images[anchor].norm()
    }
    pool_weights = partial(_pool_weights, levels, noise, correlation)
    counts = (pool_weights(np.arange(len(levels))) * levels).cumsum(0)
    early = np.flatnonzero(counts < EARLY_SHARE * counts[-1])

    def match_pool(members: np.ndarray) -> Generator[Any, None, None]:
        weights = pool_weights(members)
        if weights.count_nonzero() > 1:
            pool, *_ = yield from denoise(torch.tensordot(weights, noisy, 1)[None])
            fusion.match_pool(images, weights, pool[0])

    before = images.clone() if deviations else None
    yield from match_pool(early)
    fusion.share_detail(images, deviation, correlation, spectra.quantile(0.5, dim=0))
    for family in checks.families(likeness):
        yield from match_pool(family)
    variances = None if before is None else _variances_left(deviations[0], before, images)
    for image, measured in zip(images, noisy, strict=True):
        image.copy_(checks.with_contrast_refitted(image, measured))
    return _DenoisedAnchors(images, variances, spectra, alone)


def _pool_weights(
    levels: Tensor, noise: Tensor, correlation: Tensor, members: np.ndarray
) -> Tensor:
    """Those of the members' least noisy sum."""
    weights, clarity = torch.zeros_like(levels), levels / noise
    weights[members] = torch.linalg.solve(correlation[members][:, members], clarity[members])
    weights = weights.clamp_min(0) / noise
    return weights / weights.sum().clamp_min(1e-30)


def _variances_left(deviations: Tensor, alone: Tensor, together: Tensor) -> Tensor:
    """What a better estimate changes was error in the first, so its variance comes off."""
    variances = deviations.square_()
    for variance, before, after in zip(variances, alone, together, strict=True):
        gained = wide((after - before).square(), 2) / wide(variance, 2).clamp_min(1e-20)
        variance *= (1 - gained).clamp_min(0.4)
    return variances


def _noise(noisy: Tensor, denoised: Tensor) -> tuple[Tensor, Tensor]:
    deviations, spectra = [], []
    for before, after in zip(noisy, denoised, strict=True):
        variance = noise_variance(before - after, after)
        deviations.append(fusion.block_means(variance).sqrt())
        spectra.append(noise_spectrum(before, after, variance))
    return torch.stack(deviations), torch.stack(spectra)
