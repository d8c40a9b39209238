"""A DICOM series as a volume."""

import logging
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pydicom
from pydicom import Dataset

from lowpet_data.errors import InputError
from lowpet_data.formats.catalog import DICOM
from lowpet_data.formats.dicom import tags
from lowpet_data.formats.dicom.exam import Exam, read_exam
from lowpet_data.formats.dicom.series import series_slices
from lowpet_data.formats.dicom.slices import Slice, frame_header, stored_pixels
from lowpet_data.formats.dicom.stacking import Stack, is_gated, stack_affine, stack_slices
from lowpet_data.formats.dicom.units import series_units
from lowpet_data.formats.note import with_note
from lowpet_data.formats.raw import empty_frames, without_single_frame
from lowpet_data.volume import PET, Source, Volume

DESCENDING = "DESCENDING"
log = logging.getLogger(__name__)


@dataclass(frozen=True, eq=False)
class Series:
    """What a series said when it was read, for writing one derived from it."""

    file: Path
    header: Dataset
    stack: Stack
    affine: np.ndarray
    units: str
    exam: Exam


def read_series(path: Path) -> Volume:
    slices = series_slices(path)
    whole = pydicom.dcmread(slices[0].file, force=True, stop_before_pixels=True)
    header = frame_header(whole)
    stack = stack_slices(slices, header)
    if descending := tags.own_text(header, tags.OWN_SLICE_ORDER) == DESCENDING:
        stack.reverse()
    thickness_mm = tags.number(header, "SliceThickness")
    single_mm = abs(tags.number(header, "SpacingBetweenSlices")) or thickness_mm or 1.0
    affine = stack_affine(stack, -single_mm if descending else single_mm)
    if len(stack) < (expected := tags.unsigned(header, "NumberOfSlices")):
        log.warning("%s has %d of its series' %d slices", path, len(stack), expected)
    units = series_units(header)
    voxel_mm3 = np.prod(slices[0].spacing_mm) * (thickness_mm or np.linalg.norm(affine[:3, 2]))
    exam = read_exam(header, stack, units, float(voxel_mm3) / 1000)
    modality = tags.text(header, "Modality")
    volume = Volume(
        _voxels(stack),
        affine,
        units=units or ("HU" if modality == "CT" else ""),
        frames=exam.frames,
        injection=exam.injection,
        source=Source(DICOM.name, path, Series(slices[0].file, header, stack, affine, units, exam)),
        modality=PET if modality in ("PT", "NM", "") else modality,
        calibration=exam.calibration,
        gates=tuple(entry.gate for entry in stack[0]) if is_gated(stack, header) else (),
    )
    if exam.doubt:
        volume = volume.doubting("delay_s", exam.doubt)
    if volume.modality == PET and units and slices[0].slope is None:
        volume = volume.doubting("units", "it has no RescaleSlope (0028,1053)")
    return with_note(volume, tags.own_text(header, tags.OWN_NOTE))


def _voxels(stack: Stack) -> np.ndarray:
    data = empty_frames((*stack[0][0].size, len(stack)), len(stack[0]))
    planes = {
        id(entry): data[:, :, z, frame].T
        for z, repeats in enumerate(stack)
        for frame, entry in enumerate(repeats)
    }
    slices = [entry for repeats in stack for entry in repeats]
    _require_slopes(slices)
    for entry, stored in stored_pixels(slices):
        plane, slope = planes[id(entry)], np.float32(1 if entry.slope is None else entry.slope)
        np.multiply(stored, slope, out=plane, casting="unsafe")
        if entry.intercept:
            plane += entry.intercept
    return without_single_frame(data)


def _require_slopes(slices: list[Slice]) -> None:
    without = [entry for entry in slices if entry.slope is None]
    if 0 < len(without) < len(slices):
        raise InputError(f"{without[0].file.name} lacks the RescaleSlope that other slices have")
    if all(entry.slope == 0 for entry in slices):
        raise InputError("its RescaleSlope is 0: export it again")
