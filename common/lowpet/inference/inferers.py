"""MONAI inferers that take one whole volume, [1, 1, x, y, z], in any unit.

Each returns the denoised volume as channel 0. Asked for `uncertainty`, a network that has a second
channel returns it too: the standard deviation, in the same unit.
"""

from collections.abc import Callable
from typing import Any

import torch
from monai.inferers import Inferer
from torch import Tensor

from lowpet.inference.regions import body_box, is_air, tiles
from lowpet_data.boxes import Box


class FilterInferer(Inferer):
    """Applies a transform of [channel, x, y, z] in place of a network."""

    def __init__(self, transform: Callable[[Any], Any]) -> None:
        self.transform = transform

    def __call__(self, inputs: Tensor, network: Any = None, *args: Any, **kwargs: Any) -> Tensor:
        return torch.as_tensor(self.transform(inputs[0].cpu().numpy()))[None]


class VolumeInferer(Inferer):
    """Runs a `VolumeNetwork` on the box around the body; the air outside is returned as it came.

    A box of more than `tile_voxels` is computed in overlapping tiles, but for those of air alone.
    `keep_total` spreads any change in the total activity over the box, in proportion to its values.
    """

    def __init__(self, tile_voxels: int = 10_000_000, keep_total: bool = True) -> None:
        self.tile_voxels = tile_voxels
        self.keep_total = keep_total

    def __call__(self, inputs: Tensor, network: Any, *args: Any, **kwargs: Any) -> Tensor:
        channels = 2 if kwargs.get("uncertainty") else 1
        output = inputs.new_empty((1, channels, *inputs.shape[2:]))
        output[:, :1], output[:, 1:] = inputs, 0
        if not inputs.max() > inputs.min().clamp_min(0):  # empty or constant: no noise
            return output
        box = body_box(inputs[0, 0].cpu().numpy())
        body, restored = _part(inputs, box), _part(output, box)
        scale = network.scale(body).clamp_min(1e-30)
        for tile in tiles(body.shape[2:], network.multiple, network.reach, self.tile_voxels):
            if is_air(_part(body, tile.written)[0, 0].cpu().numpy(), float(scale)):
                continue
            piece = network.restore(_part(body, tile.read) / scale)
            _part(restored, tile.written).copy_(_part(piece[:, :channels], tile.kept) * scale)
            del piece
        if self.keep_total:
            image, magnitude = restored[:, :1], restored[:, :1].abs()
            lost = _total(body) - _total(image)
            image.add_(magnitude, alpha=float(lost / magnitude.sum().clamp_min(1e-30)))
        return output


def _part(images: Tensor, box: Box) -> Tensor:
    x, y, z = box
    return images[..., x, y, z]


def _total(image: Tensor) -> Tensor:
    # Rows first: torch would copy the whole image to add it up in float64.
    return image.sum(dim=-1).sum(dtype=torch.float64)
