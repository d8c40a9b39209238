"""The steps around a network, as MONAI transforms. `lowpet.steps` has the methods and their limits.

Those before the network change `image`. Those after it compare `pred` with `image`, and
write over a `pred` of more than 10 million voxels, to save the memory.
"""

from typing import Any

import torch
from monai.data import MetaTensor
from monai.transforms import MapTransform
from torch import Tensor

from lowpet.inference.regions import Tile
from lowpet.inference.tile_means import in_passes
from lowpet.steps import body, noise_grid, removed
from lowpet.steps.means import Means
from lowpet.steps.zeros import measured
from lowpet_data.boxes import box_affine, box_of

Item = dict[Any, Any]
_LARGE, _TILE = 10_000_000, 5_000_000  # voxels


class _Step(MapTransform):
    def __call__(self, data: Item) -> Item:
        (key,) = self.keys
        return {**data, **self.changes(key, _batch(data[key]), data)}

    def changes(self, key: Any, image: Tensor, data: Item) -> Item:
        raise NotImplementedError


class CropToBodyd(_Step):
    """Cuts out the box around the body, by its first channel. `SavePETd` leaves the rest alone."""

    def changes(self, key: Any, image: Tensor, data: Item) -> Item:
        box = body.body_box(image[:, :1])
        affine = box_affine(data[key].affine.numpy(), box_of(box))
        return {key: MetaTensor(body.part(image, box)[0].contiguous(), torch.from_numpy(affine))}


class ScaleByTissued(_Step):
    """Divides by the tissue level of the first channel, and keeps that as `scale`."""

    def changes(self, key: Any, image: Tensor, data: Item) -> Item:
        scale = body.scale(image[:, :1])
        return {key: _like(data[key], image / scale), "scale": scale.reshape(1)}


class ToNoiseGridd(_Step):
    """Coarsens an image whose grid is much finer than its noise, and keeps it as `fine`."""

    def changes(self, key: Any, image: Tensor, data: Item) -> Item:
        coarse = noise_grid.on_noise_grid(image)
        return {} if coarse is image else {key: _like(data[key], coarse), "fine": data[key]}


class RestoreSpotsd(_Step):
    """Puts back each spot that stands `threshold` standard deviations out of what was removed."""

    def __init__(self, keys: Any, threshold: float = removed.THRESHOLD) -> None:
        super().__init__(keys)
        self.threshold = threshold

    def changes(self, key: Any, image: Tensor, data: Item) -> Item:
        result, noisy, known = _writable(image, data), _noisy(data), _known(data)
        if noisy.numel() <= _LARGE:
            result = removed.with_spots_restored(result, noisy, known, self.threshold, Means())
            return {key: result[0], "measured": known[0]}
        denoised = result[:, :1].clone()  # as a tile reads what its neighbours write over

        def restore(tile: Tile, means: Means) -> Tensor:
            read = (slice(None), slice(None), *tile.read)
            piece = torch.cat([denoised[read], result[:, 1:][read]], 1)
            return removed.with_spots_restored(
                piece, noisy[read], known[read], self.threshold, means
            )

        for tile, piece in in_passes(restore, noisy.shape[2:], removed.REACHES, _TILE):
            result[:, :, *tile.written] = piece[:, :, *tile.kept]
        return {key: result[0], "measured": known[0]}


class KeepActivityd(_Step):
    """Gives regions, slices and the whole image their activity back, and masks their zeros."""

    def changes(self, key: Any, image: Tensor, data: Item) -> Item:
        result = _writable(image, data)
        removed.keep_activity_(result[:, :1], _noisy(data), _known(data))
        return {key: result[0]}


class BackToScand(_Step):
    """Undoes `ToNoiseGridd` and `ScaleByTissued`."""

    def changes(self, key: Any, image: Tensor, data: Item) -> Item:
        image = _writable(image, data)
        if "fine" in data:
            image = noise_grid.refined(image, _batch(data["image"]), _batch(data["fine"]).to(image))
        return {key: body.unscale_(image, data["scale"].to(image))[0]}


def _batch(image: Tensor) -> Tensor:
    return image.as_subclass(Tensor)[None]


def _like(old: MetaTensor, batch: Tensor) -> MetaTensor:
    return MetaTensor(batch[0], old.affine)


def _noisy(data: Item) -> Tensor:
    return _batch(data["image"])[:, :1]


def _known(data: Item) -> Tensor:
    return _batch(data["measured"]) if "measured" in data else measured(_noisy(data))


def _writable(result: Tensor, data: Item) -> Tensor:
    """A result that a step may change, without the uncertainty unless that was asked for."""
    result = result[:, : int(data.get("channels", 2))].detach()
    inputs = _batch(data["image"]) if "image" in data else result
    is_the_input = result.untyped_storage().data_ptr() == inputs.untyped_storage().data_ptr()
    copied = is_the_input or result[0, 0].numel() <= _LARGE
    return result.to(torch.promote_types(result.dtype, torch.float32), copy=copied).contiguous()
