"""`anydose` on dynamic scans that are made without the simulator."""

from dataclasses import replace

import numpy as np
import pytest
from monai.bundle import run
from nibabel import orientations
from scipy import ndimage

import lowpet
from lowpet.bundles import open_bundle
from lowpet.transforms import Denoise
from lowpet_data.formats import read_volume, write_volume
from lowpet_data.volume import Frame, Volume

SHAPE, COUNT = (32, 30, 24), 16
AFFINE = np.diag([2, 2, 2, 1.0])
TIMES = np.arange(COUNT) / COUNT


def ball(centre, radius):
    inside = radius >= np.linalg.norm(np.indices(SHAPE).T - centre, axis=-1).T
    return ndimage.gaussian_filter(np.float32(inside), 0.8)


def subject(seed=0):
    """Textured tissue that fills and washes out, a vessel with a bolus, and a late lesion."""
    texture = ndimage.gaussian_filter(np.random.default_rng(seed).normal(size=SHAPE), 1.5)
    tissue = ball((16, 15, 12), 13) * np.exp(0.5 * texture / texture.std())
    parts = tissue, ball((10, 15, 12), 2), ball((21, 17, 10), 2.5)
    curves = 0.6 + 2 * TIMES * np.exp(-2 * TIMES), 10 * np.exp(-8 * TIMES), 5 * TIMES**3
    return np.float32(sum(map(np.multiply.outer, parts, curves)))


def scanned(truth, seed=1):
    counts = np.random.default_rng(seed).poisson(2.5 * truth) / 2.5
    noise = ndimage.gaussian_filter(counts - truth, 0.45, axes=(0, 1, 2))
    return Volume(np.float32(truth + noise), AFFINE)


def errors(image, truth):
    return np.sqrt(np.square(image - truth).sum((0, 1, 2)) / np.square(truth).sum((0, 1, 2)))


@pytest.fixture(scope="module")
def joint():
    return open_bundle("anydose").denoiser()


@pytest.fixture(scope="module")
def alone():
    return open_bundle("anydose").denoiser({"joint_frames": False})


@pytest.fixture(scope="module")
def case(joint, alone):
    scan = scanned(truth := subject())
    return truth, scan, *(each.data for each in joint.with_uncertainty(scan)), alone(scan).data


def test_every_frame_gains_and_keeps_its_activity_its_curves_and_its_interval(case):
    truth, scan, image, deviation, singly = case
    assert (errors(image, truth) < 0.9 * errors(singly, truth)).all()
    assert errors(image, truth).mean() < 0.72 * errors(singly, truth).mean()
    assert image.sum((0, 1, 2)) == pytest.approx(scan.data.sum((0, 1, 2)), rel=1e-3)
    for region in (ball((10, 15, 12), 2) > 0.4, ball((21, 17, 10), 2.5) > 0.4):
        true, found = truth[region].mean(0), image[region].mean(0)
        assert np.linalg.norm(found - true) < 0.08 * np.linalg.norm(true)
    assert 0.88 < (np.abs(image - truth) < 1.96 * deviation)[truth > 0.3].mean() < 0.995


@pytest.mark.parametrize(("height", "most_leaked"), [(2, 0.25), (8, 0.08)])
def test_what_one_frame_shows_stays_in_that_frame(joint, case, height, most_leaked):
    _, scan, before, *_ = case
    spot, data = height * ball((16, 9, 14), 1.8), scan.data.copy()
    data[..., 9] += spot
    kept = np.tensordot(spot, joint(replace(scan, data=data)).data - before, 3) / (spot**2).sum()
    assert 0.75 < kept[9] < 1.15
    assert np.abs(np.delete(kept, 9)).max() < most_leaked


def test_a_subject_that_jumps_is_no_worse_than_frame_by_frame(joint, case):
    truth, scan, *_, singly = case

    def jumped(data, voxels):
        return np.concatenate([data[..., :8], np.roll(data[..., 8:], voxels, 0)], 3)

    image = jumped(joint(replace(scan, data=jumped(scan.data, 3))).data, -3)
    assert (errors(image, truth) < 1.001 * errors(singly, truth)).all()


@pytest.mark.parametrize("count", [2, 3, 11])
def test_unrelated_images_come_out_as_they_do_one_by_one(joint, alone, count):
    truth = np.stack([subject(seed)[..., 7] * 10.0 ** (seed % 3) for seed in range(count)], 3)
    scan = scanned(truth)
    assert (errors(joint(scan).data, truth) < 1.001 * errors(alone(scan).data, truth)).all()


def test_two_frames_help_each_other_and_copies_do_no_harm(joint, case):
    truth, scan, *_, singly = case
    for frames, most in (([7, 8], 0.97), ([7] * 10, 1.08)):
        image = joint(replace(scan, data=scan.data[..., frames])).data
        assert (errors(image, truth[..., frames]) < most * errors(singly, truth)[frames]).all()


def test_empty_constant_and_missing_frames_and_masked_voxels_stay_as_they_are(joint, case):
    truth, scan, *_, singly = case
    data = scan.data.copy()
    data[..., 0], data[..., 5], data[..., 6], data[14, 14, 14, 9] = 0, 7, np.nan, np.nan
    data[:, :, :5, 7:] = data[:, :, :5, 1:5] = 0
    image = joint(replace(scan, data=data)).data
    np.testing.assert_array_equal(image[..., [0, 5, 6]], data[..., [0, 5, 6]])
    np.testing.assert_array_equal(np.isnan(image), np.isnan(data))
    assert not image[:, :, :5, 7:].any()
    rest = np.s_[:, :, 5:, 10:]
    assert (errors(image[rest], truth[rest]) < errors(singly[rest], truth[rest])).all()


