"""A 3D convolution that is quick on a CPU."""

from itertools import chain

import torch
from torch import Tensor, nn
from torch.nn import functional

from lowpet.networks.slabs import Slabs, joined

# Winograd's F(4, 3), as Lavin and Gray 2016 give it: 4 outputs from 6 products, not 12.
# fmt: off
_INPUTS = [[4, 0, -5, 0, 1, 0], [0, -4, -4, 1, 1, 0], [0, 4, -4, -1, 1, 0],
           [0, -2, -1, 2, 1, 0], [0, 2, -1, -2, 1, 0], [0, 4, 0, -5, 0, 1]]
_KERNEL = [[6, 0, 0], [-4, -4, -4], [-4, 4, -4], [1, 2, 4], [1, -2, 4], [0, 0, 24]]
_OUTPUTS = [[1, 1, 1, 1, 1, 0], [0, 1, -1, 2, -2, 0], [0, 1, 1, 4, 4, 0], [0, 1, -1, 8, -8, 1]]
# fmt: on


class Convolution(nn.Conv3d):
    """On one small volume torch passes over oneDNN for a kernel three times as slow.

    Under autocast it is torch's own, as Winograd's sums would magnify bfloat16's rounding.
    """

    padding: tuple[int, int, int]

    def forward(self, features: Tensor) -> Tensor:
        if not torch.jit.is_scripting() and _may_use_onednn(features):
            return self._convolved(features, self.padding[0])
        return self._conv_forward(features, self.weight, self.bias)

    def stream(self, slabs: Slabs) -> Slabs:
        """`forward`, a slab at a time. The planes that the next outputs need are kept for them."""
        size, stride, margin = self.kernel_size[0], self.stride[0], self.padding[0]
        kept: Tensor | None = None

        def advance(slab: Tensor) -> Tensor | None:
            nonlocal kept
            window = joined([_zeros(slab, margin) if kept is None else kept, slab])
            outputs = max((window.shape[2] - size) // stride + 1, 0)
            kept = window[:, :, outputs * stride :].clone()
            return self._convolved(window, 0) if outputs else None

        def far_padding() -> Slabs:
            if kept is not None:
                yield _zeros(kept, margin)

        return filter(torch.is_tensor, map(advance, chain(slabs, far_padding())))

    @torch.jit.unused
    def _convolved(self, features: Tensor, margin: int) -> Tensor:
        """With `margin` planes of zeros at each end of x, in place of the padding there."""
        settings = self.weight, self.bias, self.stride, (margin, *self.padding[1:])
        if not _may_use_onednn(features):
            return functional.conv3d(features, *settings)
        weight, bias, stride, padding = settings
        # With few voxels, mixing the kernels would take longer than the method saves.
        pays = weight.shape[2] == 3 and features[0, 0].numel() > 8 * len(weight)
        if pays and len(features) == 1 and not torch.is_grad_enabled():
            return _winograd(features, weight, bias, margin)
        return torch.mkldnn_convolution(features, weight, bias, padding, stride, self.dilation, 1)


def _zeros(like: Tensor, planes: int) -> Tensor:
    return like.new_zeros(1, like.shape[1], planes, *like.shape[3:])


@torch.jit.unused
def _may_use_onednn(features: Tensor) -> bool:
    exporting = torch.jit.is_tracing() or torch.compiler.is_exporting()
    available = features.is_cpu and torch.backends.mkldnn.is_available()
    single = features.dtype == torch.float32 and not torch.is_autocast_enabled("cpu")
    return available and single and not exporting


def _winograd(features: Tensor, weight: Tensor, bias: Tensor | None, margin: int) -> Tensor:
    """A 3 x 3 x 3 convolution of one volume, as six padded 2D ones of mixed planes along x."""
    _, channels, x, y, z = features.shape
    outputs = x + 2 * margin - 2
    groups = (outputs + 3) // 4
    planes = features[0].permute(1, 2, 3, 0).flatten(1)
    mixed, mixing = features.new_empty(6, groups, planes.shape[1]), features.new_tensor(_INPUTS)
    for group, first in enumerate(range(-margin, 4 * groups - margin, 4)):
        start, stop = max(first, 0), min(first + 6, x)  # the planes beyond are zero
        torch.mm(mixing[:, start - first : stop - first], planes[start:stop], out=mixed[:, group])
    del planes  # which may be a large copy
    kernels = torch.einsum("px,oixyz->poyzi", weight.new_tensor(_KERNEL) / 24, weight)
    products = mixed if len(weight) == channels else mixed.new_empty(6, groups, y * z * len(weight))
    for point, kernel in enumerate(kernels):
        # Every output takes the second product once, so that carries the bias.
        part = mixed[point].view(groups, y, z, channels).permute(0, 3, 1, 2)
        part = functional.conv2d(
            part, kernel.permute(0, 3, 1, 2), bias if point == 1 else None, 1, 1
        )
        products[point] = part.permute(0, 2, 3, 1).flatten(1)
    del mixed, part
    result = torch.bmm(features.new_tensor(_OUTPUTS).expand(groups, 4, 6), products.transpose(0, 1))
    return result.view(1, 4 * groups, y, z, -1)[:, :outputs].permute(0, 4, 1, 2, 3)
