"""The slices in a DICOM file, classic or enhanced multi-frame, and their stored pixels."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pydicom
from pydicom import Dataset, uid
from pydicom.dataelem import RawDataElement
from pydicom.pixels import iter_pixels

from lowpet_data.errors import InputError
from lowpet_data.formats.dicom import tags
from lowpet_data.formats.dicom.skimming import skim_header
from lowpet_data.formats.dicom.tags import number, numbers, text, unsigned
from lowpet_data.formats.dicom.units import mapped_units
from lowpet_data.volume import Gate

PET_CLASS = uid.PositronEmissionTomographyImageStorage
_IMAGE_CLASSES = {
    PET_CLASS,
    uid.EnhancedPETImageStorage,
    uid.LegacyConvertedEnhancedPETImageStorage,
    uid.CTImageStorage,
    uid.EnhancedCTImageStorage,
    uid.MRImageStorage,
    uid.EnhancedMRImageStorage,
}
_NATIVE = ("", uid.ImplicitVRLittleEndian, uid.ExplicitVRLittleEndian)
_PER_FRAME, _SHARED = "PerFrameFunctionalGroupsSequence", "SharedFunctionalGroupsSequence"
_DEFER_BYTES = 1024
_NO_GATE = Gate()


@dataclass(frozen=True, slots=True)
class Slice:
    """What varies within a series. A long scan has thousands, so no whole header is kept."""

    file: Path
    index: int
    uid: str
    # Where the file's pixels start and their type, if they can be read without decoding.
    native: tuple[int, str] | None
    size: tuple[int, int]
    position_mm: tuple[float, ...]
    orientation: tuple[float, ...]
    spacing_mm: tuple[float, ...]
    # None if the file gives none.
    slope: float | None
    intercept: float
    date: str
    time: str
    duration_ms: float
    reference_ms: float
    gate: Gate
    # Time point, image index and instance number.
    order: tuple[float, ...]
    philips_to_suv: float
    philips_to_bq_per_ml: float


def read_header(file: Path) -> Dataset:
    """Enough to make the file's `Slice`s, without its pixels."""
    return skim_header(file) or pydicom.dcmread(file, force=True, defer_size=_DEFER_BYTES)


def is_image(dataset: Dataset) -> bool:
    """Whether it is a slice of a scan, unlike a screen capture, a report or a contour set."""
    declared = text(dataset, "SOPClassUID") or text(dataset.file_meta, "MediaStorageSOPClassUID")
    if declared in _IMAGE_CLASSES:
        return "LOCALIZER" not in text(dataset, "ImageType")
    return text(dataset, "Modality") == "PT" and "ImagePositionPatient" in dataset


def frame_header(dataset: Dataset, index: int = 0) -> Dataset:
    """The elements that hold for one frame, with an enhanced file's functional groups unfolded."""
    per_frame, shared = _items(dataset, _PER_FRAME), _items(dataset, _SHARED)
    if not (per_frame or shared):
        return dataset
    merged = Dataset({tag: dataset.get_item(tag) for tag in dataset.keys() if tag.group < 0x5200})  # noqa: SIM118
    implicit, little = dataset.original_encoding[:2]
    merged.set_original_encoding(implicit, little, dataset.original_character_set)
    for groups in (*shared[:1], *per_frame[index : index + 1]):
        for group in groups:
            if group.VR == "SQ" and group.value and not group.is_private:
                merged.update(dict(group.value[0].items()))
    return merged


def slices_in(dataset: Dataset, file: Path) -> list[Slice]:
    pixels = dataset.get_item(tags.tag("PixelData"), keep_deferred=True)
    if not isinstance(pixels, RawDataElement):
        raise InputError(f"{file.name} is cut off before its pixels")
    count = len(_items(dataset, _PER_FRAME))
    enhanced, count = bool(count or _items(dataset, _SHARED)), count or 1
    if number(dataset, "NumberOfFrames", count) not in (0, count):
        raise InputError(f"{file.name} has several frames but no position for each")
    if unsigned(dataset, "SamplesPerPixel") > 1:
        raise InputError(f"{file.name} is a colour picture, not an image of measurements")
    bits = unsigned(dataset, "BitsAllocated")
    native = None
    if text(dataset.file_meta, "TransferSyntaxUID") in _NATIVE and bits in (8, 16, 32):
        kind = "i" if unsigned(dataset, "PixelRepresentation") else "u"
        whole = unsigned(dataset, "BitsStored") == bits
        native = (pixels.value_tell, f"<{kind}{bits // 8}") if whole else None
        if (
            pixels.length
            < count * unsigned(dataset, "Rows") * unsigned(dataset, "Columns") * bits / 8
        ):
            raise InputError(f"{file.name} has fewer pixels than its Rows and Columns say")
    return [_slice(frame_header(dataset, i), file, i, native, enhanced) for i in range(count)]


