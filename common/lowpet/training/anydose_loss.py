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
    """Four terms, each relative to the patch's own noise so that every dose counts alike.

    - The logarithm of the squared error, weighted so that hot organs do not rule it. The noise at
      a lesion's scale is added to it, or flattening a flat region further would pay best.
    - `lesion_weight` x the error in each labelled lesion's mean.
    - `faint_weight` x the share, beyond a tenth, that is lost of each of the `FaintLesions`.
    - `uncertainty_weight` x the Gaussian negative log-likelihood of the error, less the part of it
      that is the target's own noise. Voxels in lesions count for more.

    Least squares shrinks an uncertain lesion toward its background, at any weight. So both lesion
    terms mind a loss more than a gain, and ask for no more than the noisy input shows.
    """

    needs = ("image", "lesions", "target_noise", "probes")

    def __init__(
        self,
        lesion_weight: float = 0.04,
        uncertainty_weight: float = 0.1,
        faint_weight: float = 0.3,
    ) -> None:
        super().__init__()
        self.lesion_weight = lesion_weight
        self.uncertainty_weight = uncertainty_weight
        self.faint_weight = faint_weight

    def forward(
        self,
        output: Tensor,
        target: Tensor,
        image: Tensor,
        lesions: Tensor,
        target_noise: Tensor,
        probes: Tensor | None = None,
    ) -> Tensor:
        probes = torch.zeros_like(image) if probes is None else probes
        known = (image != 0) | (target != 0)  # `denoise` gives masked zeros back as they came
        denoised, deviation = output[:, :1] * known, output[:, 1:]
        level = local_mean(torch.lerp(target, image, (target_noise > 0).float() / 2)).abs() + 0.1
        squares, weights = (denoised - target).square(), level.rsqrt() / (1 + level / 30) ** 1.5
        energy = (level.square() * weights).mean(_VOXELS)
        error = (squares * weights).mean(_VOXELS) / energy
        coarse_noise = (local_mean(image - target).square() * weights).mean(_VOXELS) / energy
        fidelity = (error + 0.3 * coarse_noise + 1e-4).log().mean()

        missed = denoised - torch.lerp(target, image, 0.3)
        uptake = _lesion_error(missed, target, lesions, 0.03 + 1.5 * coarse_noise.sqrt())
        true, seen, kept = ((probes * each).sum(_VOXELS[1:]) for each in (target, image, denoised))
        lost = (torch.minimum(true, seen) - kept - 0.1).clamp_min(0)
        faint = _soft_size(lost, 0.1).sum(1).mean()

        removed = local_mean((image - denoised.detach()).square())
        variance = deviation.square() + target_noise * removed + 1e-8
        surprise = (squares.detach() / variance).clamp_max(100) + variance.log()
        centres = probes.square() / probes.square().amax(_VOXELS[1:], keepdim=True).clamp_min(1e-30)
        in_lesions = 20 * centres.sum(1, keepdim=True) + 2 * (lesions > 0)
        body = (level.clamp_max(0.4) - 0.09) * known * (1 + in_lesions)
        calibration = (surprise * body).sum() / body.sum().clamp_min(1)
        return (
            fidelity
            + self.lesion_weight * uptake
            + self.faint_weight * faint
            + self.uncertainty_weight * calibration
        )


def _soft_size(errors: Tensor, small: float) -> Tensor:
    """Like |error| above `small`, so that a lesion that cannot be seen does not rule a batch."""
    return (errors.square() + small**2).sqrt() - small


def _lesion_error(missed: Tensor, target: Tensor, lesions: Tensor, tolerance: Tensor) -> Tensor:
    labels = lesions.flatten(1).long()
    # Each voxel outside a lesion goes to one of many spare slots: a single one would be a queue.
    spare = MAX_LESIONS + 1 + torch.arange(labels.shape[1], device=labels.device) % _SPARE_SLOTS
    slots = torch.where(labels > 0, labels, spare)

    def per_lesion(values: Tensor) -> Tensor:
        table = values.new_zeros(len(values), MAX_LESIONS + 1 + _SPARE_SLOTS)
        return table.scatter_add(1, slots, values.flatten(1))[:, : MAX_LESIONS + 1]

    sizes, totals = per_lesion(torch.ones_like(target)), per_lesion(target)
    counted = (sizes >= _SMALLEST_LESION_VOXELS) & (totals > 0.2 * sizes)
    errors = per_lesion(missed) / totals.clamp_min(0.1) / tolerance[:, None]
    # Blurring a lesion's edge only ever lowers its mean, so a loss counts for more than a gain.
    sizes_of_errors = _soft_size(errors, 0.2) * torch.where(errors < 0, 2.0, 0.5)
    return (sizes_of_errors * counted).sum() / len(labels)
