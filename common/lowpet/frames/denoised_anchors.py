"""The anchors and pools once they are denoised, and each frame as it is mixed back from them."""

from collections.abc import Callable, Generator
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import torch
from torch import Tensor

from lowpet.frames import checks, contrast, fusion
from lowpet.frames.anchors import Anchors
from lowpet.frames.bands import noise_spectrum, noise_variance, wide, with_coarse_noise
from lowpet.frames.body_frames import BodyFrames
from lowpet.frames.noise import FrameNoise
from lowpet.frames.pools import Pools, pool_weights
from lowpet.steps import removed

# Takes [image, x, y, z], and returns a list of that denoised and, if it is wanted, the error's
# standard deviation. What it yields on the way is passed on, so an engine can do the work.
Denoise = Callable[[Tensor], Generator[Any, None, list[Tensor]]]

LEAST_SUPPORT = 0.15


@dataclass(frozen=True, eq=False)
class DenoisedAnchors:
    """Their images, their errors' variances if wanted, and their noise's share in each band.

    `alone` is for frames that are an anchor and have little support from the others. It has that
    support, and the anchor's channels as they were denoised alone.
    """

    images: Tensor
    variances: Tensor | None
    spectra: Tensor
    to_frames: Tensor
    alone: dict[int, tuple[float, Tensor]]
    pools: Pools

    @classmethod
    def of(
        cls, anchors: Anchors, noise: FrameNoise, frames: BodyFrames, denoise: Denoise
    ) -> Generator[Any, None, Self]:
        from_frames, to_frames, correlation, smoothness = (
            torch.from_numpy(each).float()
            for each in (
                anchors.from_frames,
                anchors.to_frames,
                anchors.correlation,
                noise.smoothness(anchors.from_frames),
            )
        )
        noisy = frames.sums(from_frames)
        images, *deviations = yield from denoise(noisy)
        deviation, spectra = _noise(noisy, images)
        likeness = checks.likeness(images)
        counts = noisy.mean((1, 2, 3)).square() / deviation.square().mean((1, 2, 3))
        supports = checks.support(likeness, counts + 1e-12).tolist()
        # An anchor that is mostly noise resembles nothing, and still gains from the others.
        alone = {
            frame: (supports[n], torch.stack([each[n] for each in (images, *deviations)]))
            for n, frame in anchors.own_frames.items()
            if supports[n] < 1 and (noisy[n] - images[n]).norm() < images[n].norm()
        }
        before = images.clone() if deviations else None
        fusion.share_detail(images, deviation, correlation, with_coarse_noise(spectra, smoothness))
        variances = None if before is None else _variances_left(deviations[0], before, images)
        for image, measured, mix in zip(images, noisy, anchors.from_frames, strict=True):
            if noise.is_clear(mix):  # or specks would pass for vessels
                image.copy_(contrast.heightened(image, measured))
        del noisy

        nearest = anchors.shares.argmax(0)
        families = (np.isin(nearest, family) for family in checks.families(likeness))
        weights = pool_weights(noise.counts, families)
        sums = frames.sums(weights)
        pooled = (yield from denoise(sums))[0] if len(sums) else sums
        pools = Pools.of(weights, sums, pooled, torch.tensordot(weights @ to_frames, images, 1))
        return cls(images, variances, spectra, to_frames, alone, pools)

    def fit(self, index: int, noisy: Tensor) -> bool:
        weights = self.to_frames[index]
        estimate = torch.tensordot(weights, self.images, 1)
        return checks.fits(estimate, noisy, weights.square() @ self.spectra)

    def frame(self, index: int, noisy: Tensor) -> Tensor | None:
        """A frame's channels, or None if it is better denoised alone."""
        support, alone = self.alone.get(index, (1, None))
        if support < LEAST_SUPPORT:
            return None
        weights = self.to_frames[index]
        mixed = torch.tensordot(weights, self.images, 1)
        estimate = self.pools.matched(index, mixed)
        estimate = contrast.refitted(estimate, noisy, self.pools.shapes(index, estimate, noisy))
        spots = checks.own_spots(estimate, noisy)
        channels = [estimate + spots]
        if self.variances is not None:
            left = noisy - estimate
            missed = wide(left, 3).square() + 1e-3 * left.square().mean() + (spots / 3).square()
            variance = torch.tensordot(weights.square(), self.variances, 1)
            # The more frames share an anchor, the more their error is that of the pools. The share
            # that stays the anchors' is fitted to simulated scans.
            pooled = 0.4 * variance + wide((estimate - mixed).square(), 2)
            variance = torch.lerp(pooled, variance, len(self.images) / len(self.to_frames))
            channels.append((variance + missed).sqrt())
        result = removed.with_activity_kept(torch.stack(channels)[None], noisy[None, None])[0]
        return result if alone is None else torch.lerp(alone * weights.max(), result, support)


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
