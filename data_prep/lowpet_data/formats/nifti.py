"""NIfTI-1 and -2, read and written, and Analyze, read."""

import gzip
import zlib
from dataclasses import dataclass, replace
from pathlib import Path
from typing import IO, Any

import nibabel as nib
import numpy as np

from lowpet_data.formats import bids
from lowpet_data.formats.catalog import ANALYZE, NIFTI, data_file
from lowpet_data.formats.note import make_note, with_checked_note
from lowpet_data.formats.raw import Block, check_size, open_binary, read_blocks
from lowpet_data.formats.sidecar_fields import with_sidecar
from lowpet_data.volume import Frame, Source, Volume

_NOTE_PREFIX = b"lowpet "
_NOTED = ("units", "modality", "history", "frames", "gates", "injection", "calibration", "voxels")
_MM_PER_UNIT = {1: 1000.0, 3: 0.001}
_SECONDS_PER_UNIT = {8: 1.0, 16: 0.001}
_SPACE_BITS, _TIME_BITS, _MM_CODE = 0o07, 0o70, 2


@dataclass(frozen=True)
class _Header:
    nifti: nib.Nifti1Header
    sidecar: dict[str, Any]


def read(path: Path) -> Volume:
    with open_binary(path) as file:
        start = file.read(540)
        file.seek(0)
        if nib.Nifti2Header.may_contain_header(start):
            header: Any = nib.Nifti2Header.from_fileobj(file)
        elif nib.Nifti1Header.may_contain_header(start):
            header = nib.Nifti1Header.from_fileobj(file)
        else:
            return _read_analyze(path)
    single = b"+" in header["magic"].item()
    data = _voxels(path if single else data_file(path, ANALYZE), header)
    affine = header.get_best_affine()
    affine[:3] *= _MM_PER_UNIT.get(int(header["xyzt_units"]) & _SPACE_BITS, 1.0)
    sidecar = bids.read_sidecar(path)
    volume = Volume(data, affine, source=Source(NIFTI.name, path, _Header(header, sidecar)))
    volume = replace(volume, frames=_equal_frames(header, volume.frame_count))
    notes = (
        each.content.removeprefix(_NOTE_PREFIX) for each in header.extensions if _is_note(each)
    )
    note = next(notes, b"").decode()
    return with_checked_note(volume, note, lambda noted: with_sidecar(noted, sidecar))


def write(volume: Volume, stand_in: Path, destination: Path) -> None:
    carried = volume.source_header(_Header)
    image = _image(volume, carried.nifti if carried else None)
    header = image.header
    durations = {frame.duration_s for frame in volume.frames}
    if volume.frame_count > 1 and (volume.frames or not carried):
        header["pixdim"][4] = durations.pop() if len(durations) == 1 and not volume.gates else 0
        header.set_xyzt_units("mm", "sec")
    note = make_note(volume, *_NOTED)
    header.extensions[:] = [extension for extension in header.extensions if not _is_note(extension)]
    header.extensions.append(nib.nifti1.Nifti1Extension("comment", _NOTE_PREFIX + note.encode()))
    is_zipped = stand_in.suffix.lower() == ".gz"
    with stand_in.open("wb") as stored, _gzipped(stored) if is_zipped else stored as file:
        image.to_stream(file)
    bids.write_sidecar(volume, carried.sidecar if carried else {}, stand_in, destination)


def _gzipped(stored: IO[bytes]) -> gzip.GzipFile:
    """Without the file's name, which may be a patient's and would outlast a renaming."""
    file = gzip.GzipFile(filename="", mode="wb", fileobj=stored, mtime=0)
    # Noise has no repeats but runs of zeros: looking only for runs is twice as fast, and as small.
    file.compress = zlib.compressobj(wbits=-zlib.MAX_WBITS, strategy=zlib.Z_RLE)
    return file


def _read_analyze(path: Path) -> Volume:
    # Through the image class, which also takes the position from SPM's .mat file.
    image = nib.Spm2AnalyzeImage.from_filename(path)
    with open_binary(path) as file:
        data = _voxels(data_file(path, ANALYZE), nib.Spm2AnalyzeHeader.from_fileobj(file))
    return Volume(data, image.affine, source=Source(ANALYZE.name, path))


def _voxels(path: Path, header: Any) -> np.ndarray:
    x, y, z, *others = (*map(int, header.get_data_shape()), 1, 1, 1)
    check_size((x, y, z, *others))
    if sum(side > 1 for side in others) > 1:
        raise ValueError("it has more than four dimensions")
    dtype = header.get_data_dtype()
    slope, intercept = header.get_slope_inter()
    first, step = header.get_data_offset(), x * y * z * dtype.itemsize
    blocks = [Block(first + i * step, slope or 1.0, intercept or 0.0) for i in range(max(others))]
    return read_blocks(path, (x, y, z), dtype, blocks)


def _equal_frames(header: Any, count: int) -> tuple[Frame, ...]:
    step = float(header["pixdim"][4])
    step_s = step * _SECONDS_PER_UNIT.get(int(header["xyzt_units"]) & _TIME_BITS, 0.0)
    # Libraries write a step of 1 when they know nothing of time.
    if count == 1 or step == 1 or not 0 < step_s < np.inf:
        return ()
    return tuple(Frame(index * step_s, step_s) for index in range(count))


def _is_note(extension: Any) -> bool:
    return bool(extension.content.startswith(_NOTE_PREFIX))


def _image(volume: Volume, carried: nib.Nifti1Header | None) -> nib.Nifti1Image:
    data = volume.data.view(np.uint8) if volume.data.dtype == bool else volume.data
    if data.dtype not in (np.uint8, np.int16, np.uint16, np.int32):
        data = data.astype(np.float32, copy=False)
    if carried is not None and _sides(carried.get_data_shape()) == _sides(data.shape):
        data = data.reshape(carried.get_data_shape())
    kind = nib.Nifti2Image if isinstance(carried, nib.Nifti2Header) else nib.Nifti1Image
    image = kind(data, volume.affine, carried, dtype=data.dtype)
    if carried is None or not np.allclose(carried.get_best_affine(), volume.affine):
        image.set_qform(volume.affine, "scanner")
        image.set_sform(volume.affine, "scanner")
        if not np.allclose(image.get_qform(), volume.affine, atol=1e-3):
            image.set_qform(None)  # a quaternion cannot hold shear
    header = image.header
    header["xyzt_units"] = int(header["xyzt_units"]) & _TIME_BITS | _MM_CODE
    header["cal_min"] = header["cal_max"] = 0
    return image


def _sides(shape: tuple[int, ...]) -> tuple[int, ...]:
    """The same for a shape with and without trailing axes of length 1."""
    return (*shape, 1, 1, 1, 1, 1, 1)[:7]
