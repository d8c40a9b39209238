"""The check on what a method removed: whatever noise cannot explain is put back."""

import torch
from torch import Tensor
from torch.nn import functional

from lowpet.networks.smoothing import smoothed
from lowpet.steps.resampling import wide_mean
from lowpet.steps.zeros import measured

REACH = 32
THRESHOLD = 3.7


def with_spots_restored(result: Tensor, noisy: Tensor, threshold: float) -> Tensor:
    """Put back each hot or cold spot that stands `threshold` SDs out of what was removed.

    Spots are sought at three widths, with a sigma of 1, 1.7 and 3.3 voxels, each against the noise
    of that width around it. They come back as Gaussians of least-squares height. A second channel
    of `result`, the error's standard deviation, grows at spots that come near the threshold.
    """
    denoised = result[:, :1]
    # A network's answer inside a mask's zeros is not trained, and is not used.
    removed = (noisy - denoised) * measured(noisy)
    level = denoised.abs() + 1e-6
    noise = _noise(removed, level)
    around = wide_mean(noise, 12)
    finest = _smoothed_inside(removed, 1)
    narrow = _smoothed_inside(finest, 1)
    middling = _smoothed_inside(narrow, 2)
    wide = _smoothed_inside(middling, 4)
    rise = _rise(denoised, narrow)
    # Narrow spots get more chances to arise from noise.
    of_narrow = _excess(narrow, 1.3 * rise, level, noise, around, threshold + 1.3)
    of_middling = _excess(middling, 0.75 * rise, level, noise, around, threshold)
    of_wide = _excess(wide, 0 * rise, level, noise, around, threshold)
    excess = torch.maximum(torch.maximum(of_narrow, of_middling), of_wide)
    doubt = narrow.abs() * (excess + 2).clamp(0, 1)
    # A Gaussian of variance v, filtered by itself, has (4 pi v)^-1.5 of its sum at its peak.
    peaks = (2 * excess).clamp(0, 1) * (excess == _local_maximum(excess)) * (4 * torch.pi) ** 1.5
    wide, middling = wide * (excess == of_wide), middling * (excess == of_middling)
    # Every spot also gets a narrow core, for most of what its wider shape leaves over.
    narrow = (narrow - 2.48 * wide - 1.84 * middling) * torch.where(excess == of_narrow, 1.0, 0.7)
    spots = _smoothed_inside(peaks * wide * 11**1.5, 4)
    spots = _smoothed_inside(spots + peaks * middling * 3**1.5, 2)
    spots = _smoothed_inside(_smoothed_inside(spots + peaks * narrow, 1), 1)
    return torch.cat([denoised + spots, (result[:, 1:].square() + doubt.square()).sqrt()], 1)


def spot_spread(size: Tensor, noise: Tensor, around: Tensor) -> Tensor:
    """The SD that noise gives spots of one width, from their `size` and each voxel's `noise`.

    `around` is the noise's `wide_mean` over 12 voxels.
    """
    # The mean root of |z| is 0.822 in Gaussian noise, and spots hardly raise it.
    return noise * (wide_mean((size * noise).sqrt(), 12) / around / 0.822).square()


def _excess(
    spots: Tensor, rise: Tensor, level: Tensor, noise: Tensor, around: Tensor, threshold: float
) -> Tensor:
    """By how many SDs the removed `spots` of one width pass the `threshold`."""
    size = spots.abs()
    spread = spot_spread(size, noise, around)
    # Few counts give bright clumps more often than a Gaussian does, as Cornish and Fisher say.
    skewness = (2.5 * spread / level).clamp_max(3) * (spots > 0)
    # What the method kept of a spot counts too, as long as it removed a good part of it.
    size = size + torch.minimum(rise, 4 * spots.clamp_min(0))
    needed = threshold + skewness * 2.4
    return size / spread.clamp_min(1e-4 * level) - needed


