"""MONAI inferers that take one whole frame, [1, 1, x, y, z].

Each returns the denoised frame as channel 0. A second channel is the error's standard deviation.
"""

from collections.abc import Callable, Iterable
from typing import Any

import torch
from monai.inferers import Inferer
from torch import Tensor

from lowpet.inference.heap import return_freed_memory, reuse_freed_memory
from lowpet.inference.regions import tiled
from lowpet.networks.base import PlainNetwork, StreamingNetwork, VolumeNetwork
from lowpet.steps.body import air_deviation, is_air
from lowpet_data.text.switches import is_on

# A stream takes as much memory as a tile of so many planes.
_STREAM_PLANES = 32


class FilterInferer(Inferer):
    """Applies a transform of [channel, x, y, z] in place of a network."""

    def __init__(self, transform: Callable[[Any], Any]) -> None:
        self.transform = transform

    def __call__(self, inputs: Tensor, network: Any = None, *args: Any, **kwargs: Any) -> Tensor:
        return torch.as_tensor(self.transform(inputs[0].cpu().numpy()))[None]


class VolumeInferer(Inferer):
    """Runs a network on a frame that is divided by its tissue level.

    A frame of more than `tile_voxels` is computed in pieces. A `StreamingNetwork` passes through it
    along z, which is exact and repeats nothing. For any other it is cut into tiles that overlap by
    all that the network sees, and tiles of air are returned as they came. A `VolumeNetwork` says
    how far it sees. Any other is taken to see `reach` voxels, and to need sides that divide by
    `multiple`.

    With `bfloat16`, a CPU that has instructions for that type does the convolutions in it. That is
    quicker, but its rounding shows in the image.
    """

    def __init__(
        self,
        tile_voxels: int = 10_000_000,
        multiple: int = 16,
        reach: int = 32,
        bfloat16: bool = False,
    ) -> None:
        self.tile_voxels, self.multiple, self.reach = tile_voxels, multiple, reach
        self.bfloat16 = is_on(bfloat16)

    def adapted(self, network: torch.nn.Module) -> VolumeNetwork:
        if isinstance(network, VolumeNetwork):
            return network
        return PlainNetwork(network, self.multiple, self.reach)

    def __call__(self, inputs: Tensor, network: Any, *args: Any, **kwargs: Any) -> Tensor:
        network, frame = self.adapted(network), inputs.as_subclass(Tensor)
        reach, max_voxels = network.reach, self.tile_voxels
        if isinstance(network, StreamingNetwork) and (length := frame.shape[4]) > _STREAM_PLANES:
            # Tiles are left for slices that are too large, and span all of z.
            reach, max_voxels = (*reach[:2], length), max_voxels * length // _STREAM_PLANES

        def restore(tile: Tensor) -> Tensor:
            if tile.shape != frame.shape and is_air(tile[:, :1]):
                return torch.cat([tile, air_deviation(tile)], 1)
            if isinstance(network, StreamingNetwork) and tile.numel() > self.tile_voxels:
                return _gathered(network.stream(tile), tile)
            return network.restore(tile)

        reuse_freed_memory()
        # Without such instructions torch emulates bfloat16, which is far slower than float32.
        rounds = self.bfloat16 and bool(torch.cpu.get_capabilities().get("avx512_bf16"))
        with (
            torch.autocast("cpu", torch.bfloat16, enabled=rounds),
            # TensorFloat would make a GPU's answer differ from a CPU's.
            torch.backends.cudnn.flags(enabled=True, allow_tf32=False),
        ):
            return tiled(restore, [frame], network.multiple, reach, max_voxels)


def _gathered(slabs: Iterable[Tensor], like: Tensor) -> Tensor:
    """A stream's slabs as one volume, without their padding."""
    result, start = like.new_empty(1, 2, *like.shape[2:]), 0
    for slab in slabs:
        place = result[:, : slab.shape[1], ..., start : start + slab.shape[4]]
        place.copy_(slab[:, :2, : place.shape[2], : place.shape[3], : place.shape[4]])
        start += slab.shape[4]
        return_freed_memory()
    return result[:, : place.shape[1]]
