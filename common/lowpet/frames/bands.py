"""Images, as [image, x, y, z], split by the size of their detail."""

from collections.abc import Iterator

import torch
from torch import Tensor

from lowpet.networks.smoothing import smoothed
from lowpet.steps.resampling import wide_mean

# Each band is what one more smoothing takes away. Their sigmas reach 0.7, 1, 1.7 and 3.3 voxels.
STEPS = (1, 1, 2, 4)
# Each band's share of the variance that noise keeps when it is lightly smoothed.
SMOOTH_NOISE_BANDS = (0, 0.33, 0.38, 0.115)
# Unfiltered OSEM's noise is up to this smooth.
PLAIN_SMOOTHNESS = 0.2


def smooth(image: Tensor, *steps: int) -> Tensor:
    """One image, [x, y, z]."""
    for step in steps:
        image = smoothed(image[None, None], step)[0, 0]
    return image


def wide(image: Tensor, sigma: int) -> Tensor:
    return wide_mean(image[None, None], sigma)[0, 0]


def bands(image: Tensor) -> Iterator[Tensor]:
    for step in STEPS:
        finer, image = image, smooth(image, step)
        yield finer - image


def noise_variance(removed: Tensor, denoised: Tensor) -> Tensor:
    """That of each voxel's surroundings, raised where the voxel is hotter than they are."""
    level = denoised.abs()
    contrast = smooth(level, 1) / wide(level, 2).clamp_min(1e-9)
    variance = wide(removed.square(), 2) * (1 + contrast) / 2
    return variance + 1e-3 * variance.mean() + 1e-12


def noise_spectrum(noisy: Tensor, denoised: Tensor, variance: Tensor) -> Tensor:
    """The noise's variance in each band, as a share of `variance`.

    A denoiser's error is uncorrelated with its input. So what it removed, times the input, has the
    noise's variance as its mean, even in a band where little is removed.
    """
    weights = 1 / (variance + variance.mean())
    pairs = zip(bands(noisy - denoised), bands(noisy), strict=True)
    sums = torch.stack([(removed * band * weights).sum() for removed, band in pairs])
    return (sums / (variance * weights).sum()).clamp_min(1e-6)


def with_coarse_noise(spectra: Tensor, smoothness: Tensor) -> Tensor:
    """[image, band], raised to what the `smoothness` of each image's noise implies.

    A denoiser leaves coarse noise in, so `noise_spectrum` misses much of it where noise is smooth.
    """
    implied = (spectra[:, 0] * smoothness).minimum(10 * spectra[:, 1])
    # The smoother it is, the more of it passes for signal. In sharp noise this would blur a gate.
    implied *= (smoothness / PLAIN_SMOOTHNESS).square().clamp(1, 3)
    return spectra.maximum(implied[:, None] * torch.tensor(SMOOTH_NOISE_BANDS))
