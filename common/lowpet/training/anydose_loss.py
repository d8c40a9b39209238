"""The loss that makes `anydose` quantitative and its uncertainty calibrated."""

import torch
from torch import Tensor, nn

from lowpet.networks.anydose import smoothed
from lowpet.training.dataset import MAX_LESIONS

_VOXELS = (1, 2, 3, 4)
_SMALLEST_LESION_VOXELS = 4


class AnyDoseLoss(nn.Module):
    """Four terms, each relative to the patch's own noise so that every dose counts alike.

    - The logarithm of the squared error, weighted by 1 / intensity as Poisson noise asks.
    - `lesion_weight` x the squared relative error of each lesion's mean.
    - `bias_weight` x the squares of the batch's average error in lesion means and maxima. Least
      squares alone shrinks every faint lesion toward its background; this term removes that bias.
    - `uncertainty_weight` x the Gaussian negative log-likelihood of the error, less the part of it
      that is the target's own noise.
    """

    needs = ("image", "lesions", "target_noise")

    def __init__(
        self, lesion_weight: float = 1.0, bias_weight: float = 4.0, uncertainty_weight: float = 0.1
    ) -> None:
        super().__init__()
        self.lesion_weight = lesion_weight
        self.bias_weight = bias_weight
        self.uncertainty_weight = uncertainty_weight

    def forward(
        self, output: Tensor, target: Tensor, image: Tensor, lesions: Tensor, target_noise: Tensor
    ) -> Tensor:
        denoised, deviation = output[:, :1], output[:, 1:]
        level = smoothed(smoothed(image, 1), 2).abs() + 0.1
        squares, energy = (denoised - target).square(), level.mean(_VOXELS)
        error = (squares / level).mean(_VOXELS) / energy
        noise = ((image - target).square() / level).mean(_VOXELS) / energy
        fidelity = (error + 1e-4).log().mean()

        removed = smoothed(smoothed((image - denoised.detach()).square(), 1), 2)
        variance = deviation.square() + target_noise * removed + 1e-8
        surprise = (squares.detach() / variance).clamp_max(100) + variance.log()
        body = level.clamp_max(0.4) - 0.09
        calibration = (surprise * body).sum() / body.sum()

        spread, bias = _lesion_errors(denoised, target, lesions, noise, target_noise.flatten() == 0)
        return (
            fidelity
            + self.lesion_weight * spread
            + self.bias_weight * bias
            + self.uncertainty_weight * calibration
        )


def _lesion_errors(
    denoised: Tensor, target: Tensor, lesions: Tensor, noise: Tensor, noise_free: Tensor
) -> tuple[Tensor, Tensor]:
    labels = lesions.flatten(1).long()
    # Each voxel outside a lesion goes to one of many spare slots: a single one would be a queue.
    spare = MAX_LESIONS + 1 + torch.arange(labels.shape[1], device=labels.device) % 1024
    slots = torch.where(labels > 0, labels, spare)

    def per_lesion(values: Tensor, reduction: str) -> Tensor:
        table = values.new_zeros(len(values), MAX_LESIONS + 1025)
        return table.scatter_reduce(1, slots, values.flatten(1), reduction)[:, : MAX_LESIONS + 1]

    sizes, totals = per_lesion(torch.ones_like(target), "sum"), per_lesion(target, "sum")
    counted = (sizes >= _SMALLEST_LESION_VOXELS) & (totals > 0.2 * sizes)
    tolerance = (0.05 + 0.5 * noise.sqrt())[:, None]
    means = (per_lesion(denoised, "sum") / totals.clamp_min(0.1) - 1) / tolerance
    hottest = per_lesion(target, "amax").clamp_min(0.1)
    maxima = (per_lesion(denoised, "amax") / hottest - 1) / tolerance

    def average(values: Tensor, among: Tensor) -> Tensor:
        return (values * among).sum() / (among.sum() + 4)

    # A noisy target's maximum is itself too high, so only a noise-free one is aimed at.
    bias = (
        average(means, counted).square() + average(maxima, counted & noise_free[:, None]).square()
    )
    return average(means.square(), counted), bias
