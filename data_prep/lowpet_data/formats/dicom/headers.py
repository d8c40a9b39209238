"""The elements that all slices of a written series share."""

import copy
from collections.abc import Iterable
from contextlib import suppress
from datetime import datetime, timedelta

import numpy as np
from pydicom import Dataset
from pydicom.tag import BaseTag
from pydicom.uid import generate_uid
from pydicom.valuerep import format_number_as_ds

from lowpet_data.errors import InputError
from lowpet_data.formats.dicom import tags
from lowpet_data.formats.dicom.exam import RADIONUCLIDE_CODES
from lowpet_data.formats.dicom.slices import PET_CLASS
from lowpet_data.formats.dicom.tags import date_and_time
from lowpet_data.orientation import LPS_TO_RAS
from lowpet_data.volume import BQ_PER_ML, SUV, Injection, Volume

UNIT_WORDS = {BQ_PER_ML: "BQML", SUV: "GML", "1/cm": "1CM", "": "NONE"} | {
    word: word for word in ("CNTS", "CPS", "PROPCNTS", "PROPCPS")
}
# Required of a PET image even when unknown; taken from the source where it has them.
_MAY_BE_EMPTY = """PatientName PatientID PatientBirthDate PatientSex StudyID AccessionNumber
    ReferringPhysicianName Manufacturer PositionReferenceIndicator CorrectedImage CollimatorType
    PatientOrientationCodeSequence PatientGantryRelationshipCodeSequence""".split()  # noqa: SIM905
_KEPT = """StudyInstanceUID StudyDate StudyTime StudyDescription FrameOfReferenceUID SeriesNumber
    SeriesDescription BodyPartExamined ManufacturerModelName InstitutionName PatientPosition
    TimezoneOffsetFromUTC BurnedInAnnotation RecognizableVisualFeatures
    LongitudinalTemporalInformationModified LossyImageCompression ProtocolName ReconstructionMethod
    AttenuationCorrectionMethod ScatterCorrectionMethod RandomsCorrectionMethod
    ConvolutionKernel""".split()  # noqa: SIM905
# The subject, animal or human, and the trial with its record of de-identification.
_KEPT_GROUPS = (0x0010, 0x0012)
_UNITS = ("Units", "RescaleType", "SUVType")
# True of the source's stored pixels or of its files, and false of what is written.
_STALE = """SmallestImagePixelValue LargestImagePixelValue SmallestPixelValueInSeries
    LargestPixelValueInSeries PixelPaddingValue PixelPaddingRangeLimit WindowCenter WindowWidth
    WindowCenterWidthExplanation VOILUTFunction VOILUTSequence IconImageSequence NumberOfFrames
    RealWorldValueMappingSequence InstanceCreatorUID SourceImageSequence
    PerFrameFunctionalGroupsSequence SharedFunctionalGroupsSequence""".split()  # noqa: SIM905


def decimal(value: float) -> str:
    return format_number_as_ds(float(f"{value:.12g}"))


def copied_elements(source: Dataset, wanted: Iterable[BaseTag]) -> Dataset:
    copied = Dataset()
    for tag in wanted:
        # A malformed value is left out. An unknown type is damage, and may hide units or geometry.
        with suppress(*tags.DAMAGE if tag.is_private else tags.MALFORMED):
            if tag.element:  # a group's length would no longer be true
                copied[tag] = copy.deepcopy(source[tag])
    return copied


def copied_header(source: Dataset, new_units: str | None) -> Dataset:
    """The source's header, with its times and private tags, so that a viewer gets the same SUV."""
    header = copied_elements(source, source.keys())
    if new_units is not None:
        _set_units(header, new_units)
    for tag in uncopied_tags(header) - set(map(tags.tag, _UNITS)):
        header.pop(tag, None)
    return header


def uncopied_tags(header: Dataset) -> set[BaseTag]:
    """Those that no slice takes from its own source, under this shared header."""
    # Unless they are counts, Philips' factors refer to the stored pixels, which get new slopes.
    philips = (tags.PHILIPS_TO_SUV, tags.PHILIPS_TO_BQ_PER_ML)
    return set(
        map(tags.tag, [*_STALE, *_UNITS, *(() if header.get("Units") == "CNTS" else philips)])
    )


