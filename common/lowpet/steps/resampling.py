"""Changing an image's grid, one axis at a time, by matrices that any runtime can multiply."""

import torch
from torch import Tensor


def resampled(image: Tensor, shape: list[int], sharp: bool = True) -> Tensor:
    """The same field of view in `shape` voxels, with nothing finer than the coarser grid holds.

    The kernel is Lanczos's if `sharp`, and otherwise a Gaussian, which keeps values positive.
    """
    # Each product turns the last axis into the first.
    for size in (shape[2], shape[1], shape[0]):
        if size != image.shape[4]:
            image = image @ _weights(image.shape[4], size, sharp, image)
        image = image.permute(0, 1, 4, 2, 3)
    return image.contiguous()


def wide_mean(image: Tensor, sigma: int) -> Tensor:
    """Like a Gaussian of `sigma` voxels, by way of a grid that coarse, so any width is quick."""
    shape = [image.shape[2], image.shape[3], image.shape[4]]
    x, y, z = image.shape[2] - 1, image.shape[3] - 1, image.shape[4] - 1
    coarse = [x // sigma + 1, y // sigma + 1, z // sigma + 1]
    return resampled(resampled(image, coarse, False), shape, False)


def _weights(before: int, after: int, sharp: bool, like: Tensor) -> Tensor:
    old = (torch.arange(before, device=like.device).to(like.dtype) + 0.5) / before
    new = (torch.arange(after, device=like.device).to(like.dtype) + 0.5) / after
    apart = (old[:, None] - new).abs() * min(before, after)
    if sharp:
        angle = (torch.pi * apart).clamp_min(1e-4)
        weights = angle.sin() * (angle / 6).sin() / angle.square()
    else:
        weights = (-apart.clamp_max(4).square()).exp()
    weights = weights * (apart < (6 if sharp else 3))
    return weights / weights.sum(0)
