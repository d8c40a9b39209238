"""What the filters share: MONAI's array and dictionary forms."""

from collections.abc import Hashable, Mapping
from typing import Any

import numpy as np
from monai.config import KeysCollection, NdarrayOrTensor
from monai.transforms import MapTransform, Transform
from monai.utils import TransformBackends, convert_to_dst_type, convert_to_numpy

from lowpet_data.errors import InputError


class VolumeFilter(Transform):
    """Filters each channel of a [channel, x, y, z] array or tensor on its own.

    The result is float32, in the input's kind of container, with its metadata and device.
    """

    backend = [TransformBackends.NUMPY]  # noqa: RUF012

    def __call__(self, image: NdarrayOrTensor) -> NdarrayOrTensor:
        if image.ndim != 4:
            raise InputError(f"expected [channel, x, y, z], found shape {tuple(image.shape)}")
        channels = np.ascontiguousarray(convert_to_numpy(image), dtype=np.float32)
        if not np.isfinite(channels).all():
            raise InputError("the image has NaN or infinite voxels: replace them before filtering")
        filtered = np.stack([self.filter_volume(channel) for channel in channels])
        return convert_to_dst_type(filtered, image, dtype=np.float32)[0]

    def filter_volume(self, volume: np.ndarray) -> np.ndarray:
        raise NotImplementedError


class VolumeFilterd(MapTransform):
    """Applies a `VolumeFilter` to some entries of a dictionary."""

    backend = VolumeFilter.backend

    def __init__(
        self, keys: KeysCollection, transform: VolumeFilter, allow_missing_keys: bool
    ) -> None:
        super().__init__(keys, allow_missing_keys)
        self.transform = transform

    def __call__(self, data: Mapping[Hashable, Any]) -> dict[Hashable, Any]:
        return {**data, **{key: self.transform(data[key]) for key in self.key_iterator(data)}}


def require_not_negative(**settings: float) -> None:
    for name, value in settings.items():
        if not 0 <= value < np.inf:
            raise InputError(f"{name} must be a finite number, 0 or more, not {value}")
