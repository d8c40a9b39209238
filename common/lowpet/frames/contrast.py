"""Taking the height of known shapes from a frame's own voxels. Images are [x, y, z]."""

import torch
from torch import Tensor

from lowpet.frames.bands import smooth, wide
from lowpet.networks.base import typical_value
from lowpet.steps.resampling import coarse_mean, resampled

REGION_VOXELS = 8
# The inverse variances of the factors that are expected: for the whole frame, and for a region.
WHOLE_RIDGE, REGION_RIDGE = 25, 6


def refitted(estimate: Tensor, frame: Tensor, shapes: list[Tensor]) -> Tensor:
    """The estimate plus the mix of `shapes` that best explains the frame, region by region.

    Every filter lowers a thin vessel or a small lesion, and so bends its curve. A few least-squares
    factors for a whole region undo that, and add little noise. With no shapes from other frames,
    the estimate's own detail stands in.
    """
    left, columns = frame - estimate, torch.stack(shapes or [estimate - wide(estimate, 3)])
    weighted = columns / _variance(estimate, left)
    normal = torch.stack([_region_means(row * columns) for row in weighted], -1)
    right, eye = _region_means(weighted * left), torch.eye(len(columns))
    whole = torch.linalg.solve(
        normal.mean((0, 1, 2)) + eye * WHOLE_RIDGE / left.numel(), right.mean((0, 1, 2))
    )
    factors = whole + torch.linalg.solve(
        normal + eye * REGION_RIDGE / REGION_VOXELS**3, right - normal @ whole
    )
    factors = resampled(factors.movedim(-1, 0)[None], list(left.shape), False)[0]
    return estimate + (columns * factors).sum(0)


def heightened(estimate: Tensor, frame: Tensor) -> Tensor:
    """Refitted to its own detail, where that is too far above its surroundings to be noise."""
    level = wide(estimate.abs(), 3) + 1e-12
    detail = estimate - wide(estimate, 3)
    rise = (smooth(detail, 1) / level).clamp_min(0).square()
    return refitted(estimate, frame, [detail * rise / (rise + 1)])


def _variance(estimate: Tensor, left: Tensor) -> Tensor:
    """As counts have it. Weights from the frame's own scatter would pull a hot vessel down."""
    variance = smooth(estimate.abs(), 1) + 1e-12
    variance += 0.3 * typical_value(variance[None, None])[0, 0]
    return variance * (left.square().sum() / variance.sum() + 1e-12)


def _region_means(images: Tensor) -> Tensor:
    """[image, x, y, z] as [region's x, y, z, image]."""
    return coarse_mean(images[None], REGION_VOXELS)[0].movedim(0, -1)
