"""Pairs from short frames, through `lowpet prepare` and below it."""

import json
from dataclasses import replace

import numpy as np
import pytest
from pydicom import uid
from scipy import ndimage

import lowpet
from lowpet_data.cohort import check_images, read_cohort
from lowpet_data.errors import InputError
from lowpet_data.formats import read_volume, write_volume
from lowpet_data.listmode import Shares
from lowpet_data.noise_levels import picture
from lowpet_data.preparation.frames import doses_from_frames
from lowpet_data.suv import not_decay_corrected
from lowpet_data.volume import Frame, Gate, Injection, Volume
from support.cohorts import AFFINE, blobs
from support.dicom import pet_slices, save

TRUTH, BODY, LESION = blobs(np.random.default_rng(0), (36, 32, 28))
EQUAL, UNEQUAL = [60] * 10, [30, 30, 30, 30, 60, 60, 60, 90, 90, 120]
FIFTHS = [Shares.of(0.2)]
CARBON_S = 1221.8


def framed(durations=EQUAL, activity=lambda index: TRUTH, *, rate=0.2, seed=0):
    """`rate` is in counts per second and unit of activity."""
    rng, starts = np.random.default_rng(seed), np.cumsum([0, *durations[:-1]]).tolist()
    frames = [rng.poisson(rate * s * activity(i)) / (rate * s) for i, s in enumerate(durations)]
    times = tuple(map(Frame, map(float, starts), map(float, durations)))
    return Volume(np.stack(frames, -1, dtype=np.float32), AFFINE, "Bq/mL", times)


@pytest.fixture(autouse=True)
def no_picture(monkeypatch):
    monkeypatch.setattr(picture, "draw_samples", lambda *_, **__: None)


def test_frames_in_any_format_become_disjoint_doses_that_sum_to_the_full_one(tmp_path):
    raw, scan = tmp_path / "raw", framed(UNEQUAL)
    write_volume(scan, raw / "loose.nii.gz")
    write_volume(scan, raw / "dicom" / "pet" / "series.dcm")
    write_volume(scan, raw / "interfile" / "scan.hv")
    write_volume(Volume(np.uint8(BODY), AFFINE), raw / "interfile" / "body.nii")
    (raw / "interfile" / "subject.json").write_text('{"mask": "body.nii"}')
    assert lowpet.prepare(raw, tmp_path / "out")["failures"] == []
    cohort = read_cohort(tmp_path / "out")
    assert check_images(cohort) == cohort
    assert cohort.subjects == ["dicom", "interfile", "loose"]
    expected = np.average(scan.data, axis=3, weights=UNEQUAL)
    for subject in cohort.subjects:
        rows = cohort.subset([subject]).scans
        full, *lows = (read_volume(row.image).on_grid_of(scan) for row in rows)
        assert [row.fraction for row in rows] == [1, *[0.2] * len(lows)]
        assert (full.units, full.frames[0].duration_s) == ("Bq/mL", 600)
        assert np.allclose(full.data, expected, atol=1e-3)
        assert len(lows) == 5
        assert np.allclose(np.mean([low.data for low in lows], axis=0), expected, atol=1e-3)
    assert lowpet.prepare(raw, tmp_path / "out")["already_done"] == 3
    write_volume(framed(UNEQUAL, seed=1), raw / "loose.nii.gz", overwrite=True)
    with pytest.raises(InputError, match="other files"):
        lowpet.prepare(raw, tmp_path / "out")


def test_the_frames_are_found_among_the_other_series_of_an_export(tmp_path):
    folder = tmp_path / "raw" / "patient"
    write_volume(framed(), folder.with_suffix(".dcm")).rename(folder)
    save(pet_slices(Modality="CT", SOPClassUID=uid.CTImageStorage), folder, prefix="ct")
    save(pet_slices(SeriesInstanceUID="1.2.3.9"), folder, prefix="static")
    result = lowpet.prepare(folder.parent, tmp_path / "out")
    assert (result["failures"], result["images"]) == ([], 6)


def test_a_description_beside_several_loose_images_is_explained(tmp_path):
    for name in "ab":
        write_volume(framed([60] * 2), tmp_path / "raw" / f"{name}.nii")
    (tmp_path / "raw" / "subject.json").write_text('{"first_frame": 2}')
    with pytest.raises(InputError, match=r"one subject.*\(a.nii, b.nii\).*each subject a folder"):
        lowpet.prepare(tmp_path / "raw", tmp_path / "out")


