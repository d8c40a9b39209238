"""Telling the zeros of a mask from those of noise."""

from collections.abc import Callable
from functools import partial

import torch
from torch import Tensor

from lowpet.networks.smoothing import smoothed

_SLAB_VOXELS = 2_000_000


def measured(image: Tensor) -> Tensor:
    """False where a mask or the field of view has set the image to zero.

    Noise gives zeros too, where counts are few or values were clipped or rounded, and those are to
    be filled. It then also gives values just above zero. So without such values every zero is a
    mask's; with them, only the zeros of empty regions are; and among scattered counts, none is.
    """
    filled = image != 0
    if bool(filled.to(torch.uint8).min() > 0):  # much quicker to reduce than booleans
        return filled
    least = image.abs().masked_fill_(~filled, 3e38).min()
    if torch.jit.is_scripting():
        sums = _plane_sums(image, least)
    else:
        sums = _in_slabs(partial(_plane_sums, least=least), image, 1)
    sums = sums.sum([0, 2])
    activity, scattered, faint, bordering = sums[0], sums[1], sums[2], sums[3]
    if bool(scattered > 0.03 * activity):
        return torch.ones_like(filled)
    if bool(faint < 0.05 * bordering):
        return filled
    if torch.jit.is_scripting():
        return _outside_empty_regions(image)
    return _in_slabs(_outside_empty_regions, image, 4)


def _plane_sums(image: Tensor, least: Tensor) -> Tensor:
    """[1, 4, x]: all activity, that of lone voxels, the faint voxels, the zeros beside values."""
    size = image.abs()
    filled = size.sign()
    share = smoothed(filled, 1)
    faint = (size * share < 0.25 * smoothed(size, 1)) | (size == least)
    terms = [size, size * (share < 0.3), filled * faint, share.sign() - filled]
    return torch.cat([term.sum([3, 4]) for term in terms], 1)


def _outside_empty_regions(image: Tensor) -> Tensor:
    filled = image.abs().sign()
    empty = 1 - smoothed(filled, 1).sign()
    return (filled > 0) | (smoothed(smoothed(empty, 1), 2) == 0)


def _in_slabs(function: Callable[[Tensor], Tensor], image: Tensor, reach: int) -> Tensor:
    """`function` of the image, along x, as its temporaries would not fit for a total-body scan."""
    thickness, pieces = max(_SLAB_VOXELS // image[0, 0, 0].numel(), 4 * reach), []
    for start in range(0, image.shape[2], thickness):
        first, stop = max(start - reach, 0), start + thickness
        pieces.append(
            function(image[:, :, first : stop + reach])[:, :, start - first : stop - first]
        )
    return torch.cat(pieces, 2)
