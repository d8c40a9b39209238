"""Holding an estimate of a frame, [x, y, z], to what that frame measured."""

import numpy as np
import torch
from scipy.sparse import csgraph
from torch import Tensor

from lowpet.frames.bands import bands, smooth, wide
from lowpet.networks.smoothing import smoothed
from lowpet.steps.removed import spot_spread

# The correlation of edges is below 0.1 between subjects, and 0.5 to 0.9 within one.
ALIKE = 0.35
# The two coarse bands' share of white noise, over the finest band's. No scan's noise has less.
WHITE = 0.015
SPOT_DEVIATIONS = 4.5


def likeness(images: Tensor) -> Tensor:
    """[image, image]: the correlation of denoised images' edges, faint and bright ones alike."""
    edges = torch.stack([_edges(image)[::2, ::2, ::2].flatten() for image in images])
    edges /= edges.norm(dim=1, keepdim=True).clamp_min(1e-20)
    return edges @ edges.T


def families(likeness: Tensor) -> list[np.ndarray]:
    """The sets of images that are alike, directly or by way of another."""
    count, labels = csgraph.connected_components((likeness > ALIKE).numpy())
    return [np.flatnonzero(labels == label) for label in range(count)]


def support(likeness: Tensor, counts: Tensor) -> Tensor:
    """From 0 to 1, how much each image can learn from others that are alike and no noisier."""
    others = (likeness.clamp_min(0) ** 4).fill_diagonal_(0)
    return (1.5 * others * (counts / counts[:, None]).clamp_max(2)).sum(1).clamp_max(1)


def _edges(image: Tensor) -> Tensor:
    light = smooth(image, 1)
    detail = light - smooth(light, 1, 2)
    squares = detail.square()
    return detail / (wide(squares, 4) + 0.01 * squares.mean() + 1e-20).sqrt()


def fits(estimate: Tensor, frame: Tensor, spectrum: Tensor) -> bool:
    """Whether what the estimate leaves over is noise, by its coarse detail beside its finer.

    A method hides the noise that it leaves in, so smooth noise can give eight times what `spectrum`
    says. Its energy then falls evenly from band to band, where a misfit's is in the coarse ones.
    """
    squares = [band.square() for band in bands(frame - estimate)]
    energy = wide(squares[0], 4)
    weights = 1 / (energy + energy.mean() + 1e-20)
    finest, fine, *others = ((each * weights).sum() + 1e-20 for each in squares)
    coarse = sum(others)
    expected = finest * max(float(spectrum[2:].sum() / spectrum[0]), WHITE)
    # The bound holds for white, smoothed, OSEM and penalised noise.
    is_even = coarse / fine < 1 + 35 * fine / finest
    return bool(coarse < (10 if is_even else 2) * expected)


def own_spots(estimate: Tensor, frame: Tensor) -> Tensor:
    """The spots, hot or cold, that stand out of what the estimate leaves over.

    Only the frame's own voxels count as evidence, since the estimate's come from other frames.
    """
    left, level = frame - estimate, smooth(estimate.abs(), 1) + 1e-6
    variance = wide(left.square(), 5) * (1 + level / wide(level, 5)) / 2 + 1e-12
    for others in ((0, 1), (0, 2), (1, 2)):  # the scanner's end slices are noisier
        planes = left.square().sum(others, keepdim=True) / variance.sum(others, keepdim=True)
        variance *= planes.clamp_min(1)
    noise, spots = variance.sqrt(), torch.zeros_like(left)
    finest, around = _inside(left, 1), wide(noise, 12)[None, None]
    # With few counts, one bright voxel would pass for a spot.
    narrow = _inside(left.clamp(-3 * noise, 3 * noise), 1, 1)
    for step, sharper, least in ((2, _inside(finest, 1), 0.06), (1, finest, 0.09)):
        found = _inside(narrow, step)
        spread = spot_spread(found.abs()[None, None], noise[None, None], around)[0, 0]
        spread = spread.maximum(least * noise)
        # Few counts give bright clumps more often than a Gaussian does.
        needed = SPOT_DEVIATIONS + 4 * (spread / level).clamp_max(1) * (found > 0)
        excess = (found.abs() / spread.clamp_min(1e-4 * level) - needed).clamp(0, 0.3)
        if excess.any():
            spots.lerp_(sharper, (wide(excess, 2) * 800).clamp_max(1))
    return spots


def _inside(image: Tensor, *steps: int) -> Tensor:
    """Repeating the edge would add up its noise."""
    for step in steps:
        image = smoothed(image[None, None], step, "constant")[0, 0]
    return image
