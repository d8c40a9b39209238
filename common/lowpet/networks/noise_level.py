"""A window's relative noise level (Li et al. 2022), in operations that can be exported."""

import torch
from torch import Tensor


def noise_level(windows: Tensor) -> Tensor:
    """1 / sqrt(m) as [batch, 1], where m is the counts per voxel inside the window's Otsu mask.

    A second channel holds k, the counts that a unit of the first stands for. Where that is absent
    or zero, k is estimated: the square root of a Poisson image has a standard deviation of
    1 / (2 sqrt(k)) everywhere. Levels above 1, which only nearly empty windows have, become 1.
    """
    positive = windows[:, :1].clamp_min(0)
    noise = 2 * _root_noise(positive.sqrt())
    if windows.shape[1] > 1:
        known = windows[:, 1:].flatten(1).amax(1, keepdim=True)  # an inferer may pad it with zeros
        noise = torch.where(known > 0, known.clamp_min(1e-30).rsqrt(), noise)
    return (noise / otsu_mean(positive.flatten(1)).clamp_min(1e-12).sqrt()).clamp_max(1)


def apparent_counts(image: Tensor) -> float:
    """The Poisson counts that a whole [x, y, z] image is as noisy as, by the same estimate.

    It is zero for an image that is too thin to tell, or that has no noise.
    """
    if min(image.shape) < 3:
        return 0.0
    positive = image.clamp_min(0)
    noise = 2 * float(_root_noise(positive[None, None, ::2, ::2, ::2].sqrt(), lag=1))
    return float(positive.sum()) / noise**2 if noise else 0.0


def otsu_mean(voxels: Tensor, candidates: int = 16) -> Tensor:
    """The mean of each row's values above its Otsu threshold, as [batch, 1]."""
    # Not `shares`: the ONNX exporter would give its shape to the variable in `steps.removed`.
    of_peak = torch.arange(1, candidates + 1, device=voxels.device) / (candidates + 1)
    thresholds = voxels.amax(1, keepdim=True) * of_peak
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
