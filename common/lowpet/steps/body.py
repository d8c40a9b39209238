"""Where the body is in a frame, and how bright."""

import numpy as np
import torch
from torch import Tensor

from lowpet.networks.smoothing import smoothed
from lowpet.steps.resampling import wide_mean


def tissue_level(image: Tensor) -> Tensor:
    """`lowpet_data.body.tissue_level`, which explains it, for runtimes that have no NumPy."""
    return _level(part(image, _box(image != 0)))


def _level(image: Tensor) -> Tensor:
    """Of an image with no margin of zeros."""
    side = max(2, int((torch.tensor(image.numel()).float() ** (1 / 3) / 40 + 0.5).long()))
    falling = _falling(_block_means(image, side).flatten())
    tissue = falling.clamp_min(0) * (falling <= _hottest_tissue(falling))
    return (tissue.sum() / tissue.sqrt().sum().clamp_min(1e-30)).square()


def scale(image: Tensor) -> Tensor:
    """What a network's input is divided by: the tissue level or, with none, the largest size."""
    level = tissue_level(image)
    return torch.where(level > 0, level, image.abs().max().clamp_min(1e-30))


def unscale_(result: Tensor, scale: Tensor) -> Tensor:
    """To the scan's unit, in place. No voxel is known to better than 0.1% of the tissue level."""
    least = torch.tensor([-3e38, 1e-3], device=result.device)[: result.shape[1]]
    return result.clamp_min_(least.reshape(1, -1, 1, 1, 1)).mul_(scale)


def _falling(values: Tensor) -> Tensor:
    if torch.jit.is_scripting():
        return values.sort(descending=True)[0]
    # NumPy sorts ten times as fast.
    return torch.from_numpy(np.sort(values.numpy(force=True))).flip(0).to(values.device)


def _hottest_tissue(falling: Tensor) -> Tensor:
    size = falling.shape[0]
    ends = torch.arange(max(7 * size // 10, 1), device=falling.device)
    falling = falling.double()
    last, median = falling[ends], falling[ends // 2]
    beyond = falling[(ends * 3 // 2).clamp_max(6 * size // 10)]
    plateau = (median < 3.5 * last) & (falling[ends // 8] < 20 * median)
    plateau = plateau & (last > -2 * falling[size - 1 - ends])
    plateau = plateau & (last * ends > 0.002 * falling.abs().sum())
    cliff = (2 * beyond < last) & (beyond * median < last * last)
    bodies = plateau & (cliff | (falling[72 * size // 100] == 0) & (2 * ends > size))
    spot = size // 80
    cut_out = (10 * (falling == 0).sum() < size) & (falling[:spot].sum() > 0.7 * falling.sum())
    bodies = bodies | plateau & cut_out & ~(bodies & (ends > spot)).any()
    first_large = torch.where(bodies & (ends > 2 * spot), ends, size).min()
    end = torch.minimum(first_large, (bodies * ends).max())
    return (20 * falling[torch.where(bodies.any(), end // 2, 0)]).float()


def body_box(image: Tensor, margin: int = 2) -> list[int]:
    """The start and stop along each axis of the box that holds the body.

    Outside it, no 4 x 4 x 4 block averages 5% of the tissue level, but for lone ones of under 20%,
    which noisy end slices leave in the air. It is measured from the non-zero voxels, so a margin of
    zeros moves it and changes nothing else.
    """
    filled = _box(image != 0)
    inner = part(image, filled)
    blocks, least = _block_means(inner, 4).abs(), 0.05 * _level(inner)
    found = _box((blocks >= least) & (2 * smoothed(blocks, 1, "constant") >= least))
    x0, x1 = _in_voxels(found[0], found[1], filled[0], filled[1], margin)
    y0, y1 = _in_voxels(found[2], found[3], filled[2], filled[3], margin)
    z0, z1 = _in_voxels(found[4], found[5], filled[4], filled[5], margin)
    return [x0, x1, y0, y1, z0, z1]


def _in_voxels(first: int, last: int, start: int, stop: int, margin: int) -> tuple[int, int]:
    """Blocks that are counted from `start`. The last block stands for the voxels left over too."""
    end = start + 4 * last
    return max(start + 4 * first - margin, start), stop if end + 4 > stop else min(
        end + margin, stop
    )


def is_air(scaled: Tensor) -> bool:
    """Whether a part of a frame, in units of the whole frame's tissue level, holds no body."""
    return bool(_block_means(scaled, 4).abs().max() < 0.05)


def air_deviation(air: Tensor) -> Tensor:
    """The error of air that was left as it came: it holds next to nothing but noise."""
    peak = air.abs().max().clamp_min(1e-30)
    return wide_mean((air / peak).pow_(2), 2).sqrt_().mul_(peak)


def part(image: Tensor, box: list[int]) -> Tensor:
    return image[:, :, box[0] : box[1], box[2] : box[3], box[4] : box[5]]


def _box(mask: Tensor) -> list[int]:
    """Around what is true in it, or around all of it if nothing is."""
    ones = mask[0, 0].to(torch.uint8)  # much quicker to reduce than booleans
    across = ones.amax(2)
    x0, x1 = _span(across.amax(1) > 0)
    y0, y1 = _span(across.amax(0) > 0)
    z0, z1 = _span(ones.amax(0).amax(0) > 0)
    return [x0, x1, y0, y1, z0, z1]


def _span(profile: Tensor) -> tuple[int, int]:
    places = (profile | ~profile.any()).nonzero()
    return int(places.min()), int(places.max()) + 1


def _block_means(image: Tensor, side: int) -> Tensor:
    """Voxels at the far ends that fill no block are left out."""
    x, y, z = min(side, image.shape[2]), min(side, image.shape[3]), min(side, image.shape[4])
    nx, ny, nz = image.shape[2] // x, image.shape[3] // y, image.shape[4] // z
    whole = image[0, 0, : nx * x, : ny * y, : nz * z]
    sums = whole.reshape(nx, x, ny, y, nz * z).sum(1).sum(2).reshape(nx, ny, nz, z).sum(3)
    return sums[None, None] / (x * y * z)
