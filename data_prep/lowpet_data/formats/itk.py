"""NRRD and MetaImage, read by SimpleITK."""

import re
from pathlib import Path

import numpy as np
import SimpleITK

from lowpet_data.errors import InputError
from lowpet_data.formats.catalog import METAIMAGE, NRRD, data_file, header_field, identify
from lowpet_data.formats.raw import check_size, without_single_frame
from lowpet_data.orientation import LPS_TO_RAS
from lowpet_data.volume import PET, Source, Volume

_MM_PER_UNIT = {"": 1.0, "mm": 1.0, "cm": 10.0, "m": 1000.0, "um": 0.001, "microns": 0.001}


def read(path: Path) -> Volume:
    kind = NRRD if identify(path) is NRRD else METAIMAGE
    image = _image(path, "NrrdImageIO" if kind is NRRD else "MetaImageIO")
    if image is None:
        raise InputError(f"it is damaged or cut off, or {data_file(path, kind).name} is missing")
    count = image.GetDimension()
    axes = min(count, 3)
    to_lps = np.eye(4)
    steps = np.reshape(image.GetDirection(), (count, count)) * image.GetSpacing()
    to_lps[:axes, :axes], to_lps[:axes, 3] = steps[:axes, :axes], image.GetOrigin()[:axes]
    to_lps[:3] *= _mm_per_unit(path)
    data = _voxels(image)
    # ITK applies neither of these.
    data *= float(header_field(path, "ElementToIntensityFunctionSlope") or 1)
    data += float(header_field(path, "ElementToIntensityFunctionOffset") or 0)
    modality = header_field(path, "modality").upper().removeprefix("MET_MOD_")
    return Volume(
        data,
        LPS_TO_RAS @ to_lps,
        source=Source(kind.name, path),
        modality=modality if modality in ("CT", "MR") else PET,
    )


def _image(path: Path, io: str) -> SimpleITK.Image | None:
    if not str(path).isprintable():
        raise InputError("its path has a character that SimpleITK cannot take: rename it")
    reader = SimpleITK.ImageFileReader()
    reader.SetImageIO(io)
    reader.SetFileName(str(path))
    try:
        reader.ReadImageInformation()
        check_size((*reader.GetSize(), reader.GetNumberOfComponents()))
        return reader.Execute()
    except RuntimeError:
        return None


def _voxels(image: SimpleITK.Image) -> np.ndarray:
    """3D Slicer stores a sequence's frames as the components of each voxel."""
    stored, components = (
        SimpleITK.GetArrayViewFromImage(image),
        image.GetNumberOfComponentsPerPixel(),
    )
    if stored.dtype.kind == "c" or (stored.dtype == np.uint8 and components in (3, 4)):
        raise InputError("its voxels are colours or complex numbers, not measurements")
    stored = np.moveaxis(stored, -1, 0) if components > 1 else stored
    if stored.ndim > 4:
        raise InputError("it has more than four dimensions")
    sides = (*image.GetSize(), 1)[:3]
    return without_single_frame(np.array(stored, np.float32, order="C").T.reshape(*sides, -1))


def _mm_per_unit(path: Path) -> float:
    field = header_field(path, "space units") or header_field(path, "DistanceUnits")
    units = set(re.findall(r"[^\s\"?]+", field)) or {""}
    if len(units) > 1 or not units <= _MM_PER_UNIT.keys():
        raise InputError(f"its header gives lengths in {field}: save it in mm")
    return _MM_PER_UNIT[units.pop()]
