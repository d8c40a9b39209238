"""Small binomial filters on [batch, channel, x, y, z], quick on any device and exportable."""

from torch import Tensor
from torch.nn import functional


def smoothed(image: Tensor, step: int, edge: str = "replicate") -> Tensor:
    """The (1, 2, 1) / 4 filter along each axis, between voxels `step` apart."""
    padded, far = functional.pad(image, [step] * 6, mode=edge), 2 * step
    padded = (padded[:, :, :-far] + padded[:, :, far:]).add_(padded[:, :, step:-step], alpha=2)
    padded = (padded[..., :-far, :] + padded[..., far:, :]).add_(
        padded[..., step:-step, :], alpha=2
    )
    return (padded[..., :-far] + padded[..., far:]).add_(padded[..., step:-step], alpha=2).div_(64)


def local_mean(image: Tensor) -> Tensor:
    """A weighted mean over 7 x 7 x 7 voxels, like a Gaussian with a sigma of 1.6."""
    return smoothed(smoothed(image, 1), 2)
