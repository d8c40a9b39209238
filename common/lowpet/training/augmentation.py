"""More kinds of noise than a cohort holds, for patches whose target is noise-free."""

import torch
from torch import Tensor

from lowpet.networks.smoothing import smoothed
from lowpet.training.patches import Batch


class NoiseVariety:
    """Weakens the noise of a `cleaner_share` of the patches, and replaces that of a `plain_share`.

    The first teaches a network to leave clean images alone. The second gives it noise that no
    reconstruction shaped: Gaussian, from white to smooth, with a variance from constant to
    proportional to the activity, and 2% to 60% of the tissue level.
    """

    def __init__(self, cleaner_share: float = 0.1, plain_share: float = 0.1) -> None:
        self.cleaner_share = cleaner_share
        self.plain_share = plain_share

    def __call__(self, batch: Batch) -> Batch:
        image, truth = batch["image"], batch["label"]
        kind, kept, size, blur, power, clip = torch.rand(
            6, len(image), 1, 1, 1, 1, device=image.device
        )
        noise_free = batch["target_noise"] == 0
        cleaner = noise_free & (kind < self.cleaner_share)
        plain = noise_free & (kind > 1 - self.plain_share)
        white = torch.randn_like(truth)
        noise = _unit_variance(
            torch.lerp(white, smoothed(white, 1), (2 * blur - 1).clamp_min(0).sqrt())
        )
        made = truth + 0.02 * 30**size * truth.clamp_min(0) ** power.clamp_max(0.5) * noise
        made = torch.where(clip < 0.7, made.clamp_min(0), made)
        image = torch.where(cleaner, torch.lerp(truth, image, kept.square()), image)
        return {**batch, "image": torch.where(plain, made, image)}


def _unit_variance(noise: Tensor) -> Tensor:
    return noise / noise.std(dim=(1, 2, 3, 4), keepdim=True)
