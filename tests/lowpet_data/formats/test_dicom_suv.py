"""Each rule of the IBSI SUV manual, against its formula, before and after writing."""

import math

import numpy as np
import pytest

from lowpet_data.errors import InputError
from lowpet_data.formats import read_volume, write_volume
from lowpet_data.suv import in_units
from lowpet_data.volume import BQ_PER_ML, SUV
from support.dicom import (
    DOSE_BQ,
    F18_S,
    SUV_PER_BQ_ML,
    WEIGHT_G,
    enhanced,
    item,
    pet_slices,
    save,
    stored_ramp,
)

RAMP = stored_ramp().T
RATE = math.log(2) / F18_S
MEAN_OVER_FRAME = (1 - math.exp(-RATE * 120)) / (RATE * 120)
MEAN_TIME_S = -math.log(MEAN_OVER_FRAME) / RATE
VOXEL_ML = 2 * 1.5 * 3 / 1000
BMI = 70 / 1.75**2


def normalised(kind, sex, units="GML"):
    return {"Units": units, "SUVType": kind, "PatientSex": sex, "PatientSize": 1.75}


def injected(stamp, **others):
    return {"drug": {"RadiopharmaceuticalStartDateTime": stamp, **others}}


CASES = {
    "start": ({}, SUV_PER_BQ_ML),
    "admin": ({"DecayCorrection": "ADMIN"}, WEIGHT_G / DOSE_BQ),
    "none": ({"DecayCorrection": "NONE"}, SUV_PER_BQ_ML / MEAN_OVER_FRAME),
    "weight in grams": ({"PatientWeight": 70000}, SUV_PER_BQ_ML),
    "dose in MBq": ({"drug": {"RadionuclideTotalDose": 370}}, SUV_PER_BQ_ML),
    "half-life from the code": (
        {
            "drug": {
                "RadionuclideHalfLife": None,
                "RadionuclideCodeSequence": [item(CodeValue="C-111A1")],
            }
        },
        SUV_PER_BQ_ML,
    ),
    "series time edited": (
        {
            "SeriesTime": "140000",
            "AcquisitionTime": "110500",
            "FrameReferenceTime": round(1000 * (300 + MEAN_TIME_S)),
        },
        SUV_PER_BQ_ML,
    ),
    "across midnight": (
        {
            "SeriesTime": "003000",
            "AcquisitionTime": "003000",
            "drug": {"RadiopharmaceuticalStartTime": "233000"},
        },
        SUV_PER_BQ_ML,
    ),
    "injected just after the start": (
        {"drug": {"RadiopharmaceuticalStartTime": "110010"}},
        WEIGHT_G / DOSE_BQ * math.exp(-10 * RATE),
    ),
    "injected days before": (
        injected("20241229100000", RadionuclideHalfLife=282276),
        WEIGHT_G / DOSE_BQ * 2 ** (97 * 3600 / 282276),
    ),
    "injection date not anonymised": (injected("20190817100000+0200"), SUV_PER_BQ_ML),
    "injection in another zone": (
        injected("20250102150000+0000") | {"TimezoneOffsetFromUTC": "-0500"},
        SUV_PER_BQ_ML,
    ),
    "zone told by the time of day": (injected("20250102150000+0000"), SUV_PER_BQ_ML),
    "late scan": (
        {"drug": {"RadiopharmaceuticalStartTime": "020000"}},
        SUV_PER_BQ_ML * math.exp(8 * 3600 * RATE),
    ),
    "empty per-frame sequence": ({"PerFrameFunctionalGroupsSequence": []}, SUV_PER_BQ_ML),
    "already SUV": ({"Units": "GML"}, 1),
    "LBM": (normalised("LBM", "M"), 70 / (1.1 * 70 - 120 * 0.16)),
    "James": (normalised("LBMJAMES128", "F"), 70 / (1.07 * 70 - 148 * 0.16)),
    "Janmahasatian": (normalised("LBMJANMA", "F"), (8780 + 244 * BMI) / 9270),
    "IBW, other sex": (normalised("IBW", "O"), 70 / ((72.38 + 66.43) / 2)),
    "BSA": (normalised("BSA", "M", "CM2ML"), 7 / (0.007184 * 175**0.725 * 70**0.425)),
    "CPS": ({"Units": "CPS", "CorrectedImage": ["ATTN", "DCAL"]}, SUV_PER_BQ_ML / VOXEL_ML),
    "CNTS": ({"Units": "CNTS", "DoseCalibrationFactor": 9}, 9 * SUV_PER_BQ_ML / VOXEL_ML / 120),
}


def assert_suv_everywhere(slices, folder, expected):
    volume = read_volume(save(slices, folder / "in"))
    np.testing.assert_array_equal(volume.data, RAMP)
    versions = {"as read": volume, "SUV": in_units(volume, SUV), "Bq": in_units(volume, BQ_PER_ML)}
    for name, version in versions.items():
        for ending in ("", ".nii", ".img", ".hv"):
            written = read_volume(write_volume(version, folder / f"{name}{ending}"))
            suv = in_units(written, SUV).data
            np.testing.assert_allclose(suv, RAMP * expected, rtol=1e-3, err_msg=name + ending)


