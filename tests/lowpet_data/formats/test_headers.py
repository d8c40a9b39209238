"""microPET, Interfile and NIfTI files as scanners and other programs write them."""

import gzip
import json
import math

import nibabel as nib
import numpy as np
import pytest

from lowpet_data.errors import InputError
from lowpet_data.formats import read_volume, write_volume
from lowpet_data.suv import in_units
from lowpet_data.volume import BQ_PER_ML, SUV, Frame
from support.volumes import scan

STORED = np.arange(24).reshape(4, 3, 2).T - 5
INVEON = """# An Inveon's header, cut down
version 001.910
modality 0
file_type 5
total_frames 2
isotope F-18
isotope_half_life 6586.2
isotope_branching_fraction 0.967
data_type 6
x_dimension 2
y_dimension 3
z_dimension 4
pixel_size 0.0776
pixel_size_z 0.796
decay_correction_applied 1
calibration_units 1
calibration_factor 1.5e+004
subject_identifier mouse 7
scan_time Sat Jul  1 00:23:21 2017
injection_time Fri Jun 30 23:53:21 2017
dose_units 1
dose 0.2
subject_orientation 2
subject_weight_units 1
subject_weight 25
end_of_header
frame 0
data_file_pointer 0 48
frame_start 0
frame_duration 60
scale_factor 0.5
end_of_header
frame 1
data_file_pointer 0
frame_start 60
frame_duration 240
scale_factor 2e-008
end_of_header
"""
INTERFILE = """!INTERFILE :=
!name of data file := C:\\recon\\scan.v
!data offset in bytes := 6
!total number of images := 4
!matrix size [1] := 2
!matrix size [2] := 3
!number format := signed integer
!number of bytes per pixel := 2
scaling factor (mm/pixel) [1] := 2.5
scaling factor (mm/pixel) [2] := 2.5
slice thickness (pixels) := 1.2
quantification units := 25e-2
!END OF INTERFILE :=
"""
SIEMENS = """%patient orientation:=FFS
scale factor (mm/pixel) [3]:=2.03
quantification units:=Bq/ml
isotope name:=F-18
tracer activity at time of injection (Bq):=3.7e+008
patient weight (kg):=70
%tracer injection date (yyyy:mm:dd):=2021:04:21
%tracer injection time (hh:mm:ss GMT+00:00):=23:30:00
%decay correction reference date (yyyy:mm:dd):=2021:04:22
%decay correction reference time (hh:mm:ss GMT+00:00):=00:30:00
"""


def inveon(folder, header=INVEON):
    (folder / "scan.img").write_bytes(np.stack([2 * STORED.T, STORED.T]).astype(">i2").tobytes())
    (folder / "scan.img.hdr").write_text(header, newline="\r\n")
    return folder / "scan.img"


def interfile(folder, header=INTERFILE):
    (folder / "scan.v").write_bytes(b"offset" + STORED.T.astype(">i2").tobytes())
    (folder / "scan.v.hdr").write_text(header)
    return folder / "scan.v"


def with_sidecar(folder, **fields):
    nib.Nifti1Image(np.ones((2, 3, 4, 2), np.float32), np.eye(4)).to_filename(folder / "pet.nii.gz")
    timing = {"FrameTimesStart": [0, 600], "FrameDuration": [600, 1200], "ScanStart": 0}
    dose = {"InjectedRadioactivity": 10, "InjectedRadioactivityUnits": "mCi", "BodyWeight": 74}
    decay = {"TracerRadionuclide": "C11", "InjectionStart": -60, "ImageDecayCorrectionTime": 0}
    (folder / "pet.json").write_text(
        json.dumps({"Units": "kBq/ml"} | timing | dose | decay | fields)
    )
    return folder / "pet.nii.gz"


