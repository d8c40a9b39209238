"""The note's units hold only for the voxels that they were written with."""

import json
import re
from dataclasses import replace

import nibabel as nib
import numpy as np
import pytest

from lowpet_data.errors import InputError
from lowpet_data.formats import read_volume, write_volume
from lowpet_data.suv import in_units
from lowpet_data.volume import BQ_PER_ML, SUV, Calibration, Injection, Volume

PATIENT = Injection(3.5e8, 6586.2, 0.0, 70.0, "F-18")
SUV_PER_BQ_ML = 2e-4
BQ = np.linspace(1000, 5000, 24, dtype=np.float32).reshape(2, 3, 4)
SCAN = Volume(BQ, np.eye(4), BQ_PER_ML, injection=PATIENT, history=("denoised",))


def resaved(path, change):
    """As another program does it: new voxels under the old header."""
    image = nib.load(path)
    out = path.with_name("resaved.nii")
    nib.Nifti1Image(change(image.get_fdata()), image.affine, image.header).to_filename(out)
    return out


def without_digest(folder, data, units=BQ_PER_ML):
    """With the note of version 0.1.0."""
    injection = {"activity_bq": 3.5e8, "half_life_s": 6586.2, "delay_s": 0.0, "weight_kg": 70.0}
    note = {"units": units, "modality": "PET", "history": [], "frames": [], "injection": injection}
    image = nib.Nifti1Image(data, np.diag([20, 20, 20, 1]))
    content = b"lowpet " + json.dumps(note).encode()
    image.header.extensions.append(nib.nifti1.Nifti1Extension("comment", content))
    image.to_filename(folder / "old.nii")
    return folder / "old.nii"


@pytest.mark.parametrize("factor", [SUV_PER_BQ_ML, 1.001, 2])
def test_scaled_voxels_lose_their_units_until_a_sidecar_states_them(tmp_path, factor):
    path = resaved(write_volume(SCAN, tmp_path / "scan.nii"), lambda data: data * factor)
    volume = read_volume(path)
    assert (volume.units, volume.injection, volume.history) == ("", PATIENT, SCAN.history)
    with pytest.raises(InputError, match="voxels have changed"):
        in_units(volume, SUV)
    path.with_suffix(".json").write_text('{"Units": "SUV"}')
    np.testing.assert_allclose(in_units(read_volume(path), SUV).data, BQ * factor, rtol=1e-6)


def test_a_sidecar_that_went_stale_with_the_note_is_not_believed(tmp_path):
    path = resaved(write_volume(SCAN, tmp_path / "scan.nii"), lambda data: data * SUV_PER_BQ_ML)
    path.with_suffix(".json").write_text('{"Units": "Bq/mL"}')
    assert read_volume(path).units == ""


def test_flipped_voxels_keep_their_units_but_not_factors_by_slice(tmp_path):
    by_slice = replace(SCAN, units="CNTS", calibration=Calibration(to_suv=((1, 2, 3, 4),)))
    for volume, units in ((SCAN, BQ_PER_ML), (by_slice, "")):
        path = write_volume(volume, tmp_path / "scan.nii", overwrite=True)
        flipped = read_volume(resaved(path, np.flip))
        assert (flipped.units, flipped.calibration) == (units, Calibration())


@pytest.mark.parametrize("units", [BQ_PER_ML, SUV])
@pytest.mark.parametrize(("ending", "data"), [(".hv", ".v"), (".img", ".img")])
def test_raw_voxels_that_were_rewritten_lose_their_units(tmp_path, ending, data, units):
    path = write_volume(in_units(SCAN, units), tmp_path / f"scan{ending}")
    raw = tmp_path / f"scan{data}"
    (np.fromfile(raw, "<f4") * np.float32(SUV_PER_BQ_ML)).tofile(raw)
    assert read_volume(path).units == ""


def test_units_typed_into_a_header_override_the_note(tmp_path):
    path = write_volume(SCAN, tmp_path / "scan.hv")
    path.write_text(re.sub("(?=!END)", "quantification units := kBq/ml\n", path.read_text()))
    assert read_volume(path).units == "kBq/mL"


def test_a_note_without_a_digest_counts_unless_it_is_plainly_stale(tmp_path):
    suv = in_units(read_volume(without_digest(tmp_path, BQ)), SUV).data
    np.testing.assert_allclose(suv, BQ * SUV_PER_BQ_ML, rtol=1e-6)
    with pytest.raises(InputError, match="voxels have changed"):
        in_units(read_volume(without_digest(tmp_path, suv)), SUV)
    with pytest.raises(InputError, match="times the activity"):
        in_units(read_volume(without_digest(tmp_path, BQ, SUV)), BQ_PER_ML)
