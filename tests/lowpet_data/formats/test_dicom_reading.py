import shutil

import numpy as np
import pytest
from pydicom import dcmread, uid

from lowpet_data.errors import InputError
from lowpet_data.formats import describe, read_volume
from lowpet_data.formats.dicom.skimming import skim_header
from lowpet_data.formats.dicom.slices import slices_in
from lowpet_data.volume import BQ_PER_ML, Frame
from support.dicom import SUV_PER_BQ_ML, enhanced, item, pet_slices, save, stored_ramp

RAMP = stored_ramp().T
AFFINE = [[-1.5, 0, 0, 10], [0, -2, 0, 20], [0, 0, 3, 0], [0, 0, 0, 1]]


def dynamic_slices(**last):
    """Two frames, the later one first and twice as bright."""
    later = {"AcquisitionTime": "110200", "ActualFrameDuration": 300_000, "RescaleSlope": 2}
    return pet_slices(**later | last) + pet_slices()


def test_each_slice_has_its_own_slope_however_small(tmp_path):
    slices, slopes = pet_slices(), [1e-8, 3.5e-8, 12.25, 1]
    for dataset, slope in zip(slices, slopes, strict=True):
        dataset.RescaleSlope = slope
    volume = read_volume(save(slices, tmp_path))
    np.testing.assert_allclose(volume.data, RAMP * slopes, rtol=1e-6)
    np.testing.assert_array_equal(volume.affine, AFFINE)


@pytest.mark.parametrize("stored", [stored_ramp().astype("u2") + 65000, -500 * stored_ramp()])
def test_signedness_is_honoured(tmp_path, stored):
    np.testing.assert_array_equal(read_volume(save(pet_slices(stored), tmp_path)).data, stored.T)


def test_slices_are_sorted_by_position_alone(tmp_path):
    slices = [pet_slices()[index] for index in (2, 0, 3, 1)]
    for dataset, number in zip(slices, (1, 7, 7, 2), strict=True):
        dataset.InstanceNumber = number
    np.testing.assert_array_equal(read_volume(save(slices, tmp_path)).data, RAMP)


@pytest.mark.parametrize("encoding", ["implicit", "bare", "deflated", "rle"])
def test_other_encodings(tmp_path, encoding):
    for index, dataset in enumerate(pet_slices()):
        if encoding == "rle":
            dataset.compress(uid.RLELossless)
        elif encoding == "deflated":
            dataset.file_meta.TransferSyntaxUID = uid.DeflatedExplicitVRLittleEndian
        else:
            del dataset.file_meta
        formal = encoding != "bare"
        implicit = encoding in ("implicit", "bare") or None
        dataset.save_as(tmp_path / f"IM{index}", implicit_vr=implicit, enforce_file_format=formal)
    np.testing.assert_array_equal(read_volume(tmp_path).data, RAMP)


def test_a_missing_slice_is_named(tmp_path):
    (save(pet_slices(), tmp_path) / "slice001.dcm").unlink()
    with pytest.raises(InputError, match=r"missing.* 0\.00 mm \(slice000.* 6\.00 mm \(slice002"):
        read_volume(tmp_path)


def test_a_slice_missing_from_one_frame_is_named(tmp_path):
    with pytest.raises(InputError, match=r"missing: the position 9\.00 mm has 1"):
        read_volume(save(dynamic_slices()[:-1], tmp_path))


@pytest.mark.parametrize("kept_bytes", [0, 100, 200, 400, 700, -10])
def test_a_cut_off_last_slice_is_not_dropped(tmp_path, kept_bytes):
    last = save(pet_slices(), tmp_path) / "slice003.dcm"
    last.write_bytes(last.read_bytes()[:kept_bytes])
    with pytest.raises(InputError, match=r"slice003\.dcm"):
        read_volume(tmp_path)


def test_strays_and_copies_are_ignored(tmp_path):
    save(pet_slices(), tmp_path)
    capture = pet_slices(SOPClassUID=uid.SecondaryCaptureImageStorage, SeriesInstanceUID="1.9")[0]
    del capture.ImagePositionPatient
    save([capture], tmp_path, "capture")
    for name in ("notes.txt", "junk.dcm", "._slice000.dcm"):
        (tmp_path / name).write_text("nothing")
    shutil.copy(tmp_path / "slice001.dcm", tmp_path / "slice001 (copy).dcm")
    np.testing.assert_array_equal(read_volume(tmp_path).data, RAMP)


def test_several_series_are_listed_and_a_file_picks_its_own(tmp_path):
    save(pet_slices(SeriesDescription="corrected"), tmp_path)
    ct = {"SOPClassUID": uid.CTImageStorage, "Modality": "CT", "RescaleIntercept": -1024}
    save(pet_slices(SeriesInstanceUID="1.9", Units=None, **ct), tmp_path, "ct")
    with pytest.raises(InputError, match=r"2 series: CT.*ct000\.dcm; PT 'corrected', 4 images"):
        read_volume(tmp_path)
    volume = read_volume(tmp_path / "ct002.dcm")
    assert (volume.modality, volume.units) == ("CT", "HU")
    np.testing.assert_array_equal(volume.data, RAMP - 1024)


