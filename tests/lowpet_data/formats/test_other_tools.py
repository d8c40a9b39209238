"""Programs that we did not write read our files as we do."""

import shutil
import subprocess

import nibabel as nib
import numpy as np
import pytest

from lowpet_data.formats import read_volume, write_volume
from lowpet_data.suv import in_units
from lowpet_data.volume import BQ_PER_ML, Volume
from support.dicom import enhanced, pet_slices, save
from support.volumes import scan


def run(program, *arguments):
    if not shutil.which(program):
        pytest.skip(f"{program} is not installed")
    return subprocess.run([program, *arguments], capture_output=True, text=True, check=False)


def errors(folder):
    report = run("dciodvfy", min(folder.iterdir())).stderr
    assert "PETImage" in report
    return {line for line in report.splitlines() if "Error" in line}


def assert_dcm2niix_agrees(volume, folder):
    series = write_volume(volume, folder / "out.dcm")
    run("dcm2niix", "-b", "n", "-f", "theirs", "-o", folder, series)
    theirs = nib.load(folder / "theirs.nii")
    data = Volume(theirs.get_fdata(), theirs.affine).on_grid_of(volume).data
    np.testing.assert_allclose(data, volume.data, rtol=0, atol=1e-4 * volume.data.max())


@pytest.mark.parametrize("scale", [1, 1e-9])
@pytest.mark.parametrize(
    "options", [{}, {"frames": 3}, {"degrees": (20, 70, 5), "signs": (1, 1, -1)}]
)
def test_dcm2niix_reads_a_new_series(tmp_path, options, scale):
    volume = scan((6, 5, 4), **options)
    volume.data[:, :, 1] /= 10
    volume.data[:] *= scale
    assert_dcm2niix_agrees(volume, tmp_path)


def test_dcm2niix_reads_a_derived_real_series(unpacked, tmp_path):
    assert_dcm2niix_agrees(read_volume(unpacked("ibsi-sts-pet") / "dicom" / "STS_002"), tmp_path)


@pytest.mark.parametrize("frames", [1, 3])
@pytest.mark.parametrize("ending", [".img", ".h33", ".hv"])
def test_xmedcon_reads_micropet_and_interfile(tmp_path, ending, frames):
    volume = scan(frames=frames)
    path = write_volume(volume, tmp_path / f"ours{ending}")
    run("medcon", "-f", path, "-n", "-qc", "-c", "nifti", "-o", tmp_path / "theirs")
    theirs = nib.load(tmp_path / "theirs.nii")
    np.testing.assert_array_equal(np.squeeze(theirs.get_fdata()), volume.data[:, :, ::-1])
    assert theirs.header.get_zooms()[:3] == pytest.approx(volume.spacing_mm)


@pytest.mark.parametrize("plane", ["cor", "sag"])
def test_interfile_that_xmedcon_has_resliced_is_the_same_image(tmp_path, plane):
    run("medcon", "-f", write_volume(scan((24, 20, 16)), tmp_path / "a.nii"), "-c", "intf", "-o",
        tmp_path / "tra")  # fmt: skip
    source = tmp_path / "tra.h33"
    text = source.read_text().replace(
        "slice orientation := unknown", "slice orientation := Transverse"
    )
    text = text.replace("orientation := Unknown", "orientation := head_in")
    source.write_text(text.replace("rotation := Unknown", "rotation := supine"))
    run("medcon", "-f", source, f"-{plane}", "-c", "intf", "-o", tmp_path / plane)
    transverse, resliced = (read_volume(tmp_path / f"{name}.h33") for name in ("tra", plane))
    assert resliced.data.shape != transverse.data.shape
    np.testing.assert_array_equal(resliced.on_grid_of(transverse).data, transverse.data)


@pytest.mark.parametrize("volume", [scan(), scan(frames=3), Volume(scan().data, np.eye(4))])
def test_dciodvfy_finds_no_error_in_a_new_series(tmp_path, volume):
    assert not errors(write_volume(volume, tmp_path / "out.dcm"))


def test_dciodvfy_finds_no_error_in_a_series_from_an_enhanced_file(tmp_path):
    volume = read_volume(save(enhanced(pet_slices()), tmp_path / "in"))
    assert not errors(write_volume(volume, tmp_path / "out"))


@pytest.mark.parametrize(
    ("archive", "series"),
    [("ibsi-sts-pet", "dicom/STS_002/PET/image"), ("ibsi-suv-dro", "DRO/DRO_2_4/PT")],
)
def test_dciodvfy_finds_no_error_that_the_source_lacks(unpacked, tmp_path, archive, series):
    source = unpacked(archive) / series
    volume = read_volume(source)
    assert errors(write_volume(volume, tmp_path / "same")) <= errors(source)
    assert errors(write_volume(in_units(volume, BQ_PER_ML), tmp_path / "bq")) <= errors(source)