def test_the_unit_the_axis_order_and_a_frames_own_scale_do_not_matter(joint, case):
    _, scan, expected, *_ = case
    turn, factors = np.array([[2, -1], [0, 1], [1, -1]]), np.float32(1e18 * 0.1 ** np.arange(COUNT))
    affine = AFFINE @ orientations.inv_ornt_aff(turn, SHAPE)
    image = joint(Volume(orientations.apply_orientation(scan.data * factors, turn), affine)).data
    expected = orientations.apply_orientation(expected, turn)
    np.testing.assert_allclose(image / factors, expected, atol=0.02)


@pytest.mark.filterwarnings("ignore:parsing config_file")
def test_the_command_the_bundle_and_the_transform_agree(case, tmp_path):
    _, scan, expected, _, singly = case
    frames, path = tuple(Frame(10 * n, 10) for n in range(COUNT)), tmp_path / "scan.nii"
    write_volume(replace(scan, frames=frames), path)
    lowpet.denoise(path, tmp_path / "joint.nii")
    lowpet.denoise(path, tmp_path / "alone.nii", joint_frames=False)
    root = open_bundle("anydose").folder
    files = {"config_file": str(root / "configs/inference.json"), "bundle_root": str(root)}
    folders = {"dataset_dir": str(path), "output_dir": str(tmp_path / "out")}
    run(meta_file=str(root / "configs/metadata.json"), logging_file=False, **files, **folders)
    for name, image in {"joint": expected, "out/scan": expected, "alone": singly}.items():
        result = read_volume(tmp_path / f"{name}.nii")
        np.testing.assert_allclose(result.data, image, atol=1e-4)
        assert result.frames == frames
        assert result.history[-1].endswith("frames together") == (name != "alone")
    channels = Denoise()(np.moveaxis(scan.data, 3, 0))
    np.testing.assert_allclose(np.moveaxis(channels, 0, 3), expected, atol=1e-4)


@pytest.mark.parametrize(
    "change",
    [
        lambda data: 0 * data,
        lambda data: data[:, :, 12:13],
        lambda data: data[14:17, 14:16, 10:13, :2],
        lambda data: data[8:24, 8:24, 8:16, :3] - data.max(),
    ],
    ids=["empty", "one slice", "tiny", "negative"],
)
def test_odd_scans_keep_their_activity(joint, change):
    data = change(scanned(subject()[..., :6]).data)
    image, deviation = (each.data for each in joint.with_uncertainty(Volume(data, AFFINE)))
    assert image.sum((0, 1, 2)) == pytest.approx(data.sum((0, 1, 2)), rel=1e-3)
    assert np.isfinite(deviation).all()


def test_a_scan_without_noise_changes_no_more_than_frame_by_frame(joint, alone):
    truth = subject()[..., :10]
    image, singly = (denoiser(Volume(truth, AFFINE)).data for denoiser in (joint, alone))
    assert (errors(image, truth) < errors(singly, truth) + 0.003).all()


def test_post_filtered_frames_gain_too(joint, alone):
    sharp = subject()
    truth, data = (
        ndimage.gaussian_filter(each, 0.85, axes=(0, 1, 2)) for each in (sharp, scanned(sharp).data)
    )
    scan = Volume(data, AFFINE)
    shares = errors(joint(scan).data, truth) / errors(alone(scan).data, truth)
    assert shares.max() < 1
    assert shares.mean() < 0.7


def test_a_nearly_empty_first_frame_gains_and_does_not_spoil_the_rest(joint, alone, case):
    truth, scan, expected, *_ = case
    faint = 0.01 * truth[..., :1]
    first = scanned(faint, seed=2)
    image = joint(replace(scan, data=np.concatenate([first.data, scan.data], 3))).data
    assert errors(image[..., :1], faint) < 0.8 * errors(
        alone(first).data.reshape(faint.shape), faint
    )
    assert errors(image[..., 1:], truth).mean() < 1.05 * errors(expected, truth).mean()


def test_a_thin_vessels_bolus_keeps_its_height(joint):
    """Blood that tissue later hides. The bias is taken against the noisy scan's own mean."""
    vessel = np.zeros(SHAPE, np.float32)
    vessel[20, 6:25, 14] = vessel[13, 11, 4:21] = 1
    vessel = ndimage.gaussian_filter(vessel, 0.9)
    truth = subject()[..., 7:8] * (0.05 + TIMES) + np.multiply.outer(
        vessel, 40 * 0.7 ** np.arange(COUNT)
    )
    durations, inside, changes = np.repeat([0.3, 3, 12, 40], 4), vessel > 0.5 * vessel.max(), []
    for seed in range(2):
        counts = np.random.default_rng(seed).poisson(truth * durations) / durations
        image = joint(Volume(np.float32(counts), AFFINE)).data
        changes.append((image - counts)[inside, :4].sum() / truth[inside, :4].sum())
    assert abs(np.mean(changes)) < 0.1


def test_a_frame_of_a_few_specks_gains_and_changes_no_other(joint, alone, case):
    truth, scan, expected, *_ = case
    faint = 1e-3 * truth[..., :1]
    first = scanned(faint, seed=2)
    image = joint(replace(scan, data=np.concatenate([first.data, scan.data], 3))).data
    assert errors(image[..., :1], faint) < 0.7 * errors(alone(first).data, faint)
    np.testing.assert_allclose(image[..., 1:], expected, atol=0.02)


def test_a_first_frame_with_only_the_injection_is_denoised_alone(joint, alone, case):
    _, scan, *_ = case
    first = Volume(scanned(20 * ball((16, 10, 8), 1)[..., None]).data, AFFINE)
    image = joint(replace(scan, data=np.concatenate([first.data, scan.data], 3))).data
    np.testing.assert_allclose(image[..., :1], alone(first).data, atol=1e-3)
