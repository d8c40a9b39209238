"""Telling the zeros of a mask from those of noise."""

import torch
from torch import Tensor

from lowpet.networks.smoothing import smoothed


def measured(image: Tensor) -> Tensor:
    """False where a mask or the field of view has set the image to zero.

    Noise gives zeros too, where counts are few or values were clipped or rounded, and those are to
    be filled. It then also gives values just above zero. So without such values every zero is a
    mask's; with them, only the zeros of empty regions are; and among scattered counts, none is.
    """
    filled, size = image != 0, image.abs()
    if bool(filled.all()):
        return filled
    share = smoothed(filled.to(image.dtype), 1)
    if bool((size * (share < 0.3)).sum() > 0.03 * size.sum()):
        return torch.ones_like(filled)
    least = torch.where(filled, size, size.max()).min()
    faint = filled & ((size * share < 0.25 * smoothed(size, 1)) | (size == least))
    if bool(faint.sum() < 0.05 * ((share > 0) & ~filled).sum()):
        return filled
    return filled | (smoothed(smoothed((share == 0).to(image.dtype), 1), 2) == 0)
