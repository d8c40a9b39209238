"""The check on what a method removed: whatever noise cannot explain is put back."""

import torch
from torch import Tensor
from torch.nn import functional

from lowpet.networks.smoothing import smoothed
from lowpet.steps.means import Means
from lowpet.steps.resampling import coarse_mean, resampled, summed_in_runs, wide_mean
from lowpet.steps.zeros import measured

# How far the filters for spots see, in voxels: up to each `means.require()`, and in all.
REACHES = (0, 2, 8, 18)
THRESHOLD = 3.7


def with_spots_restored(
    result: Tensor, noisy: Tensor, known: Tensor, threshold: float, means: Means
) -> Tensor:
    """Put back each hot or cold spot that stands `threshold` SDs out of what was removed.

    Spots are sought at three widths, with a sigma of 1, 1.7 and 3.3 voxels, each against the noise
    of that width around it. They come back as Gaussians of least-squares height. A second channel
    of `result`, the error's standard deviation, grows at spots that come near the threshold.
    `known` is where `noisy` was `measured`.
    """
    denoised = result[:, :1]
    # A network's answer inside a mask's zeros is not trained, and is not used.
    removed = (noisy - denoised).mul_(known)
    level = denoised.abs().add_(1e-6)
    variance = _variance(removed, level, means)
    narrow = _smoothed_inside(_smoothed_inside(removed, 1), 1)
    narrow_noise = means.wide(narrow.abs(), 8)
    found, expected = means.of_slices(removed.square()), means.of_slices(variance)
    means.require()
    noise = variance.mul_((found / expected).clamp_min(1)).sqrt_()  # end slices are noisier
    middling = _smoothed_inside(narrow, 2)
    wide = _smoothed_inside(middling, 4)
    image = smoothed(smoothed(denoised, 1), 1)
    detail = smoothed(image, 4).sub_(image).abs_().div_(narrow_noise.add_(1e-9))
    detail, around = means.wide(detail.clamp_max_(1), 6), means.wide(noise, 12)
    of_narrow = means.wide(narrow.abs().mul_(noise).sqrt_(), 12)
    of_middling = means.wide(middling.abs().mul_(noise).sqrt_(), 12)
    of_wide = means.wide(wide.abs().mul_(noise).sqrt_(), 12)
    means.require()
    rise = _rise(image, detail)
    del removed, narrow_noise, image, detail
    # Narrow spots get more chances to arise from noise.
    of_narrow = _excess(
        narrow, 1.3 * rise, level, _spread(of_narrow, noise, around), threshold + 1.3
    )
    of_middling = _excess(
        middling, 0.75 * rise, level, _spread(of_middling, noise, around), threshold
    )
    of_wide = _excess(wide, None, level, _spread(of_wide, noise, around), threshold)
    del level, variance, noise, around, rise
    excess = torch.maximum(torch.maximum(of_narrow, of_middling), of_wide)
    deviation = result[:, 1:]
    if result.shape[1] > 1:
        doubt = (excess + 2).clamp_(0, 1).mul_(narrow)
        deviation = doubt.pow_(2).addcmul_(deviation, deviation).sqrt_()
    # A Gaussian of variance v, filtered by itself, has (4 pi v)^-1.5 of its sum at its peak.
    peaks = excess.clamp(0, 0.5).mul_(2 * (4 * torch.pi) ** 1.5)
    peaks = peaks.mul_(excess == _local_maximum(excess))
    wide = wide.mul_(excess == of_wide).mul_(peaks)
    middling = middling.mul_(excess == of_middling).mul_(peaks)
    # Every spot also gets a narrow core, for most of what its wider shape leaves over.
    narrow = narrow.mul_(peaks).sub_(wide, alpha=2.48).sub_(middling, alpha=1.84)
    narrow = narrow.mul_((excess == of_narrow).to(narrow.dtype).mul_(0.3).add_(0.7))
    spots = _smoothed_inside(wide.mul_(11**1.5), 4).add_(middling, alpha=3**1.5)
    spots = _smoothed_inside(spots, 2).add_(narrow)
    spots = _smoothed_inside(_smoothed_inside(spots, 1), 1)
    return torch.cat([spots.add_(denoised), deviation], 1)


def spot_spread(size: Tensor, noise: Tensor, around: Tensor) -> Tensor:
    """The SD that noise gives spots of one width, from their `size` and each voxel's `noise`.

    `around` is the noise's `wide_mean` over 12 voxels.
    """
    return _spread(wide_mean((size * noise).sqrt_(), 12), noise, around)


def _spread(mean_root: Tensor, noise: Tensor, around: Tensor) -> Tensor:
    # The mean root of |z| is 0.822 in Gaussian noise, and spots hardly raise it.
    return mean_root.div_(around).div_(0.822).pow_(2).mul_(noise)


