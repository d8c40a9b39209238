"""Denoising on a coarser grid, for images that were resampled finer or are nearly empty."""

import torch
from torch import Tensor
from torch.nn import functional

from lowpet.networks.smoothing import local_mean
from lowpet.steps.resampling import resampled, wide_mean
from lowpet.steps.zeros import measured


def on_noise_grid(scaled: Tensor) -> Tensor:
    """The image on the coarsest grid that still holds its detail, which is mostly its own.

    Masked zeros stay zero, and do not darken their neighbours.
    """
    image = scaled[0, 0]
    least = 1 + _is_nearly_empty(scaled).to(scaled.dtype)
    x, y = _side(image.permute(1, 2, 0), least), _side(image.permute(2, 0, 1), least)
    shape = [x, y, _side(image, least)]
    if shape[0] * shape[1] * shape[2] < scaled.numel():
        share = resampled(measured(scaled).to(scaled.dtype), shape)
        scaled = resampled(scaled, shape) / share.clamp_min(0.35) * (share > 0.35)
    return scaled


def _side(image: Tensor, least: Tensor) -> int:
    voxels = torch.maximum(_voxels_per_detail(image), least)
    return int((image.shape[2] / voxels).ceil().long())


def _is_nearly_empty(scaled: Tensor) -> Tensor:
    """Whether most of the activity is in specks, as at about one count for each voxel.

    Filtered back-projection is as rough, but in its air, and shows that by its negative values.
    """
    size = scaled.abs().sum()
    roughness = local_mean(scaled).sub_(scaled).abs_().sum()
    is_rough = (roughness > 0.68 * size) & (scaled.sum() > 0.8 * size)
    if bool(is_rough):
        is_rough = ~_has_small_source(scaled.clamp_min(0))
    return is_rough


def _has_small_source(image: Tensor) -> Tensor:
    """A point or line source is as rough as specks are, and a coarser grid would flatten it.

    Unlike a speck it has a bright neighbour along every axis, since no scanner is that sharp.
    """
    padded = functional.pad(image, [1] * 6)
    x = torch.maximum(padded[:, :, :-2, 1:-1, 1:-1], padded[:, :, 2:, 1:-1, 1:-1])
    y = torch.maximum(padded[:, :, 1:-1, :-2, 1:-1], padded[:, :, 1:-1, 2:, 1:-1])
    z = torch.maximum(padded[:, :, 1:-1, 1:-1, :-2], padded[:, :, 1:-1, 1:-1, 2:])
    solid = torch.minimum(torch.minimum(x, y), torch.minimum(z, image))
    specks = image * (image > 10 * solid)
    usual = specks.square().sum() / specks.sum().clamp_min(1e-30)
    return (solid - local_mean(image)).max() > 3 * usual


def _voxels_per_detail(image: Tensor) -> Tensor:
    """Along the last axis: the lag up to which the image is smooth, or how often values repeat.

    Doubling the lag of a second difference quadruples it in an interpolated image, and leaves it
    alone in white noise. Reconstructions on their own grid lie between, and are left on it. Higher
    powers heed the sharpest detail, so that an image with little noise does not lose its lesions.
    """
    step = max(1, int((torch.tensor(image.shape[0] * image.shape[1]) / 500).sqrt().long()))
    lines = image[::step, ::step]
    lag, voxels = 1, torch.ones_like(lines[:1, 0, 0])[0]
    tissue = lines[..., 1:] > 0.2
    scattered = 2 * (tissue & (lines[..., :-1] == 0)).sum() > tissue.sum()
    if bool((_growth(lines, 1, 1.0) > 3.45) & ~scattered):
        growth = torch.full_like(voxels, 4.0)
        while bool(growth > 2.45) and lag < 32 and 8 * lag < lines.shape[2]:
            lag, before = lag + 1, growth
            growth = _growth(lines, lag, 3.0)
            voxels = voxels + ((before - 2.45) / (before - growth).clamp_min(1e-6)).clamp_max(1)
    changes = (tissue & (lines[..., 1:] != lines[..., :-1])).sum()
    repeats = tissue.sum() / changes.clamp_min(1)
    return torch.where((repeats > 1.8) & (repeats < 16), repeats, voxels)


def _growth(lines: Tensor, lag: int, power: float) -> Tensor:
    return (_curvature(lines, 2 * lag, power) / _curvature(lines, lag, power)) ** (1 / power)


def _curvature(lines: Tensor, lag: int, power: float) -> Tensor:
    """The mean `power` of the relative second difference in tissue, with zeros left out."""
    length = max(lines.shape[2] - 2 * lag, 0)
    first, middle, last = lines[..., :length], lines[..., lag : lag + length], lines[..., 2 * lag :]
    weights = (first + 2 * middle + last).clamp(0, 2).square() * (first * middle * last != 0)
    size = first.abs() + 2 * middle.abs() + last.abs() + 1e-12
    curvature = ((first - 2 * middle + last).abs() / size) ** power
    return (weights * curvature).sum() / (weights.sum() + 1) + 1e-20


def refined(result: Tensor, coarse: Tensor, image: Tensor) -> Tensor:
    """Each channel of a coarse `result`, on the grid of the `image` that `coarse` was made from.

    What the coarse grid could not hold is noise too, but where it outweighs the noise that was
    removed, as at a sharp edge or in a clean image. There it is kept.
    """
    shape = [image.shape[2], image.shape[3], image.shape[4]]
    small = [coarse.shape[2], coarse.shape[3], coarse.shape[4]]
    known = measured(image)
    # The noise beyond the coarse grid, as a share of that within it.
    beyond = torch.where(_is_nearly_empty(image), 12.0, 0.6)
    share = resampled((coarse != 0).to(image.dtype), shape).clamp_min_(0.1)
    finer = resampled(coarse, shape).div(share).neg_().add_(image).masked_fill_(image == 0, 0)
    denoised = resampled(result[:, :1], shape) / share
    del share
    noise = wide_mean((coarse - result[:, :1]).square(), 2)
    energy = wide_mean(resampled(finer.square(), small, False), 2)
    kept = (1 - beyond * noise / energy.clamp_min(1e-20)).clamp_min(0)
    denoised = denoised.addcmul_(resampled(kept, shape, False), finer).masked_fill_(~known, 0)
    del finer
    if result.shape[1] == 1:
        return denoised
    variance = resampled(result[:, 1:].square() + torch.minimum(energy, noise) / 4, shape, False)
    return torch.cat([denoised, variance.sqrt_()], 1)