def test_an_inveon_scan_and_its_copy(tmp_path):
    volume = read_volume(inveon(tmp_path))
    nci_per_ml = np.stack([0.5 * STORED, 4e-8 * STORED], -1) * 1.5e4 / 0.967
    suv = nci_per_ml * 37 * 25 / (7.4e6 * 2 ** (-1800 / 6586.2))
    copy = write_volume(volume, tmp_path / "copy.img")
    for version in (volume, read_volume(copy)):
        np.testing.assert_allclose(version.data, nci_per_ml, rtol=1e-6)
        np.testing.assert_allclose(in_units(version, SUV).data, suv, rtol=1e-6)
        np.testing.assert_allclose(version.affine[:3, :3], np.diag([0.776, 0.776, -0.796]))
        assert version.frames == (Frame(0, 60), Frame(60, 240))
    assert {"subject_identifier mouse 7", "subject_orientation 2"} <= {
        *copy.read_text().split("\n")
    }


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("x_dimension 2", "x_dimension 2000000000", "limits"),
        ("x_dimension 2", "x_dimension 3", "cut off"),
        ("x_dimension 2", "", "x_dimension"),
        ("total_frames 2", "total_frames 3", "cut off after 2 frame"),
        ("data_type 6", "data_type 9", "data_type"),
        ("pixel_size 0.0776", "pixel_size 0", "voxel size"),
        ("file_type 5", "file_type 2", "no readable image header"),
    ],
)
def test_a_faulty_inveon_header_is_explained(tmp_path, old, new, message):
    with pytest.raises(InputError, match=message):
        read_volume(inveon(tmp_path, INVEON.replace(old, new)))


@pytest.mark.parametrize(
    ("old", "new", "named"),
    [
        ("calibration_factor 1.5e+004", "calibration_factor 0", "calibration_factor"),
        ("calibration_factor 1.5e+004", "", "calibration_factor"),
        ("fraction 0.967", "fraction 0", "isotope_branching_fraction"),
        ("calibration_units 1", "calibration_units 3", "units"),
        ("dose_units 1", "dose_units 0", "dose_units"),
        ("weight_units 1", "weight_units 7", "subject_weight_units"),
    ],
)
def test_an_inveon_scan_without_calibration_or_units_has_no_suv(tmp_path, old, new, named):
    volume = read_volume(inveon(tmp_path, INVEON.replace(old, new)))
    with pytest.raises(InputError, match=named):
        in_units(volume, SUV)
    with pytest.raises(InputError):
        in_units(read_volume(write_volume(volume, tmp_path / "copy.img")), SUV)


def test_an_inveon_s_gates_are_gates_and_its_beds_are_not_frames(tmp_path):
    assert read_volume(inveon(tmp_path, INVEON.replace("frame 1", "frame 1\ngate 1"))).gates
    with pytest.raises(InputError, match="bed positions"):
        read_volume(inveon(tmp_path, INVEON.replace("frame 1", "frame 1\nbed 1")))


def test_interfile_defaults_to_big_endian_and_spaces_slices_in_pixels(tmp_path):
    volume = read_volume(interfile(tmp_path))
    np.testing.assert_array_equal(volume.data, STORED / 4)
    assert volume.spacing_mm == pytest.approx((2.5, 2.5, 3))


def test_siemens_interfile_has_units_position_and_suv(tmp_path):
    volume = read_volume(interfile(tmp_path, INTERFILE.replace("!name", SIEMENS + "!name")))
    np.testing.assert_allclose(volume.affine[:3, :3], np.diag([2.5, -2.5, 2.03]))
    expected = STORED * 7e4 / (3.7e8 * 2 ** (-3600 / 6586.2))
    np.testing.assert_allclose(in_units(volume, SUV).data, expected, rtol=1e-6)


def test_a_missing_data_file_is_named(tmp_path):
    interfile(tmp_path).unlink()
    with pytest.raises(InputError, match=r"scan\.v is missing"):
        read_volume(tmp_path / "scan.v.hdr")


def test_a_sidecar_gives_suv_and_follows_the_units(tmp_path):
    suv = in_units(read_volume(with_sidecar(tmp_path)), SUV)
    np.testing.assert_allclose(suv.data, 0.2 * 2 ** (60 / 1221.8), rtol=1e-6)
    write_volume(suv, tmp_path / "suv.nii")
    source = json.loads((tmp_path / "pet.json").read_text())
    assert json.loads((tmp_path / "suv.json").read_text()) == source | {"Units": "SUV"}
    with pytest.raises(InputError, match="input's own sidecar"):
        write_volume(suv, tmp_path / "pet.nii", overwrite=True)


