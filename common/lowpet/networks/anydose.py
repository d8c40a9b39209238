"""lowpet's own network: blind to dose, unit and scanner."""

import copy
import math
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from itertools import pairwise
from operator import itemgetter
from typing import Self, cast

import torch
from torch import Tensor, nn
from torch.nn import functional

from lowpet.networks.base import StreamingNetwork
from lowpet.networks.convolution import Convolution
from lowpet.networks.slabs import Planes, Slabs, forked, recut
from lowpet.networks.smoothing import local_mean, smoothed

# The rim of the receptive field moves a trained network's result by under 1e-3 of the tissue level,
# and costs tiles much work. Only slices too large for a stream are cut into tiles.
_SHARE_OF_FIELD_IN_USE = 0.75
_INPUTS = 5
# Planes in a stream's slab, at any level: as many as Winograd's method gives at once.
_SLAB = 4
_FIELDS_REACH = 8  # 7, made even


class AnyDoseNet(StreamingNetwork):
    """A small 3D U-Net that sees the image only relative to its local level and local roughness.

    With m the smoothed image and r the local mean of |x - m|, its inputs are (x - m) / r, the
    relative roughness, the level, the contrast at a lesion's scale over r, and where x is zero.
    It returns x + a (x - m') + b r, where m' is a lighter smoothing and a and b are predicted for
    each voxel: b = 0 and a = 0, where training starts, leaves the image alone. A second channel is
    the error's standard deviation, a multiple of r.

    All convolutions run at half resolution or below, which is what makes it fast. `widths` are the
    channels at 1/2, 1/4, ... resolution, and `blocks` the residual blocks there, down and up.
    """

    def __init__(
        self, widths: Sequence[int] = (48, 96, 128), blocks: Sequence[int] = (1, 1, 1)
    ) -> None:
        coarsest = 2 ** len(widths)
        convolutions = sum(4 * count * 2**level for level, count in enumerate(blocks, 1))
        field = 9 + convolutions - 2 * blocks[-1] * coarsest + coarsest
        reach = math.ceil(_SHARE_OF_FIELD_IN_USE * field)
        super().__init__(multiple=(coarsest,) * 3, reach=(reach,) * 3)
        self.padded_to = (2, 2, 2)
        self.stem = Convolution(_INPUTS, widths[0], 4, stride=2, padding=1)
        self.stem.register_load_state_dict_pre_hook(_widen_stem)
        steps = list(zip(pairwise(widths), blocks, strict=False))
        self.encoder = nn.ModuleList(_Down(fine, coarse, n) for (fine, coarse), n in steps)
        self.middle = _Blocks(widths[-1], blocks[-1])
        self.decoder = nn.ModuleList(_Up(coarse, fine, n) for (fine, coarse), n in reversed(steps))
        self.head = Convolution(widths[0], 3 * 8, 3, padding=1)
        for parameter in self.head.parameters():
            nn.init.zeros_(parameter)
        for parameter in self.parameters():
            if parameter.ndim == 5:
                parameter.data = parameter.data.contiguous(memory_format=torch.channels_last_3d)

    def restore_padded(self, scaled: Tensor) -> Tensor:
        fields = _fields(scaled)
        features = self.stem(_inputs(fields))
        skips: list[Tensor] = []
        for down in self.encoder:
            skip, features = down(features)
            skips.append(skip)
        features = self.middle(features)
        for up in self.decoder:
            features = up(features, skips.pop())
        return _outputs(self.head(features), fields[:2], fields[2])

    def stream(self, scaled: Tensor) -> Iterator[Tensor]:
        # A large scan is longest along z, but a slab is one piece of memory only along x.
        slabs = self._transposed()._stream_along_x(scaled.transpose(2, 4))
        return (slab.transpose(2, 4) for slab in slabs)

    def _transposed(self) -> Self:
        """A copy for volumes whose x and z are swapped."""
        other = copy.deepcopy(self)
        for last in (other.head, *(cast(_Up, up).spread for up in other.decoder)):
            for each in last.parameters():  # as `_to_full_resolution` deals them out
                each.data = each.unflatten(0, (2, 2, 2, -1)).transpose(0, 2).flatten(0, 3)
        for kernel in (each for each in other.parameters() if each.ndim == 5):
            kernel.data = kernel.transpose(2, 4).contiguous(memory_format=torch.channels_last_3d)
        return other

    def _stream_along_x(self, scaled: Tensor) -> Slabs:
        fields = self._in_slabs(_fields, scaled, _FIELDS_REACH, at_once=3)
        fields, roughness = forked(fields, itemgetter(2))
        slabs = self.stem.stream(map(_inputs, fields))
        skips: list[Slabs] = []
        for down in self.encoder:
            skip, slabs = cast(_Down, down).stream(slabs)
            skips.append(skip)
        slabs = self.middle.stream(slabs)
        for up in self.decoder:
            slabs = cast(_Up, up).stream(slabs, skips.pop())
        images = self._in_slabs(_images, scaled, 2, at_once=1)  # anew, which saves memory
        return map(_outputs, recut(self.head.stream(slabs), _SLAB), images, roughness)

    def _in_slabs(
        self, function: Callable[[Tensor], list[Tensor]], scaled: Tensor, reach: int, at_once: int
    ) -> Iterator[list[Tensor]]:
        """Of a cheap `function`, whose overlap is computed anew for every `at_once` slabs."""
        thickness = 2 * _SLAB
        for start in range(0, scaled.shape[2], at_once * thickness):
            first, stop = max(start - reach, 0), start + at_once * thickness
            fields = function(self.padded(scaled[:, :, first : stop + reach]))
            places = range(start - first, min(stop - first, fields[0].shape[2]), thickness)
            slabs = [[each[:, :, at : at + thickness].clone() for each in fields] for at in places]
            del fields
            while slabs:
                yield slabs.pop(0)


