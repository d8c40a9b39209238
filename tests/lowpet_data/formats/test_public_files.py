"""Files that others made, with known answers."""

import json

import nibabel as nib
import numpy as np
import pytest
import scipy.io

from lowpet_data.formats import describe, find_scans, read_volume, write_volume
from lowpet_data.suv import in_units
from lowpet_data.volume import BQ_PER_ML, SUV, Frame, Volume
from support.dicom import pet_slices, save

REFERENCE_OBJECTS = "0_0 1_0 2_0 2_1 2_3 2_4 3_0 3_1 3_3 4_0 4_1 5_0"


@pytest.mark.parametrize("patient", [f"STS_00{number}" for number in range(1, 9)])
def test_real_dicom_equals_its_nifti(public_data, unpacked, patient):
    folder = public_data / "ibsi-sts-pet"
    answer = json.loads((folder / "answers.json").read_text())[patient]
    nifti = nib.load(folder / patient / "PET_image.nii.gz")
    volume = read_volume(unpacked("ibsi-sts-pet") / "dicom" / patient)
    tumour = volume.data[read_volume(folder / patient / "PET_mask.nii.gz").data > 0]
    assert volume.units == SUV
    assert list(volume.data.shape) == answer["shape"]
    assert volume.spacing_mm == pytest.approx(answer["voxel_mm"], abs=1e-3)
    assert (tumour.max(), tumour.mean()) == pytest.approx(
        (answer["suv_max"], answer["suv_mean"]), abs=1e-4
    )
    np.testing.assert_allclose(volume.data, nifti.get_fdata(), rtol=0, atol=4e-6)
    np.testing.assert_allclose(volume.affine, nifti.affine, atol=1e-3)


@pytest.mark.parametrize("name", REFERENCE_OBJECTS.split())
def test_suv_reference_objects_directly_and_through_a_written_series(unpacked, tmp_path, name):
    folder = unpacked("ibsi-suv-dro") / "DRO" / f"DRO_{name}"
    volume = read_volume(folder / "PT")
    mask = read_volume(folder / "mask" / "DRO_mask.nii.gz").on_grid_of(volume).data > 0
    for image in (volume, read_volume(write_volume(volume, tmp_path / "out"))):
        suv = in_units(image, SUV).data[mask]
        assert (suv.min(), np.median(suv), suv.max()) == pytest.approx((0.2, 1, 4), abs=0.03)


def test_suv_factors_of_vendors_headers(public_data, tmp_path):
    folder = public_data / "vendor-suv-headers"
    expected = json.loads((folder / "expected_suvbw_factor.json").read_text())
    assert len(expected) == 8
    for name, factor in expected.items():
        tags = json.loads((folder / f"{name}-instances.json").read_text())[0]
        philips = tags.pop("PhilipsPETPrivateGroup")
        drug = {key: tags.pop(key) for key in list(tags) if key.startswith("Radio")}
        tags["FrameReferenceTime"] = round(tags["FrameReferenceTime"], 3)
        slices = pet_slices(drug=drug, **tags)
        for dataset in slices:
            dataset.add_new(0x70531000, "DS", philips.get("SUVScaleFactor"))
            dataset.add_new(0x70531009, "DS", philips.get("ActivityConcentrationScaleFactor"))
        found = describe(read_volume(save(slices, tmp_path / name)))["suv_factor"]
        assert found == pytest.approx(factor, rel=1e-5), name


def test_xmedcon_files_equal_the_image_they_were_made_from(unpacked):
    folder = unpacked("medcon-written")
    truth = nib.load(folder / "sts001_truth.nii")
    volumes = [read_volume(scan) for scan in find_scans(folder)]
    assert sorted(volume.source.format for volume in volumes) == [
        *("Analyze", "Analyze", "ECAT 7", "Interfile", "Interfile", "NIfTI", "microPET", "microPET")
    ]
    for volume in volumes:
        np.testing.assert_allclose(volume.data, truth.get_fdata(), rtol=0, atol=1e-3)
        assert volume.spacing_mm == pytest.approx(truth.header.get_zooms())


def test_ecat_ramp_equals_its_matlab_file(public_data):
    stem = public_data / "ecat7" / "synthetic_ecat_integer_16x16x16x4"
    volume, truth = read_volume(f"{stem}.v.gz"), scipy.io.loadmat(f"{stem}.mat")
    for index in range(4):
        np.testing.assert_array_equal(volume.frame(index).T, truth[f"frame_{index + 1}_pixel_data"])
    assert volume.frames == tuple(Frame(10 * index, 10) for index in range(4))


def test_a_real_ecat_file_is_calibrated_as_nibabel_does(public_data):
    path = public_data / "ecat7" / "tinypet.v"
    with path.open("rb") as file:
        holder = nib.FileHolder(fileobj=file)
        theirs = nib.ecat.EcatImage.from_file_map({"header": holder, "image": holder}).get_fdata()
    volume = read_volume(path)
    np.testing.assert_allclose(np.sort(volume.data, None), np.sort(theirs, None), rtol=1e-6)
    assert volume.units == BQ_PER_ML


@pytest.mark.parametrize(("name", "maximum"), [("3.hv", 0.074981), ("5.v", 0.134773)])
def test_stir_images_by_header_or_data_file(unpacked, name, maximum):
    volume = read_volume(unpacked("stir-interfile") / f"test_image_{name}")
    assert volume.data.max() == pytest.approx(maximum, abs=1e-6)
    assert volume.spacing_mm == pytest.approx((3.1088, 3.1088, 3.375))


def test_real_bids_sidecars_give_timing_and_are_copied(unpacked, tmp_path):
    sidecars = sorted(unpacked("bids-pet-sidecars").rglob("*_pet.json"))
    assert len(sidecars) == 10
    for index, sidecar in enumerate(sidecars):
        fields = json.loads(sidecar.read_text())
        image = sidecar.with_suffix(".nii.gz")
        data = np.ones((2, 3, 4, len(fields["FrameDuration"])), np.float32)
        nib.Nifti1Image(data, np.eye(4)).to_filename(image)
        volume: Volume = read_volume(image)
        assert [frame.start_s for frame in volume.frames] == fields["FrameTimesStart"]
        assert [frame.duration_s for frame in volume.frames] == fields["FrameDuration"]
        assert volume.units == BQ_PER_ML
        assert volume.injection.activity_bq == pytest.approx(1e6 * fields["InjectedRadioactivity"])
        write_volume(volume, tmp_path / f"{index}.nii")
        assert json.loads((tmp_path / f"{index}.json").read_text()) == fields
