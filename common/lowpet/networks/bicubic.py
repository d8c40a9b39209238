"""Bicubic upsampling by two, several times quicker than torch's on a CPU, backward too."""

import torch
from torch import Tensor, nn
from torch.nn import functional

# Keys' cubic with a = -0.75, as torch uses, at distances 1.75, 1.25, ..., -1.75.
_TAPS = torch.tensor([-9, -27, 67, 225, 225, 67, -27, -9]) / 256


class BicubicUpsample(nn.Module):
    """`interpolate(scale_factor=2, mode="bicubic")` as a depthwise transposed convolution."""

    kernel: Tensor

    def __init__(self, channels: int) -> None:
        super().__init__()
        self.channels = channels
        kernel = torch.outer(_TAPS, _TAPS).repeat(channels, 1, 1, 1)
        self.register_buffer("kernel", kernel, persistent=False)

    def forward(self, features: Tensor) -> Tensor:
        padded = functional.pad(features, [2, 2, 2, 2], mode="replicate")
        return functional.conv_transpose2d(
            padded, self.kernel, stride=2, padding=7, groups=self.channels
        )
