"""The multi-stage progressive restoration network (Zamir et al. 2021), in 3D."""

from collections.abc import Sequence
from itertools import pairwise

import torch
from torch import Tensor, nn
from torch.nn import functional

from lowpet.networks.attention import (
    AttentionBlock,
    ResolutionBlock,
    channels_last,
    convolution,
    image_head,
)
from lowpet.networks.windowed import WindowedNetwork


class MPRNet(WindowedNetwork):
    """Two encoder-decoder stages of the given `widths`, then an original-resolution stage.

    Each early stage makes its own image, and hands on the features that this image picks out
    (supervised attention) and those of each of its levels (cross-stage fusion). The last stage has
    `channels` channels, and one block of `depth` attention blocks per level. In training mode the
    output's channels are the images of stages 3, 2 and 1, so that a loss can see all of them.
    """

    def __init__(
        self,
        widths: Sequence[int] = (8, 16, 24),
        channels: int = 16,
        depth: int = 1,
        level_depth: int = 1,
        window: int = 32,
    ) -> None:
        super().__init__(window, multiple=2 ** (len(widths) - 1))
        fine = widths[0]
        self.stems = nn.ModuleList(_Stem(fine) for _ in range(3))
        self.first = _EncoderDecoder(widths, level_depth)
        self.second = _EncoderDecoder(widths, level_depth)
        self.join_second = convolution(2 * fine, fine)
        self.join_last = convolution(2 * fine, channels)
        self.fuse_second = nn.ModuleList(convolution(2 * width, width, 1) for width in widths)
        self.fuse_last = nn.ModuleList(convolution(2 * width, channels, 1) for width in widths)
        self.blocks = nn.ModuleList(ResolutionBlock(channels, depth) for _ in widths)
        self.head = image_head(channels)

    def restore_windows(self, windows: Tensor) -> Tensor:
        first, attended, levels = self.first(windows, self.stems[0](windows), None)

        features = self.join_second(torch.cat([self.stems[1](windows), attended], dim=1))
        fused = [fuse(levels[index]) for index, fuse in enumerate(self.fuse_second)]
        second, attended, levels = self.second(windows, features, fused)

        features = self.join_last(torch.cat([self.stems[2](windows), attended], dim=1))
        fused = [fuse(levels[index]) for index, fuse in enumerate(self.fuse_last)]
        for index, block in enumerate(self.blocks):
            coarse = fused[index]
            for _ in range(index):
                coarse = _upsample(coarse)
            features = block(features) + coarse
        return torch.cat([windows + self.head(features), second, first], dim=1)


class _Stem(nn.Module):
    def __init__(self, channels: int) -> None:
        super().__init__()
        self.convolution = convolution(1, channels)
        self.attention = AttentionBlock(channels)

    def forward(self, windows: Tensor) -> Tensor:
        return self.attention(channels_last(self.convolution(windows)))


class _EncoderDecoder(nn.Module):
    """One early stage. Gives its image, its attended features, and each level's features."""

    def __init__(self, widths: Sequence[int], depth: int) -> None:
        super().__init__()
        steps = list(pairwise(widths))
        downs = [nn.Sequential(nn.AvgPool3d(2), convolution(a, b, 1)) for a, b in steps]
        self.encoder = nn.ModuleList(
            nn.Sequential(down, *(AttentionBlock(width) for _ in range(depth)))
            for down, width in zip([nn.Identity(), *downs], widths, strict=True)
        )
        self.bottom = nn.Sequential(*(AttentionBlock(widths[-1]) for _ in range(depth)))
        self.decoder = nn.ModuleList(_Merge(b, a, depth) for a, b in reversed(steps))
        self.head = image_head(widths[0])
        self.attention = convolution(1, widths[0], 1)
        self.attended = convolution(widths[0], widths[0], 1)

    def forward(
        self, windows: Tensor, features: Tensor, fused: list[Tensor] | None
    ) -> tuple[Tensor, Tensor, list[Tensor]]:
        encoded: list[Tensor] = []
        for index, level in enumerate(self.encoder):
            features = level(features)
            if fused is not None:
                features = features + fused[index]
            encoded.append(features)
        features = self.bottom(features)
        levels = [torch.cat([encoded[-1], features], dim=1)]
        for index, merge in enumerate(self.decoder):
            skip = encoded[len(encoded) - 2 - index]
            features = merge(features, skip)
            levels = [torch.cat([skip, features], dim=1)] + levels  # noqa: RUF005 (TorchScript)
        image = windows + self.head(features)
        mask = torch.sigmoid(self.attention(image))
        return image, features + self.attended(features) * mask, levels


class _Merge(nn.Module):
    """One level of a decoder."""

    def __init__(self, coarse: int, fine: int, depth: int) -> None:
        super().__init__()
        self.narrow = convolution(coarse, fine, 1)
        self.skip = AttentionBlock(fine)
        self.level = nn.Sequential(*(AttentionBlock(fine) for _ in range(depth)))

    def forward(self, coarse: Tensor, skip: Tensor) -> Tensor:
        return self.level(self.skip(skip) + _upsample(self.narrow(coarse)))


def _upsample(features: Tensor) -> Tensor:
    return functional.interpolate(features, scale_factor=2.0, mode="trilinear", align_corners=False)
