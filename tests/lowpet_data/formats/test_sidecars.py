"""PET-BIDS sidecars as people and converters write them."""

import json

import nibabel as nib
import numpy as np
import pytest

from lowpet_data.errors import InputError
from lowpet_data.formats import read_volume, write_volume
from lowpet_data.formats.bids import read_sidecar
from lowpet_data.suv import in_units
from lowpet_data.volume import SUV
from support.volumes import scan


def tree(root, image, sidecars):
    for name, fields in {"dataset_description.json": {"Name": "study"}, **sidecars}.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_text(json.dumps(fields))
    (root / image).parent.mkdir(parents=True, exist_ok=True)
    nib.Nifti1Image(np.ones((2, 3, 4), np.float32), np.eye(4)).to_filename(root / image)
    return root / image


def test_the_nearest_applicable_sidecar_counts(tmp_path, monkeypatch):
    sidecars = {
        "../pet.json": {"Manufacturer": "outside the data set"},
        "pet.json": {"Units": "kBq/mL", "BodyWeight": 1, "TracerName": "any"},
        "trc-FDG_pet.json": {"TracerName": "FDG", "BodyWeight": 2},
        "trc-PIB_pet.json": {"TracerName": "PIB"},
        "T1w.json": {"Modality": "MR"},
        "sub-1/sub-1_pet.json": {"BodyWeight": 3, "ScanStart": 5},
        "sub-1/ses-a/pet/sub-1_ses-a_trc-FDG_pet.json": {"BodyWeight": 70},
        "sub-1/ses-a/pet/sub-1_ses-a_trc-FDG_run-2_pet.json": {"BodyWeight": 4},
    }
    image = tree(tmp_path / "study", "sub-1/ses-a/pet/sub-1_ses-a_trc-FDG_pet.nii.gz", sidecars)
    merged = {"Units": "kBq/mL", "BodyWeight": 70, "TracerName": "FDG", "ScanStart": 5}
    assert read_sidecar(image) == merged
    monkeypatch.chdir(image.parent)
    copy = write_volume(read_volume(image.name), tmp_path / "copy.nii")
    assert json.loads(copy.with_suffix(".json").read_text()) == merged
    assert read_volume(copy).units == "kBq/mL"


def test_a_derivative_inherits_nothing_from_the_raw_data(tmp_path):
    name = "derivatives/suv/sub-1/pet/sub-1_pet.nii"
    assert read_sidecar(tree(tmp_path, name, {"pet.json": {"Units": "kBq/mL"}})) == {}


def test_two_sidecars_of_equal_rank_are_refused(tmp_path):
    sidecars = {"trc-a_pet.json": {"Units": "Bq/mL"}, "rec-b_pet.json": {"Units": "kBq/mL"}}
    with pytest.raises(InputError, match="apply to it"):
        read_volume(tree(tmp_path, "sub-1/pet/sub-1_trc-a_rec-b_pet.nii", sidecars))


def test_an_image_written_into_a_data_set_keeps_its_own_units(tmp_path):
    other = tree(tmp_path, "sub-1/pet/sub-1_run-1_pet.nii", {"pet.json": {"Units": "kBq/mL"}})
    written = write_volume(scan(), other.with_name("sub-1_run-2_pet.nii"))
    assert read_volume(written).units == "Bq/mL"


CLEAN = {
    **{"Units": "kBq/mL", "BodyWeight": 74, "TracerRadionuclide": "F18"},
    **{"InjectedRadioactivity": 370, "InjectedRadioactivityUnits": "MBq", "InjectionStart": -3600},
    **{"ScanStart": 0, "FrameTimesStart": [0], "FrameDuration": [600]},
    **{"ImageDecayCorrected": True, "ImageDecayCorrectionTime": 0},
}
CLEAN_SUV = 0.2 * 2 ** (3600 / 6586.2)
RATE = np.log(2) / 6586.2
UNCORRECTED_SUV = CLEAN_SUV * RATE * 600 / (1 - np.exp(-RATE * 600))
LEAN = {"Units": "GML", "BodyWeight": None, "PatientWeight": 70, "PatientSize": 1.75}


@pytest.mark.parametrize(
    ("fields", "suv"),
    [
        ({"BodyWeight": 74000, "BodyWeightUnits": "grams"}, CLEAN_SUV),
        ({"BodyWeight": 74000, "body weight unit": "g "}, CLEAN_SUV),
        ({"BodyWeight": "163,1421", "BodyWeightUnits": "lb"}, CLEAN_SUV),
        ({"BodyWeight": "n/a", "PatientWeight": 74}, CLEAN_SUV),
        ({"InjectedRadioactivity": 1e4, "InjectedRadioactivityUnits": "\u03bcCi"}, CLEAN_SUV),
        ({"InjectionStart": -60, "InjectionStartUnits": "min"}, CLEAN_SUV),
        ({"DecayCorrection": "ADMIN"}, 0.2),
        ({"ImageDecayCorrected": "no"}, UNCORRECTED_SUV),
        ({"ImageDecayCorrected": 0}, UNCORRECTED_SUV),
        ({"ImageDecayCorrected": None, "DecayCorrection": "NONE"}, UNCORRECTED_SUV),
        ({"Units": "g/mL"}, 1),
        (LEAN | {"SUVType": "BW"}, 1),
        (LEAN | {"SUVType": "LBM", "PatientSex": "M"}, 70 / (1.1 * 70 - 120 * 0.16)),
    ],
)
def test_suv_from_fields_as_people_type_them(tmp_path, fields, suv):
    volume = read_volume(tree(tmp_path, "in.nii", {"in.json": CLEAN | fields}))
    for index, version in enumerate((volume, in_units(volume, SUV))):
        copy = read_volume(write_volume(version, tmp_path / f"{index}.nii"))
        np.testing.assert_allclose(in_units(copy, SUV).data, suv, rtol=1e-5)


@pytest.mark.parametrize(
    ("fields", "named"),
    [
        ({"BodyWeightUnits": "stone"}, "BodyWeightUnits.*'stone'"),
        ({"BodyWeight": 74000}, "BodyWeight"),
        ({"bodyweight": 80}, "BodyWeight is given twice"),
        ({"InjectedRadioactivityUnits": "megas"}, "InjectedRadioactivityUnits.*'megas'"),
        ({"InjectedRadioactivity": "10,000"}, "InjectedRadioactivity.*10,000"),
        ({"ImageDecayCorrected": "maybe"}, "true or false"),
        ({"InjectionStartUnits": "ticks"}, "InjectionStartUnits"),
        ({"ImageDecayCorrectionTime": None}, "no ImageDecayCorrectionTime"),
        (LEAN, "SUVType"),
    ],
)
def test_a_doubtful_field_is_named_and_the_note_does_not_stand_in(tmp_path, fields, named):
    image = write_volume(scan(), tmp_path / "in.nii")
    image.with_suffix(".json").write_text(json.dumps(CLEAN | fields))
    with pytest.raises(InputError, match=named):
        in_units(read_volume(image), SUV)


def test_a_corrected_radionuclide_brings_its_half_life(tmp_path):
    image = write_volume(scan(), tmp_path / "in.nii")
    image.with_suffix(".json").write_text('{"TracerRadionuclide": "Ga68"}')
    assert read_volume(image).injection.half_life_s == pytest.approx(67.71 * 60)
