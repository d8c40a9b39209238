"""Small DICOM PET series, built with pydicom alone."""

import copy

import numpy as np
from pydicom import Dataset, FileMetaDataset, uid

DOSE_BQ, WEIGHT_G, F18_S = 370e6, 70e3, 6586.2
# SUV per Bq/mL for the default series: injected at 10:00 and scanned at 11:00.
SUV_PER_BQ_ML = WEIGHT_G / (DOSE_BQ * 2 ** (-3600 / F18_S))


def item(**elements):
    dataset = Dataset()
    dataset.update(elements)
    return dataset


def stored_ramp(slices=4, rows=3, columns=5):
    """[slice, row, column], every value different."""
    return np.arange(1, slices * rows * columns + 1, dtype=np.int16).reshape(slices, rows, columns)


def pet_slices(stored=None, drug=(), **elements):
    """One dataset per slice, 3 mm apart. `drug` and `elements` override; None removes."""
    stored = stored_ramp() if stored is None else stored
    tracer = {
        "RadiopharmaceuticalStartTime": "100000",
        "RadionuclideTotalDose": DOSE_BQ,
        "RadionuclideHalfLife": F18_S,
    } | dict(drug)
    shared = {
        "SOPClassUID": uid.PositronEmissionTomographyImageStorage,
        "Modality": "PT",
        "PatientName": "Phantom^Ramp",
        "PatientWeight": WEIGHT_G / 1000,
        "StudyInstanceUID": "1.2.3",
        "SeriesInstanceUID": "1.2.3.4",
        "FrameOfReferenceUID": "1.2.3.5",
        "SeriesDate": "20250102",
        "SeriesTime": "110000",
        "AcquisitionDate": "20250102",
        "AcquisitionTime": "110000",
        "ActualFrameDuration": 120_000,
        "FrameReferenceTime": 0,
        "Units": "BQML",
        "DecayCorrection": "START",
        "CorrectedImage": ["DECY", "ATTN"],
        "RadiopharmaceuticalInformationSequence": [item(**_present(tracer))],
        "ImageOrientationPatient": [1, 0, 0, 0, 1, 0],
        "PixelSpacing": [2, 1.5],
        "SliceThickness": 3,
        "Rows": stored.shape[1],
        "Columns": stored.shape[2],
        "SamplesPerPixel": 1,
        "PhotometricInterpretation": "MONOCHROME2",
        "BitsAllocated": 16,
        "BitsStored": 16,
        "HighBit": 15,
        "PixelRepresentation": int(stored.dtype.kind == "i"),
        "RescaleSlope": 1,
        "RescaleIntercept": 0,
    } | elements
    datasets = []
    for index, plane in enumerate(stored):
        dataset = item(**copy.deepcopy(_present(shared)))
        dataset.SOPInstanceUID, dataset.InstanceNumber = uid.generate_uid(), index + 1
        dataset.ImagePositionPatient = [-10, -20, 3 * index]
        dataset.PixelData = plane.tobytes()
        dataset.file_meta = FileMetaDataset()
        dataset.file_meta.TransferSyntaxUID = uid.ExplicitVRLittleEndian
        datasets.append(dataset)
    return datasets


def enhanced(datasets, units="Bq/ml"):
    """The same slices as one Enhanced PET file."""
    whole = copy.deepcopy(datasets[0])
    whole.SOPClassUID, whole.NumberOfFrames = uid.EnhancedPETImageStorage, len(datasets)
    whole.DecayCorrected, whole.DecayCorrectionDateTime = "YES", "20250102110000"
    whole.SeriesTime = "150000"
    whole.RadiopharmaceuticalInformationSequence[0].RadionuclideTotalDose = DOSE_BQ / 1e6
    whole.PixelData = b"".join(dataset.PixelData for dataset in datasets)
    whole.SharedFunctionalGroupsSequence = [
        item(
            PixelMeasuresSequence=[item(PixelSpacing=whole.PixelSpacing, SliceThickness=3)],
            PlaneOrientationSequence=[item(ImageOrientationPatient=whole.ImageOrientationPatient)],
        )
    ]
    whole.PerFrameFunctionalGroupsSequence = [_frame_groups(one, units) for one in datasets]
    for keyword in (
        *("PixelSpacing", "SliceThickness", "ImageOrientationPatient", "ImagePositionPatient"),
        *("RescaleSlope", "RescaleIntercept", "Units", "DecayCorrection", "AcquisitionTime"),
        *("ActualFrameDuration", "FrameReferenceTime"),
    ):
        del whole[keyword]
    return [whole]


def save(datasets, folder, prefix="slice"):
    folder.mkdir(parents=True, exist_ok=True)
    for index, dataset in enumerate(datasets):
        dataset.save_as(folder / f"{prefix}{index:03}.dcm", enforce_file_format=True)
    return folder


def _present(elements):
    return {key: value for key, value in elements.items() if value is not None}


def _frame_groups(dataset, units):
    timing = item(
        FrameAcquisitionDateTime=dataset.AcquisitionDate + dataset.AcquisitionTime,
        FrameAcquisitionDuration=float(dataset.ActualFrameDuration),
    )
    mapping = item(
        MeasurementUnitsCodeSequence=[item(CodeValue=units, CodingSchemeDesignator="UCUM")],
        RealWorldValueSlope=float(dataset.RescaleSlope),
        RealWorldValueIntercept=0.0,
    )
    rescale = item(RescaleSlope=dataset.RescaleSlope, RescaleIntercept=0, RescaleType="US")
    return item(
        FrameContentSequence=[timing],
        PlanePositionSequence=[item(ImagePositionPatient=dataset.ImagePositionPatient)],
        PixelValueTransformationSequence=[rescale],
        RealWorldValueMappingSequence=[mapping],
    )
