import json

import nibabel as nib
import numpy as np
import pytest

import lowpet
from lowpet.cli import main
from lowpet_data.errors import InputError
from lowpet_data.formats import write_volume
from support.dicom import SUV_PER_BQ_ML, pet_slices, save, stored_ramp
from support.volumes import scan


def convert(*words):
    return main(["convert", *map(str, words)])


def snapshot(folder):
    return {path: path.is_file() and path.read_bytes() for path in folder.rglob("*")}


def test_dicom_to_suv_and_back_through_other_formats(tmp_path, capsys):
    series = save(pet_slices(), tmp_path / "2024")
    assert convert(series, tmp_path / "suv.nii.gz", "--units", "suv", "--json") == 0
    assert json.loads(capsys.readouterr().out)["units"] == "SUV"
    suv = nib.load(tmp_path / "suv.nii.gz").get_fdata()
    np.testing.assert_allclose(suv, stored_ramp().T * SUV_PER_BQ_ML, rtol=1e-6)
    assert convert(tmp_path / "suv.nii.gz", tmp_path / "a.img") == 0
    assert convert(tmp_path / "a.img", tmp_path / "b.dcm") == 0
    assert convert(tmp_path / "b.dcm", tmp_path / "c.nii", "--units", "bqml") == 0
    np.testing.assert_allclose(nib.load(tmp_path / "c.nii").get_fdata(), stored_ramp().T, atol=0.01)


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("absent.nii out.nii", "does not exist"),
        ("empty.nii out.nii", "is empty"),
        ("cut.nii.gz out.nii", "cut off"),
        ("notes.txt out.nii", "not an image"),
        ("in.hv out.png", "does not write .png"),
        ("in.hv taken.nii", "already exists"),
        ("in.hv lone.hv", "lone.v already exists"),
        ("in.v in.hv --overwrite", "also an input"),
        ("series/slice000.dcm series --overwrite", "also an input"),
        ("series out.nii --units suv", "PatientWeight"),
        ("in.hv out.nii --units kbq", "suv, bqml"),
    ],
)
def test_a_mistake_gets_one_line_and_changes_nothing(tmp_path, monkeypatch, capsys, words, message):
    monkeypatch.chdir(tmp_path)
    save(pet_slices(PatientWeight=None), tmp_path / "series")
    for name in ("in.hv", "taken.nii"):
        write_volume(scan(), tmp_path / name)
    cut = write_volume(scan((20, 20, 20)), tmp_path / "cut.nii.gz")
    cut.write_bytes(cut.read_bytes()[:-4])
    for name, text in {"empty.nii": "", "notes.txt": "hello", "lone.v": "mine"}.items():
        (tmp_path / name).write_text(text)
    before = snapshot(tmp_path)
    assert convert(*words.split()) == 1
    (line,) = capsys.readouterr().err.splitlines()
    assert message in line
    assert snapshot(tmp_path) == before


@pytest.mark.parametrize("name", ["a.nii.gz", "a.hv", "a.img"])
def test_in_a_folder_only_lowpets_image_of_that_name_is_replaced(tmp_path, name):
    source = write_volume(scan(), tmp_path / name)
    for _ in range(2):
        output = lowpet.convert(source, f"{tmp_path}/new/", overwrite=True)["output"]
    assert output == tmp_path / "new" / source.name
    output.write_text("mine")
    with pytest.raises(InputError, match="would be replaced"):
        lowpet.convert(source, tmp_path / "new", overwrite=True)
