"""The blocks that ORSNet and MPRNet are built from (Zamir et al. 2021), in 3D."""

import torch
from torch import Tensor, nn


def convolution(inputs: int, outputs: int, size: int = 3) -> nn.Conv3d:
    return nn.Conv3d(inputs, outputs, size, padding=size // 2, bias=False)


def image_head(channels: int) -> nn.Conv3d:
    """Features to a correction of the image. It starts at zero, so a new network does no harm."""
    head = convolution(channels, 1)
    nn.init.zeros_(head.weight)
    return head


def channels_last(features: Tensor) -> Tensor:
    """The same tensor with its channels innermost, which CPUs convolve about twice as fast."""
    return features.permute(0, 2, 3, 4, 1).contiguous().permute(0, 4, 1, 2, 3)


class AttentionBlock(nn.Module):
    """Convolution, PReLU, convolution, a gate on each channel, and a skip.

    The gate reads each channel's mean over the window or, with `max_pool`, its maximum.
    `embedding` is [batch, 2 x channels]: its halves scale and shift what the gate reads.
    """

    def __init__(self, channels: int, max_pool: bool = False) -> None:
        super().__init__()
        self.max_pool = max_pool
        self.body = nn.Sequential(
            convolution(channels, channels), nn.PReLU(), convolution(channels, channels)
        )
        squeezed = max(channels // 4, 1)
        self.gate = nn.Sequential(
            nn.Linear(channels, squeezed, bias=False),
            nn.ReLU(),
            nn.Linear(squeezed, channels, bias=False),
            nn.Sigmoid(),
        )

    def forward(self, features: Tensor, embedding: Tensor | None = None) -> Tensor:
        change = self.body(features)
        voxels = change.permute(0, 2, 3, 4, 1).flatten(1, 3)
        pooled = voxels.amax(1) if self.max_pool else voxels.mean(1)
        if embedding is not None:
            scale, shift = embedding.chunk(2, dim=1)
            pooled = pooled * scale + shift
        return torch.addcmul(features, change, self.gate(pooled)[:, :, None, None, None])


class ResolutionBlock(nn.Module):
    """An original-resolution block: `depth` attention blocks, a convolution and a skip."""

    def __init__(self, channels: int, depth: int, max_pool: bool = False) -> None:
        super().__init__()
        self.blocks = nn.ModuleList(AttentionBlock(channels, max_pool) for _ in range(depth))
        self.tail = convolution(channels, channels)

    def forward(self, features: Tensor, embedding: Tensor | None = None) -> Tensor:
        change = features
        for block in self.blocks:
            change = block(change, embedding)
        return features + self.tail(change)
