"""The noise-level-aware original-resolution network of Li et al. 2022."""

import torch
from torch import Tensor, nn

from lowpet.networks.attention import (
    AttentionBlock,
    ResolutionBlock,
    channels_last,
    convolution,
    image_head,
)
from lowpet.networks.base import typical_value
from lowpet.networks.noise_level import noise_level
from lowpet.networks.windowed import WindowedNetwork


class ORSNet(WindowedNetwork):
    """`blocks` original-resolution blocks of `depth` attention blocks each, plus the input.

    With `embedding`, each window's noise level goes through one small perceptron, whose output
    scales and shifts the max-pooled features before every gate. Without it, this is the paper's
    ablation: the same network, told nothing. The level follows from the counts per unit in the
    input's second channel, and is estimated if there is none.
    """

    def __init__(
        self,
        channels: int = 16,
        blocks: int = 3,
        depth: int = 2,
        embedding: bool = True,
        window: int = 32,
    ) -> None:
        super().__init__(window)
        self.stem = convolution(1, channels)
        self.shallow = AttentionBlock(channels)
        self.blocks = nn.ModuleList(
            ResolutionBlock(channels, depth, max_pool=True) for _ in range(blocks)
        )
        self.head = image_head(channels)
        self.embedding = _Embedding(channels) if embedding else None
        self.uses_counts = embedding

    def forward(self, image: Tensor) -> Tensor:
        scale = typical_value(image[:, :1])
        # A larger unit stands for more counts.
        scaled = torch.cat([image[:, :1] / scale.clamp_min(1e-30), image[:, 1:] * scale], 1)
        return self.restore(scaled) * scale

    def restore_windows(self, windows: Tensor) -> Tensor:
        return self.restore_at_level(windows[:, :1], noise_level(windows))

    def restore_at_level(self, windows: Tensor, levels: Tensor) -> Tensor:
        """Denoise windows whose relative noise levels are `levels`, of shape [batch, 1]."""
        embedding: Tensor | None = None
        if self.embedding is not None:
            embedding = self.embedding(levels)
        features = self.shallow(channels_last(self.stem(windows)))
        for block in self.blocks:
            features = block(features, embedding)
        return windows + self.head(features)


class _Embedding(nn.Module):
    def __init__(self, channels: int) -> None:
        super().__init__()
        self.hidden = nn.Linear(1, 128)
        self.output = nn.Linear(128, 2 * channels)
        nn.init.ones_(self.output.bias[:channels])

    def forward(self, levels: Tensor) -> Tensor:
        # Levels span decades and most are near 0.1; their logarithm spreads them out.
        return self.output(torch.relu(self.hidden(torch.log(10 * levels + 0.1))))
