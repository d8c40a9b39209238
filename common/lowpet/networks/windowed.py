"""Networks whose global pooling ties them to the size of their training patches."""

import torch
from torch import Tensor

from lowpet.networks.base import VolumeNetwork


class WindowedNetwork(VolumeNetwork):
    """Denoises a volume as overlapping cubes, `window` voxels a side, and blends the results.

    The cutting and blending are part of the network, so an export gives the same image. In
    training mode each patch is taken as one window. A subclass implements `restore_windows`.
    """

    def __init__(self, window: int, multiple: int = 1) -> None:
        if window < 4 or window % multiple:
            raise ValueError(f"window must be 4 or more and divide by {multiple}, not {window}")
        super().__init__(multiple=(multiple,) * 3, reach=(window // 4,) * 3)
        self.window = window

    def restore_padded(self, scaled: Tensor) -> Tensor:
        if self.training:
            return self.restore_windows(scaled)
        side = self.window
        x, blend_x = _cover(scaled.shape[2], side, scaled)
        y, blend_y = _cover(scaled.shape[3], side, scaled)
        z, blend_z = _cover(scaled.shape[4], side, scaled)
        nx, ny, nz = x.shape[0] // side, y.shape[0] // side, z.shape[0] // side
        mosaic = scaled.index_select(2, x).index_select(3, y).index_select(4, z)
        windows = mosaic.reshape(-1, scaled.shape[1], nx, side, ny, side, nz, side)
        windows = windows.permute(0, 2, 4, 6, 1, 3, 5, 7).flatten(0, 3)
        # In pairs, the last one filled up: torch convolves a lone window several times as slowly.
        count = windows.shape[0]
        pairs = torch.cat([windows, windows[: count % 2]]).split(2)
        windows = torch.cat([self.restore_windows(pair)[:, :1] for pair in pairs])[:count]
        mosaic = windows.reshape(-1, nx, ny, nz, side, side, side).permute(0, 1, 4, 2, 5, 3, 6)
        mosaic = mosaic.reshape(-1, 1, nx * side, ny * side, nz * side)
        for blend in [blend_z, blend_y, blend_x]:
            mosaic = (mosaic @ blend).permute(0, 1, 4, 2, 3)
        return mosaic

    def restore_windows(self, windows: Tensor) -> Tensor:
        raise NotImplementedError


def _cover(length: int, side: int, like: Tensor) -> tuple[Tensor, Tensor]:
    """Windows along one axis: their voxels' indices, and the matrix that blends them back.

    They are evenly spread and overlap by a quarter or more. A short axis is mirrored to fill one.
    """
    stride = side - side // 4
    travel = max(length - side, 0)
    gaps = (travel + stride - 1) // stride
    starts = torch.arange(gaps + 1, device=like.device) * travel // max(gaps, 1)
    within = torch.arange(side, device=like.device)
    positions = (starts[:, None] + within).flatten()
    # A voxel near a window's face has seen little, so it counts for little.
    weights = torch.minimum(within + 1, side - within).to(like.dtype).square().repeat(gaps + 1)
    hits = positions[:, None] == torch.arange(length, device=like.device)
    blend = hits.to(like.dtype) * weights[:, None]
    folded = positions % (2 * length)
    return torch.minimum(folded, 2 * length - 1 - folded), blend / blend.sum(0)