def _images(scaled: Tensor) -> list[Tensor]:
    """The compressed image, and the same lightly smoothed."""
    scaled = _compressed(scaled)
    return [scaled, smoothed(scaled, 1)]


def _fields(scaled: Tensor) -> list[Tensor]:
    """All that `_inputs` and `_outputs` need to know of a voxel and its neighbours."""
    scaled, light = _images(scaled)
    smooth = smoothed(light, 2)
    roughness = local_mean((scaled - smooth).abs()).add_(_level(smooth), alpha=0.005)
    return [scaled, light, roughness, smooth, smooth - smoothed(smooth, 4)]


def _level(smooth: Tensor) -> Tensor:
    return smooth.abs() + 0.02


def _inputs(fields: list[Tensor]) -> Tensor:
    scaled, _, roughness, smooth, contrast = fields
    level = _level(smooth)
    inputs = [
        (scaled - smooth) / roughness,
        0.5 * (roughness / level).log() + 1,
        0.5 * level.log(),
        torch.tanh(contrast / (1.5 * roughness)) * 6,
        (scaled == 0).to(scaled.dtype) * 2,
    ]
    return torch.stack([each[:, 0] for each in inputs], 4).permute(0, 4, 1, 2, 3)


def _outputs(head: Tensor, images: list[Tensor], roughness: Tensor) -> Tensor:
    scaled, light = images
    maps = _to_full_resolution(head).float()
    image = scaled + maps[:, :1] * (scaled - light) + maps[:, 1:2] * roughness
    return _expanded(image, (maps[:, 2:] - 1).clamp(-8.0, 4.0).exp() * roughness)


def _compressed(scaled: Tensor, knee: float = 16.0) -> Tensor:
    """By the root, above the `knee`: a bladder's edge would pass for noise beside it."""
    return scaled.clamp_max(knee) + 2 * ((knee * scaled.clamp_min(knee)).sqrt() - knee)


