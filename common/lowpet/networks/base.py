"""What every denoising network shares: intensity scaling and padding."""

from collections.abc import Iterator

import torch
from torch import Tensor, nn
from torch.nn import functional


class VolumeNetwork(nn.Module):
    """Maps [batch, 1, x, y, z] to the same shape, with f(a x) = a f(x) for any a > 0.

    `forward` takes any unit. Training and tiled inference call `restore` on pieces of a volume
    that they have divided by the whole volume's tissue level.
    A subclass implements `restore_padded` and states two sizes, in voxels along x, y and z:
    `multiple`, which its input's sides must divide by, and `reach`, how far a voxel's effect shows.
    """

    def __init__(self, multiple: tuple[int, int, int], reach: tuple[int, int, int]) -> None:
        super().__init__()
        self.multiple = multiple
        self.reach = reach
        # Tiles start on a `multiple`. A network that pads its coarser levels itself needs less.
        self.padded_to = multiple

    def forward(self, image: Tensor) -> Tensor:
        scale = typical_value(image)
        return self.restore(image / scale.clamp_min(1e-30))[:, :1] * scale

    @torch.jit.export
    def restore(self, scaled: Tensor) -> Tensor:
        """Denoise a scaled volume of any size. Channel 0 of the result is the image."""
        x, y, z = scaled.shape[2], scaled.shape[3], scaled.shape[4]
        return self.restore_padded(self.padded(scaled))[:, :, :x, :y, :z]

    def padded(self, scaled: Tensor) -> Tensor:
        x, y, z = scaled.shape[2], scaled.shape[3], scaled.shape[4]
        mx, my, mz = self.padded_to
        padding = [0, (mz - z % mz) % mz, 0, (my - y % my) % my, 0, (mx - x % mx) % mx]
        return functional.pad(scaled, padding, mode="replicate")

    def restore_padded(self, scaled: Tensor) -> Tensor:
        raise NotImplementedError


class StreamingNetwork(VolumeNetwork):
    """A network that can also pass through a volume along z, and hold only a few planes of it."""

    def stream(self, scaled: Tensor) -> Iterator[Tensor]:
        """What `restore` gives for one volume, in slabs. Their far ends may have padding."""
        raise NotImplementedError


class PlainNetwork(VolumeNetwork):
    """Any module that maps [batch, 1, x, y, z] to the same shape."""

    def __init__(self, network: nn.Module, multiple: int, reach: int) -> None:
        super().__init__((multiple, multiple, multiple), (reach, reach, reach))
        self.network = network

    def restore_padded(self, scaled: Tensor) -> Tensor:
        return self.network(scaled)


def typical_value(image: Tensor) -> Tensor:
    """What `forward` divides by: a value in proportion to the image, as [batch, 1, 1, 1, 1]."""
    positive = image.clamp_min(0)
    return (_mean(positive) / _mean(positive.sqrt()).clamp_min(1e-30)).square()


def _mean(image: Tensor) -> Tensor:
    # One axis at a time: runtimes that add in order lose digits over millions of voxels.
    return torch.mean(image.mean(4, keepdim=True).mean(3, keepdim=True), 2, keepdim=True)