def _local_maximum(image: Tensor) -> Tensor:
    """Over 5 x 5 x 5 voxels."""
    image = functional.pad(image, [2] * 6, value=-1.0)
    for _ in range(3):
        near = torch.maximum(image[..., :-1], image[..., 1:])
        near = torch.maximum(near[..., :-2], near[..., 2:])
        image = torch.maximum(near[..., :-1], near[..., 1:]).permute(0, 1, 4, 2, 3)
    return image


def _rise(denoised: Tensor, narrow_noise: Tensor) -> Tensor:
    """How far a voxel stands above the mean of those 4 voxels to each side, along every axis.

    It counts for less among the folds of a brain or a gut, where much rises that is no lesion.
    """
    image = smoothed(smoothed(denoised, 1), 1)
    detail = (image - smoothed(image, 4)).abs() / (wide_mean(narrow_noise.abs(), 8) + 1e-9)
    busy = (4 * (wide_mean(detail.clamp_max(1), 6) - 0.65)).clamp(0, 1)
    padded = functional.pad(image, [4] * 6, mode="replicate")
    x = padded[:, :, :-8, 4:-4, 4:-4] + padded[:, :, 8:, 4:-4, 4:-4]
    y = padded[:, :, 4:-4, :-8, 4:-4] + padded[:, :, 4:-4, 8:, 4:-4]
    z = padded[:, :, 4:-4, 4:-4, :-8] + padded[:, :, 4:-4, 4:-4, 8:]
    return (image - torch.maximum(torch.maximum(x, y), z) / 2).clamp_min(0) * (1 - 0.7 * busy)


def with_activity_kept(result: Tensor, noisy: Tensor) -> Tensor:
    """Give each region, each slice that stands out, and the whole image their activity back.

    It goes to the voxels in proportion to their noise, which is where it can have been lost. The
    zeros of a mask get none, and stay zero.
    """
    known = measured(noisy)
    removed = (noisy - result[:, :1]) * known
    weights = wide_mean(removed.square(), 2) * known + 1e-30
    for _ in range(3):
        removed = removed - weights * _slice_offsets(removed, weights)
        removed, weights = removed.permute(0, 1, 3, 4, 2), weights.permute(0, 1, 3, 4, 2)
    regional = wide_mean(removed, 8) / wide_mean(weights, 8)
    removed = removed - weights * regional
    removed = removed - weights * (_total(removed) / _total(weights))
    return torch.cat([noisy - removed * known, result[:, 1:]], 1)


def _slice_offsets(removed: Tensor, weights: Tensor) -> Tensor:
    """For slices across the last axis, judged against the scatter of their own patches."""
    patches, shares = _patch_sums(removed), _patch_sums(weights)
    totals = patches.sum([2, 3], keepdim=True)
    offsets = totals / shares.sum([2, 3], keepdim=True)
    spread = (patches - offsets * shares).square().sum([2, 3], keepdim=True).sqrt()
    return offsets * (totals.abs() / spread.clamp_min(1e-15) - 4).clamp(0, 1)


def _patch_sums(image: Tensor) -> Tensor:
    return functional.avg_pool3d(functional.pad(image, [0, 0, 0, 5, 0, 5]), [6, 6, 1])


def _noise(removed: Tensor, level: Tensor) -> Tensor:
    """Each voxel's SD: that of its surroundings, raised in hot places and in noisy end slices."""
    # From the mean size, which a lesion or a hot organ nearby raises less than the mean square.
    variance = wide_mean(removed.abs(), 4).square() * (torch.pi / 2)
    variance = variance * (0.3 + level / wide_mean(level, 4)) / 1.3 + 1e-20
    by_slice = removed.square().sum([2, 3], keepdim=True) / variance.sum([2, 3], keepdim=True)
    return (variance * by_slice.clamp_min(1)).sqrt()


def _smoothed_inside(image: Tensor, step: int) -> Tensor:
    """Repeating the edge would add up its noise, so beyond the image there is nothing."""
    return smoothed(image, step, "constant")


def _total(image: Tensor) -> Tensor:
    # One axis at a time: runtimes that add in order lose digits over millions of voxels.
    return image.sum(4).sum(3).sum()
