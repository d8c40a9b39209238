"""What holds for every writable format."""

import tracemalloc
from dataclasses import astuple, replace

import nibabel as nib
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from lowpet_data.errors import InputError
from lowpet_data.formats import describe, read_volume, write_volume
from lowpet_data.interfile.keys import Keys
from lowpet_data.volume import BQ_PER_ML, SUV, Injection, Volume
from support.volumes import scan

ENDINGS = [".nii", ".nii.gz", ".dcm", ".img", ".hv", ".h33"]
ANGLES = st.sampled_from([0, 90, 180]) | st.floats(-180, 180)
SCANS = st.builds(
    scan,
    shape=st.tuples(*[st.integers(1, 5)] * 3),
    frames=st.integers(1, 3),
    degrees=st.tuples(ANGLES, ANGLES, ANGLES),
    signs=st.tuples(*[st.sampled_from([-1, 1])] * 3),
    seed=st.integers(0, 99),
)


def assert_same(found, expected, *, exact):
    tolerance = 0 if exact else 1e-4 * np.abs(expected.data).max()
    assert found.data.shape == expected.data.shape
    np.testing.assert_allclose(found.data, expected.data, rtol=0, atol=tolerance)
    np.testing.assert_allclose(found.affine, expected.affine, atol=1e-4)
    assert (found.units, found.frames, found.history, found.modality) == (
        *(expected.units, expected.frames, expected.history, expected.modality),
    )
    assert astuple(found.injection) == pytest.approx(astuple(expected.injection))


@pytest.mark.parametrize("ending", ENDINGS)
@given(volume=SCANS, then=st.sampled_from(ENDINGS), units=st.sampled_from([BQ_PER_ML, SUV, "a.u."]))
def test_two_conversions_keep_everything(tmp_path_factory, ending, volume, then, units):
    folder, volume = tmp_path_factory.mktemp("trip"), replace(volume, units=units)
    once = read_volume(write_volume(volume, folder / f"a #1 $x{ending}"))
    assert_same(once, volume, exact=ending != ".dcm")
    twice = read_volume(write_volume(once, folder / f"2{then}"))
    assert_same(twice, volume, exact=".dcm" not in (ending, then))


@pytest.mark.parametrize("ending", ENDINGS)
def test_what_is_unknown_stays_unknown(tmp_path, ending):
    bare = Volume(scan(frames=3).data, np.eye(4))
    back = read_volume(write_volume(bare, tmp_path / f"bare{ending}"))
    assert_same(back, bare, exact=False)
    assert back.injection == Injection()


@pytest.mark.parametrize("ending", [".nii.gz", ".img", ".hv"])
def test_nan_and_modality_are_kept(tmp_path, ending):
    volume = replace(scan(), modality="CT", units="HU")
    volume.data[1, 2, 0] = np.nan
    back = read_volume(write_volume(volume, tmp_path / f"ct{ending}"))
    assert_same(back, volume, exact=True)
    assert describe(back)["non_finite_voxels"] == 1


@pytest.mark.parametrize("ending", [".nii.gz", ".dcm", ".img", ".hv"])
def test_forty_frames_need_little_more_memory_than_the_image(tmp_path, ending):
    write_volume(scan(), tmp_path / f"imports{ending}")
    volume = Volume(np.ones((384, 384, 1, 40), np.float32, order="F"), np.eye(4))
    tracemalloc.start()
    path = write_volume(volume, tmp_path / f"long{ending}")
    writing = tracemalloc.get_traced_memory()[1]
    read_volume(path)
    reading = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert writing < 0.2 * volume.data.nbytes
    assert reading < 1.2 * volume.data.nbytes


@pytest.mark.parametrize("ending", [".nii", ".nii.gz", ".dcm", ".img", ".hv"])
@given(which=st.integers(0, 5), share=st.integers(0, 1000), junk=st.binary(max_size=8))
def test_damage_gives_only_input_errors(tmp_path_factory, ending, which, share, junk):
    folder = tmp_path_factory.mktemp("fuzz")
    path = write_volume(scan((2, 3, 1), frames=2), folder / f"scan{ending}")
    files = sorted(file for file in folder.rglob("*") if file.is_file())
    victim = files[which % len(files)]
    content = victim.read_bytes()
    start = len(content) * share // 1000
    victim.write_bytes(content[:start] + (junk and junk + content[start + len(junk) :]))
    try:
        volume = read_volume(path)
        facts = describe(volume)
        copies = [write_volume(volume, folder / f"copy{each}") for each in (".dcm", ".img", ".hv")]
    except InputError as error:
        facts, copies = {"shape": [1], "message": str(error)}, []
    assert all(list(read_volume(copy).data.shape) == facts["shape"] for copy in copies)
    assert min(facts["shape"]) >= 1
    assert "\n" not in facts.get("message", "")


@pytest.mark.parametrize(
    ("key", "value", "cause"),
    [
        ("patient weight (kg)", "1e30", "a weight of 1e[+]30 kg"),
        ("relative time of tracer injection (sec)", "1e18", "from injection to scan"),
        ("isotope gamma halflife (sec)", "1e-9", "DICOM cannot hold"),
        ("!matrix size [1]", "2000000000", "the limits are"),
        ("!name of data file", "a\0b", "ab is missing"),
    ],
)
def test_an_absurd_header_is_refused(tmp_path, key, value, cause):
    path = write_volume(scan((2, 3, 1), frames=2), tmp_path / "scan.hv")
    Keys.read(path).write_changed(path, {key: value})
    with pytest.raises(InputError, match=cause):
        write_volume(read_volume(path), tmp_path / "copy.dcm")


@pytest.mark.parametrize("ending", ENDINGS)
def test_a_long_history_survives(tmp_path, ending):
    step = "denoised by lowpet 0.2.0 anydose, weights sha256:0123456789ab"
    volume = replace(scan(), history=(step,) * 300)
    assert read_volume(write_volume(volume, tmp_path / f"long{ending}")).history == volume.history


@pytest.mark.parametrize(
    ("ending", "data", "lines"),
    [
        (".hv", ".v", {"patient orientation:=head_in", "patient rotation:=supine"}),
        (".img", ".img", {"subject_orientation 4"}),
    ],
)
@given(
    degrees=st.tuples(*[st.sampled_from([0, 90, 180])] * 3),
    signs=st.tuples(*[st.sampled_from([-1, 1])] * 3),
)
def test_fixed_axes_get_their_voxels_head_first_and_supine(
    tmp_path_factory, ending, data, lines, degrees, signs
):
    folder, volume = tmp_path_factory.mktemp("axes"), scan(degrees=degrees, signs=signs)
    header = write_volume(volume, folder / f"scan{ending}")
    ras = nib.as_closest_canonical(nib.Nifti1Image(volume.data, volume.affine))
    lpi = ras.slicer[::-1, ::-1, ::-1]
    stored = np.fromfile(folder / f"scan{data}", "<f4").reshape(lpi.shape, order="F")
    np.testing.assert_array_equal(stored, lpi.get_fdata())
    text = header.read_text().splitlines()
    assert lines <= set(text)
    header.write_text("\n".join(line for line in text if "lowpet note" not in line))
    axes = slice(4 if ending == ".hv" else 3)  # microPET has no origin
    np.testing.assert_allclose(read_volume(header).affine[:, axes], lpi.affine[:, axes], atol=1e-4)
