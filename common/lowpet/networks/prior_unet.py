"""The 3D U-Net that the deep image prior fits to one scan."""

from collections.abc import Sequence
from itertools import pairwise

import torch
from torch import Tensor, nn
from torch.nn import functional

from lowpet.networks.attention import channels_last


class PriorUNet(nn.Module):
    """Maps two channels of any size to one. Its weights come from `seed`; its output starts at 0.

    As in Cui et al. 2019: strided convolutions down, trilinear interpolation up, added skips.
    """

    def __init__(self, widths: Sequence[int] = (8, 16, 32), seed: int = 0) -> None:
        super().__init__()
        steps = list(pairwise(widths))
        self.stem = _level(2, widths[0], 1)
        self.encoder = nn.ModuleList(_level(fine, coarse, 2) for fine, coarse in steps)
        self.narrow = nn.ModuleList(nn.Conv3d(coarse, fine, 1) for fine, coarse in steps)
        self.decoder = nn.ModuleList(_level(fine, fine, 1) for fine, _ in steps)
        self.head = nn.Conv3d(widths[0], 1, 1)
        self.multiple = (2 ** len(steps),) * 3
        self.reach = (4 * 2 ** len(steps),) * 3
        generator = torch.Generator().manual_seed(seed)
        for name, parameter in self.named_parameters():
            if name.startswith("head") or name.endswith("bias"):
                nn.init.zeros_(parameter)
            else:
                nn.init.kaiming_uniform_(parameter, nonlinearity="linear", generator=generator)

    def forward(self, image: Tensor) -> Tensor:
        levels = [self.stem(channels_last(image))]
        for down in self.encoder:
            levels.append(down(levels[-1]))
        features = levels.pop()
        for narrow, merge in zip(self.narrow[::-1], self.decoder[::-1], strict=True):
            skip = levels.pop()
            coarse = functional.interpolate(narrow(features), skip.shape[2:], mode="trilinear")
            features = merge(skip + coarse)
        return self.head(features)


def _level(inputs: int, outputs: int, stride: int) -> nn.Sequential:
    return nn.Sequential(nn.Conv3d(inputs, outputs, 3, stride, padding=1), nn.ELU(inplace=True))
