"""Giving faint hot spots back the height that a least-squares denoiser takes from them."""

from torch import Tensor

from lowpet.networks.smoothing import local_mean, smoothed

REFIT_REACH = 10
# As shares of the local noise variance: spots with less energy than the first are the denoiser's
# own ripple, and those with more than the second are so clear that it has not shrunk them.
_RIPPLE, _CLEAR = 0.002, 2.0


def refit_hot_spots(denoised: Tensor, noisy: Tensor) -> Tensor:
    """Keep each hot spot's denoised shape, and take its height from the noisy data.

    A denoiser unsure of a lesion returns part of it. With d the denoised image's rise above its
    surroundings and r what was removed, the local regression <d r> / <d d> is the share of d that
    is missing. Where the denoiser saw nothing d is zero, so no spot is added.
    """
    removed = noisy - denoised
    rise = (denoised - smoothed(local_mean(denoised), 4)).clamp_min(0)
    variance, energy = local_mean(removed.square()) + 1e-12, local_mean(rise.square())
    missing = local_mean(rise * removed) / (energy + _RIPPLE * variance)
    return denoised + rise * missing * variance / (variance + energy / _CLEAR)
