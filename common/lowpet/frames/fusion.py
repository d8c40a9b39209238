"""Letting denoised images of one subject correct each other. They are [image, x, y, z]."""

import torch
from torch import Tensor
from torch.nn import functional

from lowpet.frames.bands import STEPS, smooth

# For each band, the smoothing of the covariance, in blocks of 2 x 2 x 2 voxels.
WINDOWS = ((1,), (1,), (1, 1), (1, 2))
_BLOCKS_AT_ONCE = 4096


def share_detail(images: Tensor, deviation: Tensor, correlation: Tensor, spectra: Tensor) -> None:
    """Remove in place the detail that is both faint and unlike the other images'.

    In each band and place this is a Wiener filter across the images, S / (S + N). S is their own
    covariance there, and N that of the noise they had: `deviation` for each block, `correlation`
    between images and `spectra` for each band. An edge that they share or a plain spot in one of
    them is far above N and stays, while what a network left of each one's noise goes.
    """
    coarser = images.clone()
    detail = images.new_empty(*deviation.shape[1:], len(images), 8)
    for step, window, shares in zip(STEPS, WINDOWS, spectra.T.sqrt(), strict=True):
        for index, image in enumerate(coarser):
            smoother = smooth(image, step)
            detail[..., index, :] = _blocks(image - smoother)
            image.copy_(smoother)
        noise = correlation * shares * shares[:, None]
        _keep_noise(detail, _local_covariance(detail, window), deviation, noise)
        for index, image in enumerate(images):
            image -= _voxels(detail[..., index, :], image.shape)


def block_means(image: Tensor) -> Tensor:
    return _blocks(image).mean(-1)


def _local_covariance(detail: Tensor, window: tuple[int, ...]) -> Tensor:
    count = detail.shape[3]
    covariance = detail @ detail.mT
    for row in range(count):
        for column in range(row + 1):
            mean = smooth(covariance[..., row, column], *window) / 8
            covariance[..., row, column] = covariance[..., column, row] = mean
    return covariance


def _keep_noise(detail: Tensor, covariance: Tensor, deviation: Tensor, noise: Tensor) -> None:
    flat = detail.flatten(0, 2), covariance.flatten(0, 2), deviation.flatten(1).T[..., None]
    for voxels, signal, scale in zip(*(each.split(_BLOCKS_AT_ONCE) for each in flat), strict=True):
        total = signal / scale / scale.mT + noise
        total.diagonal(dim1=1, dim2=2).mul_(1 + 1e-5)  # float32 would lose N beside a clean edge
        voxels.copy_(scale * (noise @ torch.linalg.solve(total, voxels / scale)))


def _blocks(image: Tensor) -> Tensor:
    """[x / 2, y / 2, z / 2, 8]."""
    x, y, z = image.shape
    even = functional.pad(image[None], [0, z % 2, 0, y % 2, 0, x % 2], mode="replicate")[0]
    cubes = even.reshape((x + 1) // 2, 2, (y + 1) // 2, 2, (z + 1) // 2, 2)
    return cubes.permute(0, 2, 4, 1, 3, 5).flatten(3)


def _voxels(blocks: Tensor, shape: torch.Size) -> Tensor:
    x, y, z, _ = blocks.shape
    even = blocks.reshape(x, y, z, 2, 2, 2).permute(0, 3, 1, 4, 2, 5).reshape(2 * x, 2 * y, 2 * z)
    return even[: shape[0], : shape[1], : shape[2]]
