"""More kinds of noise than a cohort holds, for patches whose target is noise-free."""

import math

import torch
from torch import Tensor

from lowpet.training.patches import Batch
from lowpet.training.random_fields import (
    filtered,
    gaussian_spectrum,
    log_uniform,
    squared_frequencies,
    uniform,
    unit_variance,
)


class NoiseVariety:
    """Gives each of these shares of the patches another kind of noise.

    - `cleaner_share`: its own, weakened, which teaches a network to leave clean images alone.
    - `reshaped_share`: its own, made whiter or smoother, as time of flight and filters make it.
    - `plain_share`: Gaussian, from white to smooth, with a variance from constant to proportional
      to the activity, and 2% to 80% of the tissue level.
    - `ramp_share`: that of filtered back-projection, which is as strong in air as in the body.
    - `sparse_share`: a few Poisson counts, down to one in 50 voxels.
    """

    def __init__(
        self,
        cleaner_share: float = 0.1,
        plain_share: float = 0.1,
        reshaped_share: float = 0.0,
        ramp_share: float = 0.0,
        sparse_share: float = 0.0,
    ) -> None:
        self.shares = {
            _cleaner: cleaner_share,
            _plain: plain_share,
            _reshaped: reshaped_share,
            _ramp: ramp_share,
            _sparse: sparse_share,
        }

    def __call__(self, batch: Batch) -> Batch:
        image, truth = batch["image"], batch["label"]
        draw = uniform(image, 0, 1).masked_fill(batch["target_noise"] > 0, math.inf)
        result, start = image, 0.0
        for kind, share in self.shares.items():
            chosen = (draw >= start) & (draw < start + share)
            if chosen.any():
                result = torch.where(chosen, kind(image, truth), result)
            start += share
        return {**batch, "image": result}


def _cleaner(image: Tensor, truth: Tensor) -> Tensor:
    return torch.lerp(truth, image, uniform(image, 0, 1).square())


def _reshaped(image: Tensor, truth: Tensor) -> Tensor:
    blur = gaussian_spectrum(image, log_uniform(image, 0.6, 3.2))
    return truth + filtered(image - truth, 1 + uniform(image, -0.9, 1.3) * blur)


def _plain(image: Tensor, truth: Tensor) -> Tensor:
    blur = gaussian_spectrum(image, uniform(image, -0.7, 1.4).clamp_min(0))
    noise = unit_variance(filtered(torch.randn_like(truth), blur))
    power = uniform(image, 0, 1.5).clamp_max(0.5)
    made = truth + log_uniform(image, 0.02, 0.8) * truth.clamp_min(0) ** power * noise
    return torch.where(uniform(image, 0, 1) < 0.6, made.clamp_min(0), made)


def _ramp(image: Tensor, truth: Tensor) -> Tensor:
    """Its power rises with the frequency within each slice, up to the filter's window."""
    squares = squared_frequencies(image)
    axial = torch.randint(3, (len(image),), device=image.device)
    along = squares[axial][:, None]
    across = squares.sum(0) - along
    in_plane, between = uniform(image, 0, 1.3), uniform(image, -0.8, 1).clamp_min(0)
    window = (-0.5 * (in_plane.square() * across + between.square() * along)).exp()
    noise = unit_variance(filtered(torch.randn_like(truth), across**0.25 * window))
    return truth + log_uniform(image, 0.05, 2.5) * noise


def _sparse(image: Tensor, truth: Tensor) -> Tensor:
    counts = log_uniform(image, 0.02, 5)
    drawn = torch.poisson(truth.clamp_min(0) * counts) / counts
    blur = gaussian_spectrum(image, uniform(image, 0.4, 0.8))
    return torch.where(uniform(image, 0, 1) < 0.7, drawn, filtered(drawn, blur))
