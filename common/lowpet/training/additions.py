"""What real scans hold and a cohort may not: faint lesions, very hot spots and masks.

Each goes into the input and the target alike, so none needs a noise-free image.
"""

import torch
from torch import Tensor

from lowpet.networks.smoothing import local_mean
from lowpet.training.patches import Batch
from lowpet.training.random_fields import (
    VOXELS,
    filtered,
    gaussian_spectrum,
    log_uniform,
    uniform,
    unit_variance,
)


class FaintLesions:
    """Adds up to `count` lesions to each patch, `snr` standard deviations above its noise.

    The noise is measured through the lesion's own shape, so the lesion is equally hard to see in
    any noise. One in eight is cold. The batch gains `probes`, [batch, count, x, y, z]: the sum of
    a probe times an image is the share of that lesion's height that the image holds.
    """

    def __init__(self, count: int = 3, snr: tuple[float, float] = (4.0, 16.0)) -> None:
        self.count = count
        self.snr = snr

    def __call__(self, batch: Batch) -> Batch:
        image, label, target_noise = batch["image"], batch["label"], batch["target_noise"]
        level = local_mean(label).clamp_min(0.02)
        noise = (image - label) / (1 + target_noise).sqrt()
        added, probes = torch.zeros_like(image), []
        for _ in range(self.count):
            offsets = _offsets_from_a_point_in(level)
            sigma = log_uniform(image, 0.8, 2.4)
            shape = _blob(offsets, sigma)
            probe = shape / shape.square().sum(VOXELS, keepdim=True)
            around = (-offsets.square().sum(1, keepdim=True) / (2 * (3 + 1.5 * sigma) ** 2)).exp()
            seen = filtered(noise, torch.fft.rfftn(probe, dim=VOXELS).abs())
            height = log_uniform(image, *self.snr) * _mean(seen.square(), around).sqrt()
            background = _mean(level, shape)
            height = torch.maximum(height, 0.1 * background)
            cold = uniform(image, 0, 1) < 1 / 8
            # In a nearly empty patch, a lesion that could be seen would outweigh the body.
            present = (uniform(image, 0, 1) < 0.7) & (height < 20 * background + 5)
            added += present * shape * torch.where(cold, -height.minimum(0.8 * background), height)
            probes.append(present * probe / torch.where(cold, -height, height))
        return {**_with(batch, added, level), "probes": torch.cat(probes, 1)}


class HotSpots:
    """Gives a `share` of the patches a bladder or an injection site, 20 to 3,000 times as hot."""

    def __init__(self, share: float = 0.05) -> None:
        self.share = share

    def __call__(self, batch: Batch) -> Batch:
        image, level = batch["image"], local_mean(batch["label"]).clamp_min(0.02)
        ball = _blob(_offsets_from_a_point_in(level), uniform(image, 1, 5), steepness=20)
        ball = filtered(ball, gaussian_spectrum(image, uniform(image, 0.9, 1.6))).clamp_min(0)
        height = log_uniform(image, 20, 3000) * (uniform(image, 0, 1) < self.share)
        return _with(batch, height * ball, level.clamp_min(0.5))


class Zeros:
    """Masks a `masked_share` of the patches, and rounds a `rounded_share` as integer files do."""

    def __init__(self, masked_share: float = 0.1, rounded_share: float = 0.1) -> None:
        self.masked_share = masked_share
        self.rounded_share = rounded_share

    def __call__(self, batch: Batch) -> Batch:
        image, label = batch["image"], batch["label"]
        step = log_uniform(image, 0.002, 0.05)
        rounded = uniform(image, 0, 1) < self.rounded_share
        image = torch.where(rounded, (image / step).round() * step, image)
        blur = gaussian_spectrum(image, log_uniform(image, 1.5, 8))
        field = unit_variance(filtered(torch.randn_like(image), blur))
        # Masks that follow the uptake, as those of a body or of grey matter do, and others.
        uptake = torch.where(batch["target_noise"] > 0, local_mean(label), label)
        follows = uptake > _mean(uptake, uptake.abs() + 1e-6) * uniform(image, 0.1, 0.9)
        inside = torch.where(uniform(image, 0, 1) < 0.6, follows, field > uniform(image, -1, 0.3))
        inside |= uniform(image, 0, 1) >= self.masked_share
        masked = {"image": image, **{k: batch[k] for k in batch.keys() & {"label", "probes"}}}
        return {**batch, **{name: values * inside for name, values in masked.items()}}


def _with(batch: Batch, added: Tensor, level: Tensor) -> Batch:
    """The batch with more activity and, where the noise is known, the noise that comes with it."""
    image, label = batch["image"], batch["label"]
    power = uniform(image, 0, 1.5).clamp_max(0.5) * (batch["target_noise"] == 0)
    noise = (image - label) * (1 + added / level).clamp_min(0.1) ** power
    return {**batch, "image": label + added + noise, "label": label + added}


def _offsets_from_a_point_in(level: Tensor) -> Tensor:
    """[batch, 3, x, y, z]: each voxel's place, from a random point that is likely in the body."""
    axes = [torch.arange(side).to(level) for side in level.shape[2:]]
    places = torch.stack(torch.meshgrid(axes, indexing="ij"))
    chosen = torch.multinomial(level.clamp_max(0.3).square().flatten(1), 1)[:, 0]
    centres = places.flatten(1).T[chosen]
    return places - (centres + torch.rand_like(centres) - 0.5)[..., None, None, None]


def _blob(offsets: Tensor, sigma: Tensor, steepness: float = 1.6) -> Tensor:
    """A little stretched, and from a Gaussian to a ball with a soft edge."""
    widths = sigma * (0.2 * torch.randn_like(offsets[..., :1, :1, :1])).exp()
    distances = (offsets / widths.clamp_min(0.7)).square().sum(1, keepdim=True) / 2
    return (-(distances ** uniform(offsets, 1, steepness))).exp()


def _mean(values: Tensor, weights: Tensor) -> Tensor:
    total = weights.sum(VOXELS, keepdim=True).clamp_min(1e-12)
    return (values * weights).sum(VOXELS, keepdim=True) / total
