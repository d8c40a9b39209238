"""The loss that makes `anydose` quantitative and its uncertainty calibrated."""

import torch
from torch import Tensor

from lowpet.networks.smoothing import local_mean
from lowpet.training.dataset import MAX_LESIONS
from lowpet.training.losses import BatchLoss

_VOXELS = (1, 2, 3, 4)
_SMALLEST_LESION_VOXELS = 8
_SPARE_SLOTS = 1024


class AnyDoseLoss(BatchLoss):
    """Three terms, each relative to the patch's own noise so that every dose counts alike.

    - The logarithm of the squared error, weighted so that hot organs do not rule it.
    - `lesion_weight` x the squared relative error of each lesion's mean. Least squares alone
      shrinks faint lesions toward their background; a weight near 1 makes the whole image noisier.
    - `uncertainty_weight` x the Gaussian negative log-likelihood of the error, less the part of it
      that is the target's own noise.
    """

    needs = ("image", "lesions", "target_noise")

    def __init__(self, lesion_weight: float = 0.1, uncertainty_weight: float = 0.1) -> None:
        super().__init__()
        self.lesion_weight = lesion_weight
        self.uncertainty_weight = uncertainty_weight

    def forward(
        self, output: Tensor, target: Tensor, image: Tensor, lesions: Tensor, target_noise: Tensor
    ) -> Tensor:
        denoised, deviation = output[:, :1], output[:, 1:]
        level = local_mean(image).abs() + 0.1
        squares, weights = (denoised - target).square(), level.rsqrt()
        energy = (level.square() * weights).mean(_VOXELS)
        error = (squares * weights).mean(_VOXELS) / energy
        noise = ((image - target).square() * weights).mean(_VOXELS) / energy
        fidelity = (error + 1e-4).log().mean()

        removed = local_mean((image - denoised.detach()).square())
        variance = deviation.square() + target_noise * removed + 1e-8
        surprise = (squares.detach() / variance).clamp_max(100) + variance.log()
        body = level.clamp_max(0.4) - 0.09
        calibration = (surprise * body).sum() / body.sum()

        uptake = _lesion_error(denoised, target, lesions, noise)
        return fidelity + self.lesion_weight * uptake + self.uncertainty_weight * calibration


def _lesion_error(denoised: Tensor, target: Tensor, lesions: Tensor, noise: Tensor) -> Tensor:
    labels = lesions.flatten(1).long()
    # Each voxel outside a lesion goes to one of many spare slots: a single one would be a queue.
    spare = MAX_LESIONS + 1 + torch.arange(labels.shape[1], device=labels.device) % _SPARE_SLOTS
    slots = torch.where(labels > 0, labels, spare)

    def per_lesion(values: Tensor) -> Tensor:
        table = values.new_zeros(len(values), MAX_LESIONS + 1 + _SPARE_SLOTS)
        return table.scatter_add(1, slots, values.flatten(1))[:, : MAX_LESIONS + 1]

    sizes, totals = per_lesion(torch.ones_like(target)), per_lesion(target)
    counted = (sizes >= _SMALLEST_LESION_VOXELS) & (totals > 0.2 * sizes)
    tolerance = (0.05 + 0.5 * noise.sqrt())[:, None]
    errors = (per_lesion(denoised) / totals.clamp_min(0.1) - 1) / tolerance
    return (errors.square() * counted).sum() / (counted.sum() + 4)
