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


def convolve_upsampled(coarse: Tensor, weight: Tensor) -> Tensor:
    """`conv2d(upsample(coarse), weight, padding=1)` for a 3 x 3 kernel, quicker on small patches.

    Both are linear, so the channels can be mixed first, at a quarter of the pixels. One matrix per
    axis then upsamples, shifts and adds the nine taps. Its cost grows with the patch's side.
    """
    batch, _, height, width = coarse.shape
    taps = functional.conv2d(coarse, weight.permute(3, 2, 0, 1).flatten(0, 2)[:, :, None, None])
    rows = _tap_matrix(width, coarse) @ taps.permute(0, 2, 3, 1).reshape(
        batch * height, 3 * width, -1
    )
    rows = rows.reshape(batch, height, 2 * width, 3, -1).transpose(2, 3)
    fine = _tap_matrix(height, coarse) @ rows.reshape(batch, 3 * height, -1)
    return fine.reshape(batch, 2 * height, 2 * width, -1).permute(0, 3, 1, 2)


def _tap_matrix(length: int, like: Tensor) -> Tensor:
    """[1, fine pixel, coarse pixel x tap]: what each coarse pixel gives through each tap."""
    identity = torch.eye(length, dtype=like.dtype, device=like.device)[None, None]
    upsampled = functional.interpolate(
        identity, [2 * length, length], mode="bicubic", align_corners=False
    )
    return functional.pad(upsampled[0], [0, 0, 1, 1]).unfold(1, 3, 1).flatten(2)
