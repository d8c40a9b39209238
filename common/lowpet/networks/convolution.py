"""A 3D convolution that is quick on a CPU."""

import torch
from torch import Tensor, nn
from torch.nn import functional

# Winograd's F(4, 3), as Lavin and Gray 2016 give it: 4 outputs from 6 products, not 12.
# fmt: off
_INPUTS = [[4, 0, -5, 0, 1, 0], [0, -4, -4, 1, 1, 0], [0, 4, -4, -1, 1, 0],
           [0, -2, -1, 2, 1, 0], [0, 2, -1, -2, 1, 0], [0, 4, 0, -5, 0, 1]]
_KERNEL = [[6, 0, 0], [-4, -4, -4], [-4, 4, -4], [1, 2, 4], [1, -2, 4], [0, 0, 24]]
_OUTPUTS = [[1, 1, 1, 1, 1, 0], [0, 1, -1, 2, -2, 0], [0, 1, 1, 4, 4, 0], [0, 1, -1, 8, -8, 1]]
# fmt: on


class Convolution(nn.Conv3d):
    """On one small volume torch passes over oneDNN for a kernel three times as slow."""

    padding: tuple[int, int, int]

    def forward(self, features: Tensor) -> Tensor:
        if not torch.jit.is_scripting() and _may_use_onednn(features):
            if self.weight.shape[2] == 3 and len(features) == 1 and not torch.is_grad_enabled():
                return _winograd(features, self.weight, self.bias)
            return torch.mkldnn_convolution(
                features, self.weight, self.bias, self.padding, self.stride, self.dilation, 1
            )
        return self._conv_forward(features, self.weight, self.bias)


@torch.jit.unused
def _may_use_onednn(features: Tensor) -> bool:
    exporting = torch.jit.is_tracing() or torch.compiler.is_exporting()
    available = features.is_cpu and torch.backends.mkldnn.is_available()
    return available and features.dtype == torch.float32 and not exporting


@torch.jit.unused
def _winograd(features: Tensor, weight: Tensor, bias: Tensor | None) -> Tensor:
    """A padded 3 x 3 x 3 convolution of one volume, as six 2D ones of mixed planes along x."""
    _, channels, x, y, z = features.shape
    groups = (x + 3) // 4
    planes = functional.pad(
        features[0].permute(1, 2, 3, 0).flatten(1), [0, 0, 1, 4 * groups + 1 - x]
    )
    mixed = features.new_empty(6, groups, planes.shape[1])
    mixing = features.new_tensor(_INPUTS).expand(groups, 6, 6)
    torch.bmm(mixing, planes.unfold(0, 6, 4).mT, out=mixed.transpose(0, 1))
    del planes  # a large tile's copies take hundreds of megabytes each
    kernels = torch.einsum("px,oixyz->poyzi", weight.new_tensor(_KERNEL) / 24, weight)
    products = features.new_empty(groups, 6, y, z, len(weight))
    for point, kernel in enumerate(kernels):
        # Every output takes the second product once, so that carries the bias.
        part = mixed[point].view(groups, y, z, channels).permute(0, 3, 1, 2)
        part = functional.conv2d(
            part, kernel.permute(0, 3, 1, 2), bias if point == 1 else None, 1, 1
        )
        products[:, point] = part.permute(0, 2, 3, 1)
    del mixed, part
    result = features.new_tensor(_OUTPUTS) @ products.flatten(2)
    return result.view(1, 4 * groups, y, z, -1)[:, :x].permute(0, 4, 1, 2, 3)
