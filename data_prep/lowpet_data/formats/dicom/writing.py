"""A volume as a new, derived PET series of one file per slice."""

import logging
from contextlib import suppress
from datetime import datetime
from pathlib import Path

import numpy as np
from pydicom import Dataset
from pydicom.uid import generate_uid

from lowpet_data.errors import InputError
from lowpet_data.formats.catalog import DICOM_FILE_PREFIX
from lowpet_data.formats.dicom import tags
from lowpet_data.formats.dicom.encoding import SliceWriter
from lowpet_data.formats.dicom.exam import decay_correction
from lowpet_data.formats.dicom.headers import (
    UNIT_WORDS,
    copied_header,
    decimal,
    new_header,
    uncopied_tags,
)
from lowpet_data.formats.dicom.places import copied_places, new_places
from lowpet_data.formats.dicom.reading import DESCENDING, Series
from lowpet_data.formats.dicom.slices import PET_CLASS
from lowpet_data.formats.note import make_note
from lowpet_data.suv import unit_factor
from lowpet_data.volume import BQ_PER_ML, PET, STANDARD_DEVIATION, SUV, Volume, finite_or_zero

MAX_IMAGES = 65535
_SERIES_NUMBER_STEP, _DEVIATION_NUMBER_STEP = 1000, 1500
# dcm2niix takes slopes that differ by less than about a tenth of this for equal.
_SMALLEST_DISTINCT_SLOPE = 2.0**-20
log = logging.getLogger(__name__)


def write_series(volume: Volume, folder: Path) -> None:
    depth, frames = volume.data.shape[2], volume.frame_count
    if volume.modality != PET:
        raise InputError(f"only PET is written as DICOM, and this is {volume.modality}: use NIfTI")
    if depth * frames > MAX_IMAGES:
        raise InputError(f"a DICOM series holds at most {MAX_IMAGES} images: write NIfTI instead")
    series = volume.source_header(Series)
    slopes, dtype = _slopes(volume)
    if series and _still_describes(series, volume):
        changed = None if volume.units == series.units else volume.units
        header, factor = copied_header(series.header, changed), np.ones((1, 1))
        derived = _derived(header, volume, dtype, make_note(volume, "history", "frames"))
        places = copied_places(series, derived.keys() | uncopied_tags(header))
    else:
        units, factor = _expressible(volume)
        started = (series and series.exam.started) or datetime.now().replace(microsecond=0)
        header = new_header(volume, units, started, series.header if series else Dataset())
        if units != volume.units:
            log.info("the DICOM series is in %s, converted from %s", units, volume.units)
        noted = ["history", "frames", *([] if units in UNIT_WORDS else ["units"])]
        derived = _derived(header, volume, dtype, make_note(volume, *noted))
        places = new_places(volume, started)
    header.update(derived)
    factor, writer = np.broadcast_to(factor, (depth, frames)), SliceWriter(header)
    folder.mkdir()
    for (frame, z), (own, without) in zip(np.ndindex(frames, depth), places, strict=True):
        number = frame * depth + z + 1
        plane = finite_or_zero(volume.frame(frame)[..., z].T) / slopes[z, frame]
        own.SOPInstanceUID = generate_uid(None)
        own.InstanceNumber = own.ImageIndex = number
        own.RescaleSlope = decimal(slopes[z, frame] * factor[z, frame])
        own.add_new("PixelData", "OW", np.rint(plane).astype(dtype).tobytes())
        writer.write(own, without - own.keys(), folder / f"{DICOM_FILE_PREFIX}{number:05}.dcm")


def written_units(volume: Volume) -> str:
    series = volume.source_header(Series)
    return volume.units if series and _still_describes(series, volume) else _expressible(volume)[0]


def _still_describes(series: Series, volume: Volume) -> bool:
    same_units = (volume.units, volume.calibration) == (series.units, series.exam.calibration)
    converted = volume.units in (BQ_PER_ML, SUV) and decay_correction(series.header) != "NONE"
    return (
        tags.text(series.header, "SOPClassUID") == PET_CLASS
        and volume.data.shape[:3] == (*series.stack[0][0].size, len(series.stack))
        and volume.frame_count == len(series.stack[0])
        and all(entry.file.is_file() for repeats in series.stack for entry in repeats)
        and np.array_equal(volume.affine, series.affine)
        and volume.injection == series.exam.injection
        and (same_units or converted)
    )


