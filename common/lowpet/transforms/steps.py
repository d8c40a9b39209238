"""The steps around a network, as MONAI transforms. `lowpet.steps` has the methods and their limits.

Those before the network change `image`. Those after it compare `pred` with `image`.
"""

from typing import Any

import torch
from monai.data import MetaTensor
from monai.transforms import MapTransform
from torch import Tensor

from lowpet.inference.regions import tiled
from lowpet.steps import body, noise_grid, removed
from lowpet_data.boxes import box_affine

Item = dict[Any, Any]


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
        affine = box_affine(data[key].affine.numpy(), tuple(map(slice, box[::2], box[1::2])))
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
        def restore(result: Tensor, noisy: Tensor) -> Tensor:
            return removed.with_spots_restored(result, noisy, self.threshold)

        inputs = [_wanted(image, data), _batch(data["image"])[:, :1]]
        return {key: tiled(restore, inputs, (1,) * 3, (removed.REACH,) * 3, 10_000_000)[0]}


class KeepActivityd(_Step):
    """Gives regions, slices and the whole image their activity back, and masks their zeros."""

    def changes(self, key: Any, image: Tensor, data: Item) -> Item:
        noisy = _batch(data["image"])[:, :1]
        return {key: removed.with_activity_kept(_wanted(image, data), noisy)[0]}


class BackToScand(_Step):
    """Undoes `ToNoiseGridd` and `ScaleByTissued`."""

    def changes(self, key: Any, image: Tensor, data: Item) -> Item:
        image = _wanted(image, data)
        if "fine" in data:
            image = noise_grid.refined(image, _batch(data["image"]), _batch(data["fine"]).to(image))
        return {key: body.unscaled(image, data["scale"].to(image))[0]}


def _batch(image: Tensor) -> Tensor:
    return image.as_subclass(Tensor)[None]


def _like(old: MetaTensor, batch: Tensor) -> MetaTensor:
    return MetaTensor(batch[0], old.affine)


def _wanted(result: Tensor, data: Item) -> Tensor:
    """Without the uncertainty, unless that was asked for."""
    return result[:, : int(data.get("channels", 2))]