def test_beds_with_their_own_times_are_one_frame(tmp_path):
    slices = pet_slices()
    for index, dataset in enumerate(slices):
        dataset.AcquisitionTime, dataset.FrameReferenceTime = f"110{3 - index}00", 1000 * index
    volume = read_volume(save(slices, tmp_path))
    np.testing.assert_array_equal(volume.data, RAMP)
    assert volume.frames == (Frame(0, 120),)


@pytest.mark.parametrize(
    "build",
    [
        dynamic_slices,
        lambda: dynamic_slices(AcquisitionTime="110000", FrameReferenceTime=120_000),
        lambda: enhanced(dynamic_slices()[::-1]),
    ],
    ids=["by acquisition time", "by reference time", "enhanced"],
)
def test_frames_are_repeated_positions_in_order_of_time(tmp_path, build):
    volume = read_volume(save(build(), tmp_path))
    np.testing.assert_array_equal(volume.data, np.stack([RAMP, 2 * RAMP], -1))
    np.testing.assert_array_equal(volume.affine, AFFINE)
    assert volume.frames == (Frame(0, 120), Frame(120, 300))
    assert volume.units == BQ_PER_ML
    assert describe(volume)["suv_factor"] == pytest.approx(SUV_PER_BQ_ML)
    assert volume.frame(1).flags.f_contiguous


def test_a_single_oblique_slice_of_a_quadruped(tmp_path):
    orientation = [0.6, 0.8, 0, 0, 0, -1]
    slices = pet_slices(ImageOrientationPatient=orientation, AnatomicalOrientationType="QUADRUPED")
    volume = read_volume(save(slices[:1], tmp_path))
    expected = [[-0.9, 0, 2.4, 10], [-1.2, 0, -1.8, 20], [0, -2, 0, 0], [0, 0, 0, 1]]
    np.testing.assert_allclose(volume.affine, expected, atol=1e-12)
    assert volume.data.shape == (5, 3, 1)


def test_a_dicom_file_that_is_no_image_says_so(tmp_path):
    report = pet_slices(SOPClassUID=uid.RTStructureSetStorage, Modality="RTSTRUCT")[0]
    report.StructureSetROISequence = [item(ROIName="liver")]
    with pytest.raises(InputError, match="not a PET, CT or MR image"):
        read_volume(save([report], tmp_path) / "slice000.dcm")


def test_an_absurd_size_is_refused_at_once(tmp_path):
    with pytest.raises(InputError, match="fewer pixels"):
        read_volume(save(pet_slices(Rows=65000, Columns=65000), tmp_path))


@pytest.mark.parametrize("syntax", [uid.ImplicitVRLittleEndian, uid.ExplicitVRLittleEndian])
def test_skimming_agrees_with_pydicom_past_nested_sequences(tmp_path, syntax):
    decoy = item(ImagePositionPatient=[9, 9, 9], Rows=1, ConceptCodeSequence=[item(Columns=1)])
    dataset = pet_slices(SourceImageSequence=[decoy], IconImageSequence=[item(PixelData=b"xx")])[0]
    dataset.file_meta.TransferSyntaxUID = syntax
    dataset.IconImageSequence[0]["PixelData"].VR = "OW"
    for element in dataset.iterall():
        if element.VR == "SQ":
            element.is_undefined_length = True
            element.value[0].is_undefined_length_sequence_item = element.tag.group == 8
    file = save([dataset], tmp_path) / "slice000.dcm"
    assert slices_in(skim_header(file), file) == slices_in(dcmread(file), file)


@pytest.mark.parametrize("reference", [0, 0.5, 1], ids=["start", "middle", "end"])
def test_frames_with_one_acquisition_time_follow_one_another(tmp_path, reference):
    frames = [Frame(0, 15), Frame(15, 15), Frame(30, 30), Frame(60, 60), Frame(130, 150)]
    slices = [
        dataset
        for frame in frames[::-1]
        for dataset in pet_slices(
            ActualFrameDuration=1000 * frame.duration_s,
            FrameReferenceTime=1000 * (31 + frame.start_s + reference * frame.duration_s),
        )
    ]
    assert list(read_volume(save(slices, tmp_path)).frames) == frames


@pytest.mark.parametrize("again", [slice(None), slice(2, 3)], ids=["all", "one"])
@pytest.mark.parametrize("build", [pet_slices, dynamic_slices, lambda: enhanced(dynamic_slices())])
def test_slices_that_were_exported_twice_count_once(tmp_path, build, again):
    expected = read_volume(save(build(), tmp_path))
    copies = build()[again]
    for dataset in copies:
        dataset.InstanceNumber += 100
    volume = read_volume(save(copies, tmp_path, "again"))
    np.testing.assert_array_equal(volume.data, expected.data)
    assert volume.frames == expected.frames


def test_two_reconstructions_in_one_series_are_not_frames(tmp_path):
    with pytest.raises(InputError, match="different images of the same place and time"):
        read_volume(save(pet_slices() + pet_slices(2 * stored_ramp()), tmp_path))


@pytest.mark.parametrize(("slopes", "cause"), [([1, None, 1, 1], "slice001"), ([0] * 4, "is 0")])
def test_a_missing_or_zero_slope_is_not_taken_for_one(tmp_path, slopes, cause):
    slices = pet_slices()
    for dataset, slope in zip(slices, slopes, strict=True):
        dataset.RescaleSlope = slope
    with pytest.raises(InputError, match=cause):
        read_volume(save(slices, tmp_path))