def _expanded(image: Tensor, deviation: Tensor, knee: float = 16.0) -> Tensor:
    over = (image - knee).clamp_min(0) / (2 * knee)
    return torch.cat([image + knee * over.square(), deviation * (1 + over.detach())], dim=1)


def _widen_stem(_: nn.Module, weights: dict[str, Tensor], prefix: str, *__: object) -> None:
    """Weights of bundle format 1 take the first three inputs alone."""
    if (kernel := weights.get(f"{prefix}weight")) is not None:
        weights[f"{prefix}weight"] = functional.pad(kernel, [0] * 7 + [_INPUTS - kernel.shape[1]])


def _to_full_resolution(features: Tensor) -> Tensor:
    """Deal the channels out to the 2 x 2 x 2 voxels that each one covers, channels last."""
    batch, x, y, z = features.shape[0], features.shape[2], features.shape[3], features.shape[4]
    cubes = features.permute(0, 2, 3, 4, 1).reshape(batch * x, y, z, 2, 2, -1)
    voxels = cubes.permute(0, 3, 1, 4, 2, 5).reshape(batch, 2 * x, 2 * y, 2 * z, -1)
    return voxels.permute(0, 4, 1, 2, 3)


class _Residual(nn.Module):
    def __init__(self, width: int) -> None:
        super().__init__()
        self.first = Convolution(width, width, 3, padding=1)
        self.second = Convolution(width, width, 3, padding=1)

    def forward(self, features: Tensor) -> Tensor:
        return self.second(functional.silu(self.first(features), inplace=True)).add_(features)

    def stream(self, slabs: Slabs) -> Slabs:
        slabs, again = forked(slabs)
        inner = map(partial(functional.silu, inplace=True), self.first.stream(slabs))
        inputs = Planes(again)

        def with_input(slab: Tensor) -> Tensor:
            return slab.add_(cast(Tensor, inputs.take(slab.shape[2])))

        return map(with_input, self.second.stream(inner))


class _Blocks(nn.Sequential):
    def __init__(self, width: int, count: int) -> None:
        super().__init__(*(_Residual(width) for _ in range(count)))

    def stream(self, slabs: Slabs) -> Slabs:
        for block in self:
            slabs = cast(_Residual, block).stream(slabs)
        return slabs


class _Down(nn.Module):
    def __init__(self, fine: int, coarse: int, blocks: int) -> None:
        super().__init__()
        self.blocks = _Blocks(fine, blocks)
        self.halve = Convolution(fine, coarse, 2, stride=2)

    def forward(self, features: Tensor) -> tuple[Tensor, Tensor]:
        skip = self.blocks(features)
        return skip, self._halved(skip)

    def stream(self, slabs: Slabs) -> tuple[Slabs, Slabs]:
        slabs, skips = forked(self.blocks.stream(slabs))
        return recut(skips, _SLAB), recut(map(self._halved, recut(slabs, 2)), _SLAB)

    def _halved(self, skip: Tensor) -> Tensor:
        odd = [0, skip.shape[4] % 2, 0, skip.shape[3] % 2, 0, skip.shape[2] % 2]
        return self.halve(functional.pad(skip, odd))


class _Up(nn.Module):
    def __init__(self, coarse: int, fine: int, blocks: int) -> None:
        super().__init__()
        self.spread = Convolution(coarse, 8 * fine, 1)
        self.blocks = _Blocks(fine, blocks)

    def forward(self, features: Tensor, skip: Tensor) -> Tensor:
        return self.blocks(self._merged(features, skip))

    def stream(self, slabs: Slabs, skips: Slabs) -> Slabs:
        return self.blocks.stream(map(self._merged, recut(slabs, _SLAB // 2), skips))

    def _merged(self, features: Tensor, skip: Tensor) -> Tensor:
        spread = _to_full_resolution(self.spread(features))
        return skip + spread[:, :, : skip.shape[2], : skip.shape[3], : skip.shape[4]]