@pytest.mark.parametrize(("elements", "factor"), CASES.values(), ids=CASES)
def test_suv_by_each_rule_survives_every_format_and_unit(tmp_path, elements, factor):
    assert_suv_everywhere(pet_slices(**elements), tmp_path, factor)


def test_uncorrected_beds_each_decay_from_their_own_time(tmp_path):
    slices = pet_slices(DecayCorrection="NONE")
    for dataset in slices[:2]:
        dataset.AcquisitionTime = "112000"
    decay = np.exp(RATE * np.array([1200, 1200, 0, 0])) / MEAN_OVER_FRAME
    assert_suv_everywhere(slices, tmp_path, SUV_PER_BQ_ML * decay)


@pytest.mark.parametrize(
    ("tag", "kind", "value", "elements", "factor"),
    [
        (0x70531000, "DS", 0.0005, {"Units": "CNTS"}, 0.0005),
        (0x70531009, "UN", b"2.5 ", {"Units": "CNTS"}, 2.5 * SUV_PER_BQ_ML),
        (0x0009100D, "DT", "20250102103000", {}, SUV_PER_BQ_ML * math.exp(-1800 * RATE)),
    ],
    ids=["Philips SUV", "Philips activity", "GE scan time"],
)
def test_private_tags(tmp_path, tag, kind, value, elements, factor):
    slices = pet_slices(**elements)
    for dataset in slices:
        dataset.add_new(tag, kind, value)
    assert_suv_everywhere(slices, tmp_path, factor)


@pytest.mark.parametrize(("units", "factor"), [("Bq/ml", SUV_PER_BQ_ML), ("{SUVbw}g/ml", 1)])
def test_enhanced_units(tmp_path, units, factor):
    assert_suv_everywhere(enhanced(pet_slices(), units), tmp_path, factor)


@pytest.mark.parametrize(
    ("elements", "named"),
    [
        ({"PatientWeight": None}, r"PatientWeight \(0010,1030\)"),
        ({"PatientWeight": 0}, "PatientWeight"),
        ({"drug": {"RadionuclideTotalDose": None}}, r"RadionuclideTotalDose \(0018,1074\)"),
        ({"drug": {"RadionuclideHalfLife": None}}, "RadionuclideHalfLife"),
        ({"drug": {"RadiopharmaceuticalStartTime": None}}, "RadiopharmaceuticalStart"),
        ({"DecayCorrection": None}, "DecayCorrection"),
        (injected("20250105100000", RadionuclideHalfLife=282276), "cannot be right"),
        ({"Units": "GML", "SUVType": "LBM"}, "PatientSize"),
        (injected("20250102130000"), r"2.00 h after its scan.*RadiopharmaceuticalStartDateTime"),
        (injected("20250102113000"), "0.50 h after its scan"),
        ({"drug": {"RadiopharmaceuticalStartTime": "130000"}}, r"StartTime \(0018,1072\) is 2.0 h"),
        (
            {"drug": {"RadiopharmaceuticalStartTime": "220000"}},
            r"StartTime \(0018,1072\) is 11.0 h",
        ),
        (injected("20250101100000"), "13.7 half-lives"),
        ({"drug": {"RadionuclideHalfLife": 282276}}, "time of day alone"),
        (injected("20241203100000", RadionuclideHalfLife=282276), "StartDateTime"),
        ({"RescaleSlope": None}, "RescaleSlope|does not state"),
        ({"Units": "PROPCNTS"}, "PROPCNTS"),
        ({"Units": "CNTS"}, "CNTS"),
        ({"Units": "CPS", "CorrectedImage": ["DCAL"]}, "CPS"),
    ],
)
def test_a_series_without_suv_is_read_and_written_but_not_converted(tmp_path, elements, named):
    volume = read_volume(save(pet_slices(**elements), tmp_path / "in"))
    for version in (volume, read_volume(write_volume(volume, tmp_path / "out"))):
        np.testing.assert_array_equal(version.data, RAMP)
        with pytest.raises(InputError, match=named):
            in_units(version, SUV)


def test_an_enhanced_file_s_times_may_each_have_their_own_zone(tmp_path):
    (whole,) = enhanced(pet_slices(**injected("20250102150000+0000")))
    whole.DecayCorrectionDateTime, whole.TimezoneOffsetFromUTC = "20250102170000+0100", "-0500"
    for groups in whole.PerFrameFunctionalGroupsSequence:
        groups.FrameContentSequence[0].FrameAcquisitionDateTime = "20250102160100+0000"
    volume = read_volume(save([whole], tmp_path))
    assert (volume.injection.delay_s, volume.frames[0].start_s) == (3600, 60)
