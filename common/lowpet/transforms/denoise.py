"""Any bundle as one transform of a user's own `Compose`."""

from collections.abc import Mapping
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import torch
from monai.config import KeysCollection, NdarrayOrTensor
from monai.data import MetaTensor
from monai.transforms import MapTransform, Transform
from monai.utils import convert_to_dst_type, convert_to_numpy

from lowpet.bundles import open_bundle
from lowpet.inference.denoiser import Denoiser
from lowpet_data.errors import InputError
from lowpet_data.volume import Volume


class Denoise(Transform):
    """Denoises a PET image in any unit, as `lowpet denoise` does.

    The image is [x, y, z], or [frames, x, y, z] with its channels first. It comes back in float32
    as the same kind of thing: an array, a tensor, or a MetaTensor with its affine and metadata.
    Without an affine, z is taken to be the scanner's axis. `anydose` denoises the frames together,
    unless `overrides` has `{"joint_frames": False}`.

    Args:
        method: a name from `lowpet info`, or a bundle's folder.
        strength: from 0 (the input) to 1 (fully denoised).
        overrides: changes to the bundle's inference.json, such as `{"device": "cpu"}`.
        counts_per_unit: for `nle_orsnet`, the scan's detected events over the sum of its voxels.

    Raises:
        InputError: for an unknown method, a CT, or an image of another shape.
    """

    def __init__(
        self,
        method: str | Path = "anydose",
        strength: float = 1.0,
        overrides: Mapping[str, Any] | None = None,
        counts_per_unit: float | None = None,
    ) -> None:
        self.bundle, self.strength = open_bundle(method), strength
        self.overrides = {**(overrides or {}), **self.bundle.counts_setting(counts_per_unit)}

    @cached_property
    def denoiser(self) -> Denoiser:
        return self.bundle.denoiser(self.overrides)

    def __getstate__(self) -> dict[str, Any]:
        """Each of a DataLoader's workers builds its own denoiser."""
        return {name: value for name, value in vars(self).items() if name != "denoiser"}

    def __call__(self, data: NdarrayOrTensor) -> NdarrayOrTensor:
        if data.ndim not in (3, 4):
            raise InputError(f"expected [x, y, z] or [frames, x, y, z], found {list(data.shape)}")
        affine = data.affine.cpu().numpy() if isinstance(data, MetaTensor) else np.eye(4)
        voxels = convert_to_numpy(data, np.float32, wrap_sequence=True)
        frames = np.moveaxis(voxels.reshape(-1, *voxels.shape[-3:]), 0, 3)
        result = self.denoiser(Volume(frames, affine), strength=self.strength).data
        result = np.ascontiguousarray(np.moveaxis(result, 3, 0)).reshape(voxels.shape)
        return convert_to_dst_type(result, data, dtype=torch.float32)[0]


class Denoised(MapTransform):
    """`Denoise` for each of `keys` in a dictionary. The other arguments are as there."""

    def __init__(
        self,
        keys: KeysCollection,
        method: str | Path = "anydose",
        strength: float = 1.0,
        overrides: Mapping[str, Any] | None = None,
        allow_missing_keys: bool = False,
        counts_per_unit: float | None = None,
    ) -> None:
        super().__init__(keys, allow_missing_keys)
        self.denoise = Denoise(method, strength, overrides, counts_per_unit)

    def __call__(self, data: Mapping[Any, Any]) -> dict[Any, Any]:
        return {**data, **{key: self.denoise(data[key]) for key in self.key_iterator(data)}}