def new_header(volume: Volume, units: str, started: datetime, source: Dataset) -> Dataset:
    """A header made from the volume, in the study of `source` if that has one."""
    header = copied_elements(source, (tag for tag in source.keys() if tag.group in _KEPT_GROUPS))  # noqa: SIM118
    header.walk(lambda *_: None)  # decodes the text in sequences, before the character set changes
    header.pop("PatientWeight", None)
    header.SpecificCharacterSet = "ISO_IR 192"
    header.SOPClassUID, header.Modality = PET_CLASS, "PT"
    header.StudyInstanceUID, header.FrameOfReferenceUID = generate_uid(None), generate_uid(None)
    header.StudyDate, header.StudyTime = date_and_time(started)
    header.SeriesDate, header.SeriesTime = date_and_time(started)
    for keyword in _MAY_BE_EMPTY + _KEPT:
        if source.get(keyword) or keyword in _MAY_BE_EMPTY:
            setattr(header, keyword, source.get(keyword))
    if "BodyPartExamined" not in header:
        header.Laterality = None
    header.CorrectedImage = _corrections(source, units)
    header.CountsSource, header.DecayCorrection = "EMISSION", "START"
    header.SeriesType, header.NumberOfSlices = ["STATIC", "IMAGE"], volume.data.shape[2]
    if volume.gates:
        header.SeriesType, header.BeatRejectionFlag = ["GATED", "IMAGE"], None
        header.NumberOfRRIntervals, header.NumberOfTimeSlots = 1, volume.frame_count
    elif volume.frame_count > 1:
        header.SeriesType, header.NumberOfTimeSlices = ["DYNAMIC", "IMAGE"], volume.frame_count
    if volume.injection.weight_kg:
        header.PatientWeight = decimal(volume.injection.weight_kg)
    header.RadiopharmaceuticalInformationSequence = [_drug(volume.injection, started)]
    _set_units(header, units)
    _set_plane(header, volume)
    return header


def _corrections(source: Dataset, units: str) -> list[str]:
    """Viewers give SUV only for an image marked as corrected, which one in these units is."""
    stated = [word for word in tags.text(source, "CorrectedImage").split("\\") if word]
    implied = ["DECY", "ATTN"] if units in (BQ_PER_ML, SUV) else []
    return list(dict.fromkeys(stated + implied))


def _set_units(header: Dataset, units: str) -> None:
    header.Units = UNIT_WORDS.get(units, "NONE")
    header.pop("RescaleType", None)
    header.pop("SUVType", None)
    if units == SUV:
        header.SUVType = "BW"


def _set_plane(header: Dataset, volume: Volume) -> None:
    x_mm, y_mm, z_mm = volume.spacing_mm
    along_row, along_column = (LPS_TO_RAS @ volume.affine)[:3, :2].T / [[x_mm], [y_mm]]
    if abs(along_row @ along_column) > 1e-3:
        raise InputError("DICOM cannot hold slices whose axes are sheared: write NIfTI instead")
    header.ImageOrientationPatient = [decimal(v) for v in np.round([*along_row, *along_column], 10)]
    header.PixelSpacing = [decimal(y_mm), decimal(x_mm)]
    header.SliceThickness = decimal(z_mm)


def _drug(injection: Injection, started: datetime) -> Dataset:
    drug = Dataset()
    drug.RadionuclideCodeSequence = []
    if injection.isotope:
        code = Dataset()
        known = RADIONUCLIDE_CODES.get(injection.isotope)
        code.CodeValue, code.CodeMeaning = known or (injection.isotope, injection.isotope)
        code.CodingSchemeDesignator = "SRT" if known else "99LOWPET"
        drug.RadionuclideCodeSequence = [code]
    if injection.tracer:
        drug.Radiopharmaceutical = " ".join(injection.tracer.replace("\\", "/").split())[:64]
    if injection.activity_bq:
        drug.RadionuclideTotalDose = decimal(injection.activity_bq)
    if injection.half_life_s:
        drug.RadionuclideHalfLife = decimal(injection.half_life_s)
    if injection.delay_s is not None:
        date, time = date_and_time(started - timedelta(seconds=injection.delay_s))
        drug.RadiopharmaceuticalStartDateTime = date + time
        drug.RadiopharmaceuticalStartTime = time
    return drug