def _expressible(volume: Volume) -> tuple[str, np.ndarray]:
    """Units that a viewer understands, and the factor to them: DICOM has no kBq/mL or nCi/mL."""
    for units in (SUV, BQ_PER_ML) if SUV in volume.units else (BQ_PER_ML, SUV):
        with suppress(InputError):
            return units, unit_factor(volume, units)
    return volume.units, np.ones((1, 1))


def _slopes(volume: Volume) -> tuple[np.ndarray, np.dtype]:
    """A power of two for each [slice, frame] that fits it into 16 bits, signed only if need be."""
    extremes, finite = np.zeros((2, volume.data.shape[2], volume.frame_count)), True
    for z, frame in np.ndindex(extremes.shape[1:]):
        plane = volume.frame(frame)[..., z]
        values = plane[np.isfinite(plane)]
        extremes[:, z, frame] = values.min(initial=0), values.max(initial=0)
        finite &= values.size == plane.size
    if not finite:
        log.warning("DICOM cannot hold NaN or infinite voxels: they are written as 0")
    dtype = np.dtype("<i2" if extremes.min() < 0 else "<u2")
    peaks = np.abs(extremes).max(axis=0)
    peaks[peaks == 0] = peaks.max() or 1
    slopes = 2 ** np.ceil(np.log2(peaks / np.iinfo(dtype).max))
    return slopes.clip(slopes.max() if slopes.max() < _SMALLEST_DISTINCT_SLOPE else 0), dtype


def _derived(source: Dataset, volume: Volume, dtype: np.dtype, note: str) -> Dataset:
    """The elements that make it a series of its own, and describe its pixels."""
    history = [_ascii(step) for step in volume.history or ["converted"]]
    steps, last = (
        text if "lowpet" in text else f"lowpet: {text}"
        for text in ("; ".join(history), history[-1])
    )
    is_deviation = STANDARD_DEVIATION in volume.history
    header = Dataset()
    header.SeriesInstanceUID, header.SOPInstanceUID = generate_uid(None), generate_uid(None)
    step = _DEVIATION_NUMBER_STEP if is_deviation else _SERIES_NUMBER_STEP
    header.SeriesNumber = int(tags.number(source, "SeriesNumber")) % 10**9 + step
    described = str(source.get("SeriesDescription") or "")[:32]
    last = last.partition(" [")[0]  # the version and the digest would be cut short
    # A viewer's list shows only the start, and the map must not pass for an image of uptake.
    label = f"Uncertainty (SD) by lowpet {described}" if is_deviation else f"{described} {last}"
    header.SeriesDescription = label[:64].strip()
    header.ImageType = ["DERIVED", "PRIMARY", *(["STD_DEVIATION"] if is_deviation else [])]
    header.DerivationDescription = steps[-1024:]
    header.InstanceCreationDate, header.InstanceCreationTime = tags.date_and_time(datetime.now())
    header.Columns, header.Rows = volume.data.shape[:2]
    header.SamplesPerPixel, header.PhotometricInterpretation = 1, "MONOCHROME2"
    header.BitsAllocated, header.BitsStored, header.HighBit = 16, 16, 15
    header.PixelRepresentation, header.RescaleIntercept = int(dtype.kind == "i"), 0
    header.update(source.group_dataset(tags.OWN_GROUP))  # so that lowpet takes a free block
    own = header.private_block(tags.OWN_GROUP, tags.OWN_CREATOR, create=True)
    own.add_new(tags.OWN_NOTE, "UT", note)
    own.add_new(tags.OWN_SLICE_ORDER, "CS", DESCENDING if np.linalg.det(volume.affine) < 0 else "")
    return header


def _ascii(step: str) -> str:
    return " ".join(step.encode("ascii", "replace").decode().replace("\\", "/").split())
