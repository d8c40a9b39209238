"""Small binomial filters on [batch, channel, x, y, z], quick on any device and exportable."""

from torch import Tensor
from torch.nn import functional


def smoothed(image: Tensor, step: int) -> Tensor:
    """The (1, 2, 1) / 4 filter along each axis, between voxels `step` apart."""
    padded, far = functional.pad(image, [step] * 6, mode="replicate"), 2 * step
    padded = padded[:, :, :-far] + padded[:, :, far:] + 2 * padded[:, :, step:-step]
    padded = padded[:, :, :, :-far] + padded[:, :, :, far:] + 2 * padded[:, :, :, step:-step]
    padded = padded[..., :-far] + padded[..., far:] + 2 * padded[..., step:-step]
    return padded / 64


def local_mean(image: Tensor) -> Tensor:
    """A weighted mean over 7 x 7 x 7 voxels, like a Gaussian with a sigma of 1.6."""
    return smoothed(smoothed(image, 1), 2)
