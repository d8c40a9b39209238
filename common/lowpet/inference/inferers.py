"""MONAI inferers that take one whole frame, [1, 1, x, y, z].

Each returns the denoised frame as channel 0. A second channel is the error's standard deviation.
"""

from collections.abc import Callable
from typing import Any

import torch
from monai.inferers import Inferer
from torch import Tensor

from lowpet.inference.regions import tiled
from lowpet.networks.base import PlainNetwork, VolumeNetwork
from lowpet.steps.body import air_deviation, is_air


class FilterInferer(Inferer):
    """Applies a transform of [channel, x, y, z] in place of a network."""

    def __init__(self, transform: Callable[[Any], Any]) -> None:
        self.transform = transform

    def __call__(self, inputs: Tensor, network: Any = None, *args: Any, **kwargs: Any) -> Tensor:
        return torch.as_tensor(self.transform(inputs[0].cpu().numpy()))[None]


class VolumeInferer(Inferer):
    """Runs a network on a frame that is divided by its tissue level.

    A frame of more than `tile_voxels` is computed in tiles that overlap by all that the network
    sees, and tiles of air are returned as they came. A `VolumeNetwork` says how far it sees. Any
    other is taken to see `reach` voxels, and to need sides that divide by `multiple`.
    """

    def __init__(self, tile_voxels: int = 10_000_000, multiple: int = 16, reach: int = 32) -> None:
        self.tile_voxels, self.multiple, self.reach = tile_voxels, multiple, reach

    def adapted(self, network: torch.nn.Module) -> VolumeNetwork:
        if isinstance(network, VolumeNetwork):
            return network
        return PlainNetwork(network, self.multiple, self.reach)

    def __call__(self, inputs: Tensor, network: Any, *args: Any, **kwargs: Any) -> Tensor:
        network, frame = self.adapted(network), inputs.as_subclass(Tensor)

        def restore(tile: Tensor) -> Tensor:
            if tile.shape != frame.shape and is_air(tile[:, :1]):
                return torch.cat([tile, air_deviation(tile)], 1)
            return network.restore(tile)

        # Full float32: TensorFloat would make a GPU's answer differ from a CPU's.
        with torch.backends.cudnn.flags(enabled=True, allow_tf32=False):
            return tiled(restore, [frame], network.multiple, network.reach, self.tile_voxels)
