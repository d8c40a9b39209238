"""Random numbers and filters that differ from patch to patch of a [batch, 1, x, y, z] tensor."""

import math

import torch
from torch import Tensor

VOXELS = (2, 3, 4)


def uniform(patches: Tensor, low: float, high: float) -> Tensor:
    """One number for each patch."""
    return low + (high - low) * torch.rand(len(patches), 1, 1, 1, 1, device=patches.device)


def log_uniform(patches: Tensor, low: float, high: float) -> Tensor:
    return uniform(patches, math.log(low), math.log(high)).exp()


def squared_frequencies(patches: Tensor) -> Tensor:
    """[3, *spectrum]: along each axis, in radians per voxel."""
    x, y, z = patches.shape[2:]
    axes = [torch.fft.fftfreq(x), torch.fft.fftfreq(y), torch.fft.rfftfreq(z)]
    return (2 * math.pi * torch.stack(torch.meshgrid(axes, indexing="ij"))).square().to(patches)


def gaussian_spectrum(patches: Tensor, sigma_voxels: Tensor) -> Tensor:
    return (-0.5 * sigma_voxels.square() * squared_frequencies(patches).sum(0)).exp()


def filtered(patches: Tensor, spectrum: Tensor) -> Tensor:
    product = torch.fft.rfftn(patches, dim=VOXELS) * spectrum
    return torch.fft.irfftn(product, patches.shape[2:], dim=VOXELS)


def unit_variance(noise: Tensor) -> Tensor:
    return noise / noise.std(dim=VOXELS, keepdim=True).clamp_min(1e-12)
