"""PET-BIDS sidecars as people and converters write them."""

import json

import nibabel as nib
import numpy as np
import pytest

from lowpet_data.errors import InputError
from lowpet_data.formats import read_volume, write_volume
from lowpet_data.formats.bids import read_sidecar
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
