"""The 2D and 2.5D U-Nets of Amirrashedi et al. 2021, plain and residual."""

from collections.abc import Sequence
from itertools import pairwise
from typing import cast

import torch
from torch import Tensor, nn
from torch.nn import functional

from lowpet.networks.base import VolumeNetwork
from lowpet.networks.bicubic import BicubicUpsample, convolve_upsampled


class UNet(VolumeNetwork):
    """Denoises each transaxial slice from `slices` neighbouring ones: 1 is 2D and 3 is 2.5D.

    A `residual` network predicts the difference from the input. In evaluation mode the end slices
    stand in for their missing neighbours. In training mode only slices that have all their
    neighbours are computed, so a patch 3 slices deep gives its central slice.
    """

    def __init__(
        self, slices: int = 3, residual: bool = True, widths: Sequence[int] = (32, 64, 128, 256)
    ) -> None:
        if slices < 1 or slices % 2 == 0:
            raise ValueError(f"slices must be odd, such as 1 or 3, not {slices}")
        coarsest = 2 ** (len(widths) - 1)
        reach = 9 * coarsest - 6
        super().__init__(multiple=(coarsest, coarsest, 1), reach=(reach, reach, slices // 2))
        self.slices = slices
        self.residual = residual
        self.stem = _level(slices, widths[0])
        steps = list(pairwise(widths))
        self.encoder = nn.ModuleList(_level(fine, coarse, stride=2) for fine, coarse in steps)
        self.decoder = nn.ModuleList(_Merge(coarse, fine) for fine, coarse in reversed(steps))
        self.head = nn.Conv2d(widths[0], 1, 1)
        if residual:
            for parameter in self.head.parameters():
                nn.init.zeros_(parameter)

    def restore_padded(self, scaled: Tensor) -> Tensor:
        margin = self.slices // 2
        if not self.training:
            scaled = functional.pad(scaled, [margin, margin, 0, 0, 0, 0], mode="replicate")
        planes = scaled[:, 0].permute(0, 3, 1, 2)
        depth = planes.shape[1] - 2 * margin
        stacks = torch.stack([planes[:, z : z + depth] for z in range(self.slices)], dim=4)
        stacks = stacks.flatten(0, 1).permute(0, 3, 1, 2)  # channels-last, which CPUs prefer
        if self.training:
            restored = self._restore_slices(stacks)
        else:
            # A few slices at a time stay in the cache, and bound the memory of any volume.
            restored = torch.cat([self._restore_with_rim(few) for few in stacks.split(8)])
        return restored.reshape(-1, depth, 1, planes.shape[2], planes.shape[3]).permute(
            0, 2, 3, 4, 1
        )

    def _restore_with_rim(self, stacks: Tensor) -> Tensor:
        """Convolutions pad with zeros, so a plain network would darken tissue at a slice's edge."""
        rim = self.multiple[0] // 2
        if self.residual or rim == 0:
            return self._restore_slices(stacks)
        for axis in [2, 3]:
            first, last = (
                stacks.narrow(axis, 0, rim),
                stacks.narrow(axis, stacks.shape[axis] - rim, rim),
            )
            stacks = torch.cat([first.flip(axis), stacks, last.flip(axis)], dim=axis)
        return self._restore_slices(stacks)[:, rim:-rim, rim:-rim]

    def _restore_slices(self, stacks: Tensor) -> Tensor:
        features = self.stem(stacks)
        skips: list[Tensor] = []
        for down in self.encoder:
            skips.append(features)
            features = down(features)
        for index, merge in enumerate(self.decoder):
            features = merge(features, skips[len(skips) - 1 - index])
        # Written out, because a 1 x 1 convolution rounds differently with one thread and with two.
        bias = self.head.bias
        assert bias is not None
        output = (features * self.head.weight).sum(1) + bias
        return output + stacks[:, self.slices // 2] if self.residual else output


class _Block(nn.Module):
    """Convolution, batch norm and ELU. A norm that is frozen is folded into the convolution."""

    def __init__(self, inputs: int, outputs: int, stride: int = 1) -> None:
        super().__init__()
        self.stride = stride
        self.convolution = nn.Conv2d(inputs, outputs, 3, stride, padding=1, bias=False)
        self.norm = nn.BatchNorm2d(outputs)

    def forward(self, features: Tensor) -> Tensor:
        weight, bias = self.kernel()
        return self.activate(functional.conv2d(features, weight, bias, self.stride, 1))

    def kernel(self) -> tuple[Tensor, Tensor | None]:
        if self.norm.training:
            return self.convolution.weight, None
        mean, variance = self.norm.running_mean, self.norm.running_var
        assert mean is not None
        assert variance is not None
        gain = self.norm.weight / (variance + self.norm.eps).sqrt()
        return self.convolution.weight * gain[:, None, None, None], self.norm.bias - mean * gain

    def activate(self, convolved: Tensor) -> Tensor:
        if self.norm.training:
            convolved = self.norm(convolved)
        return functional.elu(convolved, inplace=True)


class _Merge(nn.Module):
    """One level of the decoder: two blocks on the upsampled features and the skip, concatenated."""

    def __init__(self, coarse: int, fine: int) -> None:
        super().__init__()
        self.upsample = BicubicUpsample(coarse)
        self.level = _level(coarse + fine, fine)

    def forward(self, coarse: Tensor, skip: Tensor) -> Tensor:
        if self.training and coarse.is_cpu:
            return self.level[1](self._first_block_quickly(coarse, skip))
        return self.level(torch.cat([self.upsample(coarse), skip], dim=1))

    @torch.jit.unused
    def _first_block_quickly(self, coarse: Tensor, skip: Tensor) -> Tensor:
        block = cast(_Block, self.level[0])
        weight, bias = block.kernel()
        of_coarse, of_skip = weight.split([coarse.shape[1], skip.shape[1]], dim=1)
        convolved = functional.conv2d(skip, of_skip, bias, padding=1)
        return block.activate(convolved + convolve_upsampled(coarse, of_coarse))


def _level(inputs: int, outputs: int, stride: int = 1) -> nn.Sequential:
    return nn.Sequential(_Block(inputs, outputs, stride), _Block(outputs, outputs))
