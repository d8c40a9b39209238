"""Changing an image's grid, one axis at a time, by matrices that any runtime can multiply."""

from functools import lru_cache

import torch
from torch import Tensor


def resampled(image: Tensor, shape: list[int], sharp: bool = True) -> Tensor:
    """The same field of view in `shape` voxels, with nothing finer than the coarser grid holds.

    The kernel is Lanczos's if `sharp`, and otherwise a Gaussian, which keeps values positive.
    """
    for axis in (4, 3, 2):
        before, after = image.shape[axis], shape[axis - 2]
        if before != after:
            image = times(image, matrix(before, after, sharp, image), axis)
    return image


def wide_mean(image: Tensor, sigma: int) -> Tensor:
    """Like a Gaussian of `sigma` voxels, by way of a grid that coarse, so any width is quick."""
    shape = [image.shape[2], image.shape[3], image.shape[4]]
    image = coarse_mean(image, sigma)  # which frees the argument, if that was a temporary
    return resampled(image, shape, False)


def coarse_mean(image: Tensor, sigma: int) -> Tensor:
    """The first half of `wide_mean`."""
    shape = [image.shape[2], image.shape[3], image.shape[4]]
    return resampled(image, coarse_shape(shape, sigma), False)


def coarse_shape(shape: list[int], sigma: int) -> list[int]:
    return [(shape[0] - 1) // sigma + 1, (shape[1] - 1) // sigma + 1, (shape[2] - 1) // sigma + 1]


def summed_in_runs(image: Tensor, length: int, axis: int) -> Tensor:
    """The sum of every `length` voxels along `axis`. The last run may be shorter."""
    runs = torch.arange(image.shape[axis], device=image.device) // length
    numbers = torch.arange((image.shape[axis] - 1) // length + 1, device=image.device)
    return times(image, (runs[:, None] == numbers).to(image.dtype), axis)


def times(image: Tensor, weights: Tensor, axis: int) -> Tensor:
    """Each line along `axis` times a matrix. No axis is moved, which would copy the image."""
    if axis == 4:
        return image @ weights
    if axis == 3:
        return weights.t() @ image
    planes = weights.t() @ image.flatten(3)
    return planes.reshape(image.shape[0], image.shape[1], -1, image.shape[3], image.shape[4])


def matrix(before: int, after: int, sharp: bool, like: Tensor) -> Tensor:
    """What resamples a line of `before` voxels to one of `after`. It must not be changed."""
    if torch.jit.is_scripting():
        return _weights(before, after, sharp, like)
    return _remembered_weights(before, after, sharp, like.dtype).to(like.device)


@lru_cache(64)
@torch.inference_mode(False)
def _remembered_weights(before: int, after: int, sharp: bool, dtype: torch.dtype) -> Tensor:
    return _weights(before, after, sharp, torch.empty(0, dtype=dtype))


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
