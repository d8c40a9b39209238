"""The elements that all slices of a written series share."""

import copy
from contextlib import suppress
from datetime import datetime, timedelta

import numpy as np
from pydicom import Dataset
from pydicom.uid import generate_uid
from pydicom.valuerep import format_number_as_ds

from lowpet_data.errors import InputError
from lowpet_data.formats.dicom import tags
from lowpet_data.formats.dicom.exam import RADIONUCLIDE_CODES
from lowpet_data.formats.dicom.slices import PET_CLASS
from lowpet_data.formats.dicom.stacking import LPS_TO_RAS
from lowpet_data.volume import BQ_PER_ML, SUV, Injection, Volume

UNIT_WORDS = {BQ_PER_ML: "BQML", SUV: "GML", "1/cm": "1CM", "": "NONE"} | {
    word: word for word in ("CNTS", "CPS", "PROPCNTS", "PROPCPS")
}
# Required of a PET image even when unknown; taken from the source where it has them.
_MAY_BE_EMPTY = """PatientName PatientID PatientBirthDate PatientSex StudyID AccessionNumber
    ReferringPhysicianName Manufacturer PositionReferenceIndicator CorrectedImage CollimatorType
    PatientOrientationCodeSequence PatientGantryRelationshipCodeSequence""".split()  # noqa: SIM905
_KEPT = """StudyInstanceUID StudyDate StudyTime StudyDescription FrameOfReferenceUID SeriesNumber
    SeriesDescription BodyPartExamined PatientSize PatientAge IssuerOfPatientID
    ManufacturerModelName""".split()  # noqa: SIM905
# True of one source slice or of its stored pixels, and false of what is written.
_STALE = """SmallestImagePixelValue LargestImagePixelValue SmallestPixelValueInSeries
    LargestPixelValueInSeries PixelPaddingValue PixelPaddingRangeLimit WindowCenter WindowWidth
    WindowCenterWidthExplanation VOILUTFunction VOILUTSequence IconImageSequence NumberOfFrames
    RealWorldValueMappingSequence AcquisitionDateTime AcquisitionNumber InstanceCreatorUID
    PrimaryPromptsCountsAccumulated SecondaryCountsAccumulated SliceSensitivityFactor
    ScatterFractionFactor DeadTimeFactor SourceImageSequence SliceLocation""".split()  # noqa: SIM905


def decimal(value: float) -> str:
    return format_number_as_ds(float(f"{value:.12g}"))


def date_and_time(moment: datetime) -> tuple[str, str]:
    return f"{moment:%Y%m%d}", f"{moment:%H%M%S.%f}"


def copied_header(source: Dataset, new_units: str | None) -> Dataset:
    """The source's header, with its times and private tags, so that a viewer gets the same SUV."""
    header = Dataset()
    for tag in source.keys():  # noqa: SIM118
        # A malformed value is left out. An unknown type is damage, and may hide units or geometry.
        with suppress(*tags.DAMAGE if tag.is_private else tags.MALFORMED):
            header.add(copy.deepcopy(source[tag]))
    for keyword in _STALE:
        header.pop(keyword, None)
    if new_units is not None:
        _set_units(header, new_units)
    if header.get("Units") != "CNTS":
        # Philips' factors then refer to the stored pixels, which get new slopes.
        header.pop(tags.PHILIPS_TO_SUV, None)
        header.pop(tags.PHILIPS_TO_BQ_PER_ML, None)
    return header


def new_header(volume: Volume, units: str, started: datetime, source: Dataset) -> Dataset:
    """A header made from the volume, in the study of `source` if that has one."""
    header = Dataset()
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
    header.SeriesType = ["DYNAMIC" if volume.frame_count > 1 else "STATIC", "IMAGE"]
    header.NumberOfSlices = volume.data.shape[2]
    if volume.frame_count > 1:
        header.NumberOfTimeSlices = volume.frame_count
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
