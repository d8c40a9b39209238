"""A window's relative noise level, from the window alone, in operations that can be exported."""

import torch
from torch import Tensor


def noise_level(windows: Tensor) -> Tensor:
    """1 / sqrt(m) as [batch, 1], where m is the counts per voxel inside the window's Otsu mask.

    An image does not say how many counts a unit stands for. But the square root of a Poisson
    image with k counts a unit has a standard deviation of 1 / (2 sqrt(k)) everywhere, so k is read
    from that. Levels above 1, which only nearly empty windows have, are given as 1.
    """
    positive = windows.clamp_min(0)
    level = (
        2 * _root_noise(positive.sqrt()) / otsu_mean(positive.flatten(1)).clamp_min(1e-12).sqrt()
    )
    return level.clamp_max(1)


def otsu_mean(voxels: Tensor, candidates: int = 16) -> Tensor:
    """The mean of each row's values above its Otsu threshold, as [batch, 1]."""
    shares = torch.arange(1, candidates + 1, device=voxels.device) / (candidates + 1)
    thresholds = voxels.amax(1, keepdim=True) * shares
    above = (voxels[:, None] > thresholds[:, :, None]).to(voxels.dtype)
    share = above.mean(2)
    means = (above * voxels[:, None]).mean(2) / share.clamp_min(1e-12)
    between = (means - voxels.mean(1, keepdim=True)).square() * share / (1 - share).clamp_min(1e-4)
    return means.gather(1, between.argmax(1, keepdim=True))


def _root_noise(roots: Tensor, lag: int = 2) -> Tensor:
    # The alternating sum of a cube's corners cancels smooth structure. Averaging its square root
    # keeps edges from counting for much, and the weights keep air from counting at all. The corners
    # are not adjacent, because reconstruction correlates adjacent voxels' noise.
    difference, weight = roots, roots
    for axis in [2, 3, 4]:
        length = roots.shape[axis] - lag
        far, near = difference.narrow(axis, lag, length), difference.narrow(axis, 0, length)
        difference = far - near
        weight = torch.minimum(weight.narrow(axis, lag, length), weight.narrow(axis, 0, length))
    weight = weight.flatten(1)
    total = (weight * difference.flatten(1).abs().sqrt()).mean(1, keepdim=True)
    typical = (total / weight.mean(1, keepdim=True).clamp_min(1e-12)).square()
    return typical / (0.676 * 8**0.5)  # (E |z|^0.5)^2 is 0.676 for a standard normal z
