"""Reading and saving, in place of MONAI's own transforms, which lose a PET image's units."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import torch
from monai.config import KeysCollection
from monai.data import IterableDataset, MetaTensor
from monai.transforms import MapTransform

from lowpet.inference.scan_frames import ScanFrames
from lowpet_data.formats import read_volume
from lowpet_data.volume import Volume


class FrameDataset(IterableDataset):
    """MONAI's `IterableDataset`, but whole in any process.

    That one takes only its share of the items in a worker of a user's own `DataLoader`.
    """

    def __iter__(self) -> Iterator[Any]:
        return map(self.transform, self.data) if self.transform else iter(self.data)


class LoadPETd(MapTransform):
    """Turns a `Volume`, or a path in any format that lowpet reads, into a MetaTensor.

    It is [frames, x, y, z] in float32, with zero for any voxel that is not finite.
    """

    def __call__(self, data: dict[Any, Any]) -> dict[Any, Any]:
        data = dict(data)
        for key in self.key_iterator(data):
            volume = data[key] if isinstance(data[key], Volume) else read_volume(Path(data[key]))
            frames = np.moveaxis(volume.data.reshape(*volume.data.shape[:3], -1), 3, 0)
            voxels = torch.from_numpy(np.array(frames, np.float32, order="C")).nan_to_num_(0, 0, 0)
            data[key] = MetaTensor(voxels, torch.tensor(volume.affine), {"units": volume.units})
        return data


class SavePETd(MapTransform):
    """Puts a result in its place in the scan that `datalist` took the frame from.

    The result may be any box of the frame, with its axes turned: the affine of `like_key` tells
    where it goes. Once its last frame is in, a scan is saved with its grid, units and timing,
    and with each item's `note` in its history.
    """

    def __init__(self, keys: KeysCollection, datalist: ScanFrames, like_key: str = "image") -> None:
        super().__init__(keys)
        self.datalist, self.like_key = datalist, like_key

    def __call__(self, data: dict[Any, Any]) -> dict[Any, Any]:
        (key,) = self.keys
        channels, affine = torch.as_tensor(data[key]).cpu().numpy(), data[self.like_key].affine
        scan, frame = int(data["scan"]), int(data["frame"])
        self.datalist.put(scan, frame, channels, affine.cpu().numpy(), data.get("note", ""))
        return data