def stored_pixels(slices: Iterable[Slice]) -> Iterator[tuple[Slice, np.ndarray]]:
    """Each slice with its pixels as [row, column], file by file."""
    files = defaultdict(list)
    for entry in slices:
        files[entry.file].append(entry)
    for in_file in files.values():
        in_file.sort(key=lambda entry: entry.index)
        yield from zip(in_file, _pixels_in_file(in_file), strict=True)


def _pixels_in_file(slices: Sequence[Slice]) -> Iterator[np.ndarray]:
    first = slices[0]
    if first.native is None:
        yield from _decoded(first.file, [entry.index for entry in slices])
        return
    offset, dtype = first.native
    with first.file.open("rb", buffering=0) as file:
        for entry in slices:
            pixels = np.empty(entry.size[::-1], dtype)
            file.seek(offset + entry.index * pixels.nbytes)
            if file.readinto(pixels.data) != pixels.nbytes:
                raise InputError(f"{first.file.name} is cut off: copy it again")
            yield pixels


def _decoded(file: Path, indices: list[int]) -> Iterator[np.ndarray]:
    try:
        yield from iter_pixels(pydicom.dcmread(file, force=True), indices=indices)
    except RuntimeError as error:
        raise InputError(
            f"{file.name} is damaged, or compressed in a way that needs "
            "`pip install pylibjpeg[all]`"
        ) from error


def _slice(
    header: Dataset, file: Path, index: int, native: tuple[int, str] | None, enhanced: bool
) -> Slice:
    position = numbers(header, "ImagePositionPatient")
    orientation = numbers(header, "ImageOrientationPatient")
    spacing = numbers(header, "PixelSpacing")
    if (len(position), len(orientation), len(spacing)) != (3, 6, 2):
        raise InputError(
            f"{file.name} lacks ImagePositionPatient, ImageOrientationPatient or PixelSpacing"
        )
    slope, intercept = _rescale(header, file)
    date, time = text(header, "AcquisitionDate"), text(header, "AcquisitionTime")
    duration_ms = number(header, "ActualFrameDuration")
    if enhanced or not time:
        start = text(header, "FrameAcquisitionDateTime") or text(header, "AcquisitionDateTime")
        if started := tags.moment(start, tags.scanner_zone(header)):
            date, time = tags.date_and_time(started)
        duration_ms = float(header.get("FrameAcquisitionDuration") or duration_ms)
    mapped = header.get("RealWorldValueSlope") if enhanced and mapped_units(header) else None
    if mapped is not None and (mapped != 1 or slope is None):
        slope, intercept = mapped, header.get("RealWorldValueIntercept", 0.0)
    return Slice(
        file=file,
        index=index,
        uid=text(header, "SOPInstanceUID"),
        native=native,
        size=(unsigned(header, "Columns"), unsigned(header, "Rows")),
        position_mm=position,
        orientation=orientation,
        spacing_mm=spacing,
        slope=slope,
        intercept=intercept,
        date=date,
        time=time,
        duration_ms=duration_ms,
        reference_ms=number(header, "FrameReferenceTime"),
        gate=_gate(header, enhanced),
        order=(
            unsigned(header, "TemporalPositionIndex"),
            unsigned(header, "ImageIndex"),
            number(header, "InstanceNumber"),
        ),
        philips_to_suv=number(header, tags.PHILIPS_TO_SUV),
        philips_to_bq_per_ml=number(header, tags.PHILIPS_TO_BQ_PER_ML),
    )


def _items(dataset: Dataset, sequence: str) -> Sequence[Dataset]:
    return (dataset[sequence].value or ()) if tags.tag(sequence) in dataset else ()


def _gate(header: Dataset, enhanced: bool) -> Gate:
    if not (enhanced or text(header, "TriggerTime")):
        return _NO_GATE
    names = ("NominalCardiacTriggerDelayTime", "NominalRespiratoryTriggerDelayTime")
    nominal_ms = next(filter(None, map(header.get, names)), 0)
    return Gate(number(header, "TriggerTime", float(nominal_ms)), number(header, "FrameTime"))


def _rescale(header: Dataset, file: Path) -> tuple[float | None, float]:
    for name in ("RescaleSlope", "RescaleIntercept"):
        if text(header, name) and not numbers(header, name):
            raise InputError(f"{name} in {file.name} is not a number")
    return next(iter(numbers(header, "RescaleSlope")), None), number(header, "RescaleIntercept")