def test_uncorrected_frames_decay_once(tmp_path):
    volume = read_volume(with_sidecar(tmp_path, ImageDecayCorrected=False))
    rate, starts, ends = math.log(2) / 1221.8, np.array([60, 660]), np.array([660, 1860])
    mean_left = (np.exp(-rate * starts) - np.exp(-rate * ends)) / (rate * (ends - starts))
    in_bq = read_volume(write_volume(in_units(volume, BQ_PER_ML), tmp_path / "bq.nii"))
    for version in (volume, in_bq):
        np.testing.assert_allclose(in_units(version, SUV).data[0, 0, 0], 0.2 / mean_left, rtol=1e-6)


@pytest.mark.parametrize(
    ("fields", "message"),
    [({"FrameDuration": [1, 2, 3]}, "2 frame.* 3 FrameDuration"), ({"BodyWeight": "x"}, "BodyW")],
)
def test_a_faulty_sidecar_is_explained(tmp_path, fields, message):
    with pytest.raises(InputError, match=message):
        read_volume(with_sidecar(tmp_path, **fields))


def test_timing_survives_without_the_sidecar_and_an_old_sidecar_is_replaced(tmp_path):
    path = write_volume(scan(frames=3), with_sidecar(tmp_path), overwrite=True)
    assert read_volume(write_volume(scan(), path, overwrite=True)).frames == scan().frames
    write_volume(scan(frames=3), path, overwrite=True)
    (tmp_path / "pet.json").unlink()
    assert read_volume(path).frames == scan(frames=3).frames


@pytest.mark.parametrize("kind", [nib.Nifti1Image, nib.Nifti2Image, nib.Nifti1Pair])
def test_scaled_nifti_in_metres_with_equal_frames(tmp_path, kind):
    image = kind(scan(frames=2).data, np.diag([0.002, 0.002, 0.003, 1]), dtype=np.int16)
    image.header.set_xyzt_units("meter", "msec")
    image.header["pixdim"][4] = 30_000
    path = tmp_path / ("in.img" if kind is nib.Nifti1Pair else "in.nii")
    image.to_filename(path)
    volume = read_volume(path)
    for version in (volume, read_volume(write_volume(volume, tmp_path / "out.nii.gz"))):
        np.testing.assert_allclose(version.data, nib.load(path).get_fdata(), rtol=1e-6)
        assert version.spacing_mm == pytest.approx((2, 2, 3))
        assert version.frames == (Frame(0, 30), Frame(30, 30))


def test_nifti_keeps_its_own_shape_and_both_transforms(tmp_path):
    image = nib.Nifti1Image(np.ones((2, 3, 4, 1), np.uint8), None)
    image.set_qform(np.diag([1, 2, 3, 1]), "scanner")
    image.set_sform(np.diag([-1, 2, 3, 1]), "mni")
    (tmp_path / "misnamed.nii").write_bytes(gzip.compress(image.to_bytes()))
    back = nib.load(write_volume(read_volume(tmp_path / "misnamed.nii"), tmp_path / "out.nii"))
    assert back.shape == image.shape
    np.testing.assert_equal(back.get_qform(coded=True), image.get_qform(coded=True))
    np.testing.assert_equal(back.get_sform(coded=True), image.get_sform(coded=True))


def test_a_gzipped_image_does_not_hold_its_own_name(tmp_path):
    stored = write_volume(scan(), tmp_path / "Doe_Jane.nii.gz").read_bytes()
    assert b"Doe_Jane" not in stored + gzip.decompress(stored)


def test_an_inveon_image_is_centred_and_its_copy_keeps_its_shift(tmp_path):
    """Masks that users have stored are on the centred grid."""
    volume = read_volume(inveon(tmp_path, INVEON.replace("modality 0", "image_ref_shift 1 2 -4")))
    np.testing.assert_allclose(volume.affine @ [0.5, 1, 1.5, 1], (0, 0, 0, 1), atol=1e-9)
    assert "image_ref_shift 1 2 -4" in write_volume(volume, tmp_path / "copy.img").read_text()
