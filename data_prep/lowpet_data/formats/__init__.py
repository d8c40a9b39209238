"""One reader and one writer for every image format."""

from pathlib import Path

import nibabel as nib
import numpy as np

from lowpet_data.outputs import staged
from lowpet_data.volume import Volume


def read_volume(path: Path) -> Volume:
    image = nib.Nifti1Image.from_filename(path)
    return Volume(image.get_fdata(dtype=np.float32), image.affine)


def write_volume(volume: Volume, path: Path, *, overwrite: bool = False) -> Path:
    with staged(path, overwrite=overwrite) as stand_in:
        nib.Nifti1Image(volume.data, volume.affine).to_filename(stand_in)
    return path
