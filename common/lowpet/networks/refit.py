"""Giving faint hot spots back the height that a least-squares denoiser takes from them."""

from torch import Tensor

from lowpet.networks.smoothing import local_mean, smoothed

REFIT_REACH = 10


def refit_hot_spots(
    denoised: Tensor, noisy: Tensor, ripple: float = 0.002, clear: float = 2.0
) -> Tensor:
    """Keep each hot spot's denoised shape, and take its height from the noisy data.

    A denoiser unsure of a lesion returns part of it. With d the denoised image's rise above its
    surroundings and r what was removed, the local regression <d r> / <d d> is the share of d that
    is missing. Where the denoiser saw nothing d is zero, so no spot is added.

    The refit fades out where <d d> is under `ripple` times the noise variance, which is the
    denoiser's own unevenness, or over `clear` times it, where a spot is too plain to be shrunk.
    """
    removed = noisy - denoised
    rise = (denoised - smoothed(local_mean(denoised), 4)).clamp_min(0)
    variance, energy = local_mean(removed.square()) + 1e-12, local_mean(rise.square())
    missing = local_mean(rise * removed) / (energy + ripple * variance)
    return denoised + rise * missing * variance / (variance + energy / clear)