def test_a_changing_subject_fails_alone_until_its_steady_frames_are_named(tmp_path):
    raw = tmp_path / "raw"
    write_volume(framed(), raw / "good.nii")
    write_volume(framed([60] * 12, lambda i: TRUTH * min(1, (i + 1) / 3)), raw / "early" / "a.nii")
    [failure] = lowpet.prepare(raw, tmp_path / "out")["failures"]
    assert failure.startswith("early: ")
    assert "uptake is still changing" in failure
    (raw / "early" / "subject.json").write_text(json.dumps({"First frame": "3"}))
    result = lowpet.prepare(raw, tmp_path / "out")
    assert (result["failures"], result["images"]) == ([], 12)


@pytest.mark.parametrize("kind", ["marked", "unmarked", "counts"])
def test_frames_without_decay_correction_give_one_level(kind):
    def decayed(index):
        times = sum(UNEQUAL[:index]) + np.linspace(0, UNEQUAL[index], 99)
        return TRUTH * (0.5 ** (times / CARBON_S)).mean()

    scan = replace(framed(UNEQUAL, decayed, rate=5), injection=Injection(half_life_s=CARBON_S))
    level = np.average(scan.data.sum(axis=(0, 1, 2)), weights=UNEQUAL)
    if kind == "marked":
        scan, level = not_decay_corrected(scan), TRUTH.sum()
    if kind == "counts":
        scan, level = replace(scan, data=scan.data * np.float32(UNEQUAL)), 600 * level
    images = doses_from_frames(scan, [*FIFTHS, Shares.of(0.05)]).values()
    assert [each.data.sum() for each in images] == pytest.approx([level] * len(images), rel=0.01)
    assert not any(each.calibration.decay for each in images)


@pytest.mark.parametrize("rate", [0.002, 100])
@pytest.mark.parametrize("durations", [EQUAL, UNEQUAL, [60, 240], [10] * 40])
def test_steady_frames_pass_however_noisy(durations, rate):
    images = doses_from_frames(framed(durations, rate=rate), FIFTHS)
    assert {dose.fraction for dose in images} == {1, 0.2}


def moved(voxels):
    return ndimage.shift(TRUTH, (0, voxels, 0), order=1)


@pytest.mark.parametrize(
    ("activity", "cause"),
    [
        (lambda i: TRUTH * (1 + 0.03 * i), "uptake is still changing"),
        (lambda i: TRUTH * (1 - 0.04 * i), "uptake is still changing"),
        (lambda i: TRUTH * (1 + 0.06 * i * LESION), "uptake is still changing"),
        (lambda i: moved(i >= 7), "the subject moved"),
        (lambda i: moved(2 * (i == 4)), "moved .* between frame 5 and"),
        (lambda i: moved(0.2 * i), "the subject moved"),
        (lambda i: TRUTH * (i > 0), "blank frame"),
    ],
)
def test_changing_or_moving_frames_are_refused(activity, cause):
    with pytest.raises(InputError, match=cause):
        doses_from_frames(framed(EQUAL, activity), FIFTHS)


def test_frames_without_times_pass_only_if_their_noise_is_equal():
    assert len(doses_from_frames(replace(framed(), frames=()), FIFTHS)) == 6
    with pytest.raises(InputError, match="FrameDuration"):
        doses_from_frames(replace(framed(UNEQUAL), frames=()), FIFTHS)


def test_a_dose_is_listed_at_its_true_share_or_refused():
    assert {dose.fraction for dose in doses_from_frames(framed([60] * 6), FIFTHS)} == {1, 0.166667}
    with pytest.raises(InputError, match=r"the shortest is 0\.1"):
        doses_from_frames(framed(), [Shares.of(0.05)])


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"frames": tuple(Frame(0, 60 * n) for n in range(1, 11))}, "overlap in time"),
        ({"gates": (Gate(),) * 10}, "phases of a cycle"),
    ],
)
def test_frames_that_do_not_follow_each_other_are_refused(change, cause):
    with pytest.raises(InputError, match=cause):
        doses_from_frames(replace(framed(), **change), FIFTHS)