def _excess(
    spots: Tensor, rise: Tensor | None, level: Tensor, spread: Tensor, threshold: float
) -> Tensor:
    """By how many SDs the removed `spots` of one width pass the `threshold`."""
    size, bright = spots.abs(), spots.clamp_min(0)
    # Few counts give bright clumps more often than a Gaussian does, as Cornish and Fisher say.
    skewness = (spread / level).mul_(2.5).clamp_max_(3).mul_(bright.sign())
    # What the method kept of a spot counts too, as long as it removed a good part of it.
    if rise is not None:
        size = size.add_(bright.mul_(4).clamp_max_(rise))
    return size.div_(spread.clamp_min(1e-4 * level)).sub_(threshold).sub_(skewness, alpha=2.4)


def _local_maximum(image: Tensor) -> Tensor:
    """Over 5 x 5 x 5 voxels."""
    image = functional.pad(image, [2] * 6, value=-1.0)
    for axis in (2, 3, 4):
        for step in (1, 2, 1):
            length = image.shape[axis] - step
            image = torch.maximum(image.narrow(axis, 0, length), image.narrow(axis, step, length))
    return image


def _rise(image: Tensor, detail: Tensor) -> Tensor:
    """How far a voxel stands above the mean of those 4 voxels to each side, along every axis.

    It counts for less where there is much `detail`, as in the folds of a brain or a gut.
    """
    busy = detail.sub_(0.65).mul_(4).clamp_(0, 1)
    padded = functional.pad(image, [4] * 6, mode="replicate")
    sides = padded[:, :, :-8, 4:-4, 4:-4] + padded[:, :, 8:, 4:-4, 4:-4]
    sides = sides.clamp_min_(padded[:, :, 4:-4, :-8, 4:-4] + padded[:, :, 4:-4, 8:, 4:-4])
    sides = sides.clamp_min_(padded[:, :, 4:-4, 4:-4, :-8] + padded[:, :, 4:-4, 4:-4, 8:])
    return image.sub_(sides, alpha=0.5).clamp_min_(0).mul_(busy.mul_(-0.7).add_(1))


def with_activity_kept(result: Tensor, noisy: Tensor, known: Tensor | None = None) -> Tensor:
    """Give each region, each slice that stands out, and the whole image their activity back.

    It goes to the voxels in proportion to their noise, which is where it can have been lost. The
    zeros of a mask get none, and stay zero.
    """
    kept = keep_activity_(result[:, :1].clone(), noisy, measured(noisy) if known is None else known)
    return torch.cat([kept, result[:, 1:]], 1)


def keep_activity_(denoised: Tensor, noisy: Tensor, known: Tensor) -> Tensor:
    """`with_activity_kept` in place, with room for only two more images."""
    removed = denoised.neg_().add_(noisy).masked_fill_(~known, 0)
    weights = wide_mean(removed.square(), 2).masked_fill_(~known, 0).add_(1e-30)
    for axis in (4, 2, 3):
        removed = removed.addcmul_(weights, _slice_offsets(removed, weights, axis), value=-1)
    # The weights' wide mean is needed twice, and is held on its coarse grid in between.
    coarse, shape = coarse_mean(weights, 8), [noisy.shape[2], noisy.shape[3], noisy.shape[4]]
    shares = weights.div_(resampled(coarse, shape, False))
    removed = removed.addcmul_(shares, wide_mean(removed, 8), value=-1)
    weights = shares.mul_(resampled(coarse, shape, False))
    removed = removed.addcmul_(weights, _total(removed) / _total(weights), value=-1)
    return removed.masked_fill_(~known, 0).neg_().add_(noisy)


def _slice_offsets(removed: Tensor, weights: Tensor, axis: int) -> Tensor:
    """For slices across `axis`, judged against the scatter of their own patches."""
    patches, shares = _patch_means(removed, axis), _patch_means(weights, axis)
    totals = patches.sum([2, 3], keepdim=True)
    offsets = totals / shares.sum([2, 3], keepdim=True)
    spread = (patches - offsets * shares).square().sum([2, 3], keepdim=True).sqrt()
    return (offsets * (totals.abs() / spread.clamp_min(1e-15) - 4).clamp(0, 1)).transpose(axis, 4)


def _patch_means(image: Tensor, axis: int) -> Tensor:
    """Of 6 x 6 voxels in each slice across `axis`, which comes last."""
    for other in (4, 3, 2):
        if other != axis:
            image = summed_in_runs(image, 6, other)
    return image.transpose(axis, 4) / 36


def _variance(removed: Tensor, level: Tensor, means: Means) -> Tensor:
    """Of each voxel's noise: that of its surroundings, raised in hot places."""
    # From the mean size, which a lesion or a hot organ nearby raises less than the mean square.
    size, usual = means.wide(removed.abs(), 4), means.wide(level, 4)
    means.require()
    return (level / usual).add_(0.3).mul_(size.pow_(2).mul_(torch.pi / 2 / 1.3)).add_(1e-20)


def _smoothed_inside(image: Tensor, step: int) -> Tensor:
    """Repeating the edge would add up its noise, so beyond the image there is nothing."""
    return smoothed(image, step, "constant")


def _total(image: Tensor) -> Tensor:
    # One axis at a time: runtimes that add in order lose digits over millions of voxels.
    return image.sum(4).sum(3).sum()
