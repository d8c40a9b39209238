"""A volume as a new, derived PET series of one file per slice."""

import logging
import math
from collections.abc import Iterator
from contextlib import suppress
from datetime import datetime, timedelta
from pathlib import Path
from typing import Any

import numpy as np
import pydicom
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
    date_and_time,
    decimal,
    new_header,
)
from lowpet_data.formats.dicom.reading import DESCENDING, Series
from lowpet_data.formats.dicom.slices import PET_CLASS
from lowpet_data.formats.dicom.stacking import LPS_TO_RAS
from lowpet_data.formats.note import make_note
from lowpet_data.isotopes import decay_factor
from lowpet_data.suv import unit_factor
from lowpet_data.volume import BQ_PER_ML, PET, SUV, Frame, Volume, finite_or_zero

MAX_IMAGES = 65535
_SERIES_NUMBER_STEP = 1000
# dcm2niix takes slopes that differ by less than about a tenth of this for equal.
_SMALLEST_DISTINCT_SLOPE = 2.0**-20
log = logging.getLogger(__name__)


def write_series(volume: Volume, folder: Path) -> None:
    depth, frames = volume.data.shape[2], volume.frame_count
    if volume.modality != PET:
        raise InputError(f"only PET is written as DICOM, and this is {volume.modality}: use NIfTI")
    if depth * frames > MAX_IMAGES:
        raise InputError(f"a DICOM series holds at most {MAX_IMAGES} images: write NIfTI instead")
    origin = volume.source.header if volume.source else None
    series = origin if isinstance(origin, Series) else None
    if series and _still_describes(series, volume):
        changed = None if volume.units == series.units else volume.units
        header, factor = copied_header(series.header, changed), np.ones((1, 1))
        places, noted = _copied_places(series, header), ["history", "frames"]
    else:
        units, factor = _expressible(volume)
        started = (series and series.exam.started) or datetime.now().replace(microsecond=0)
        header = new_header(volume, units, started, series.header if series else Dataset())
        if units != volume.units:
            log.info("the DICOM series is in %s, converted from %s", units, volume.units)
        places = _new_places(volume, started)
        noted = ["history", "frames", *([] if units in UNIT_WORDS else ["units"])]
    factor = np.broadcast_to(factor, (depth, frames))
    slopes, dtype = _slopes(volume)
    writer = SliceWriter(_derived(header, volume, dtype, make_note(volume, *noted)))
    folder.mkdir()
    for (frame, z), place in zip(np.ndindex(frames, depth), places, strict=True):
        number = frame * depth + z + 1
        plane = finite_or_zero(volume.frame(frame)[..., z].T) / slopes[z, frame]
        own = Dataset()
        own.update(place)
        own.SOPInstanceUID = generate_uid(None)
        own.InstanceNumber = own.ImageIndex = number
        own.RescaleSlope = decimal(slopes[z, frame] * factor[z, frame])
        own.add_new("PixelData", "OW", np.rint(plane).astype(dtype).tobytes())
        writer.write(own, folder / f"{DICOM_FILE_PREFIX}{number:05}.dcm")


def _still_describes(series: Series, volume: Volume) -> bool:
    same_units = (volume.units, volume.calibration) == (series.units, series.exam.calibration)
    converted = volume.units in (BQ_PER_ML, SUV) and decay_correction(series.header) != "NONE"
    return (
        tags.text(series.header, "SOPClassUID") == PET_CLASS
        and volume.data.shape[:3] == (*series.stack[0][0].size, len(series.stack))
        and volume.frame_count == len(series.stack[0])
        and ("AcquisitionTime" in series.header or not series.stack[0][0].time)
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


def _copied_places(series: Series, header: Dataset) -> Iterator[dict[Any, Any]]:
    for entry in (
        repeats[frame] for frame in range(len(series.stack[0])) for repeats in series.stack
    ):
        source = Dataset()
        source.ReferencedSOPClassUID, source.ReferencedSOPInstanceUID = PET_CLASS, entry.uid
        own = {
            "ImagePositionPatient": [decimal(value) for value in entry.position_mm],
            "AcquisitionDate": entry.date,
            "AcquisitionTime": entry.time,
            "ActualFrameDuration": round(entry.duration_ms),
            "FrameReferenceTime": decimal(entry.reference_ms),
            "DecayFactor": decimal(entry.decay_factor),
            "TriggerTime": decimal(entry.trigger_ms),
        }
        place: dict[Any, Any] = {key: value for key, value in own.items() if key in header}
        for tag, value in (
            (tags.PHILIPS_TO_SUV, entry.philips_to_suv),
            (tags.PHILIPS_TO_BQ_PER_ML, entry.philips_to_bq_per_ml),
        ):
            if tag in header:
                place[tag] = pydicom.DataElement(tag, "DS", decimal(value))
        yield place | {"SourceImageSequence": [source]}


def _new_places(volume: Volume, started: datetime) -> Iterator[dict[Any, Any]]:
    to_lps = (LPS_TO_RAS @ volume.affine)[:3]
    half_life_s = volume.injection.half_life_s or math.inf
    frames = volume.frames or (Frame(0, 0),) * volume.frame_count
    # An acquisition before the series' start would tell a viewer to distrust that start.
    lead_s = min(0, *(frame.start_s for frame in frames))
    for frame in frames:
        start_s = frame.start_s - lead_s
        date, time = date_and_time(started + timedelta(seconds=start_s))
        for z in range(volume.data.shape[2]):
            yield {
                "ImagePositionPatient": [decimal(v) for v in np.round(to_lps @ (0, 0, z, 1), 8)],
                "AcquisitionDate": date,
                "AcquisitionTime": time,
                "ActualFrameDuration": round(1000 * frame.duration_s),
                "FrameReferenceTime": decimal(1000 * (start_s + frame.duration_s / 2)),
                "DecayFactor": decimal(decay_factor(half_life_s, start_s, frame.duration_s)),
            }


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


def _derived(header: Dataset, volume: Volume, dtype: np.dtype, note: str) -> Dataset:
    steps = "; ".join(volume.history or ["converted"]).encode("ascii", "replace").decode()
    steps = " ".join(steps.replace("\\", "/").split())
    steps = steps if "lowpet" in steps else f"lowpet: {steps}"
    header.SeriesInstanceUID, header.SOPInstanceUID = generate_uid(None), generate_uid(None)
    header.SeriesNumber = int(tags.number(header, "SeriesNumber")) % 10**9 + _SERIES_NUMBER_STEP
    described = str(header.get("SeriesDescription") or "")[:32]
    header.SeriesDescription = f"{described} {steps}"[:64].strip()
    header.ImageType = ["DERIVED", "PRIMARY"]
    header.DerivationDescription = steps[:1024]
    header.InstanceCreationDate, header.InstanceCreationTime = date_and_time(datetime.now())
    header.Columns, header.Rows = volume.data.shape[:2]
    header.SamplesPerPixel, header.PhotometricInterpretation = 1, "MONOCHROME2"
    header.BitsAllocated, header.BitsStored, header.HighBit = 16, 16, 15
    header.PixelRepresentation, header.RescaleIntercept = int(dtype.kind == "i"), 0
    own = header.private_block(tags.OWN_GROUP, tags.OWN_CREATOR, create=True)
    own.add_new(tags.OWN_NOTE, "UT", note)
    own.add_new(tags.OWN_SLICE_ORDER, "CS", DESCENDING if np.linalg.det(volume.affine) < 0 else "")
    return header
