"""What is promised of the shipped `anydose` weights, on scans made without the simulator."""

import itertools
from dataclasses import replace

import numpy as np
import pytest
import torch
from nibabel import orientations
from scipy import ndimage

import lowpet
from lowpet.bundles import open_bundle
from lowpet.metrics import nrmse
from lowpet.networks import AnyDoseNet
from lowpet.training.muon import Muon
from lowpet_data.formats import read_volume
from lowpet_data.volume import Volume
from support.bodies import ball
from support.cohorts import AFFINE, blob_cohort, noisy_blobs

SHAPE = (44, 40, 36)


@pytest.fixture(scope="module")
def anydose():
    return open_bundle("anydose").denoiser()


@pytest.fixture(scope="module")
def scan():
    return noisy_blobs(seed=5, shape=SHAPE)


@pytest.mark.parametrize("able", [True, False])
def test_bfloat16_is_used_only_if_asked_for_on_a_cpu_that_has_it(monkeypatch, anydose, able):
    monkeypatch.setattr(torch.cpu, "get_capabilities", lambda: {"avx512_bf16": able})
    noisy = noisy_blobs(seed=5, shape=(16, 14, 12))[0]
    quick = open_bundle("anydose").denoiser({"bfloat16": True})
    image = quick(noisy).data
    np.testing.assert_array_equal(quick(noisy).data, image)
    change = nrmse(image, anydose(noisy).data)
    assert 1e-5 < change < 5e-3 if able else change == 0


def test_it_beats_every_gaussian_keeps_activity_and_knows_its_error(anydose, scan):
    noisy, truth = scan
    denoised, deviation = (volume.data for volume in anydose.with_uncertainty(noisy))
    smoothed = [ndimage.gaussian_filter(noisy.data, sigma) for sigma in np.arange(0.4, 2, 0.1)]
    assert nrmse(denoised, truth) < 0.85 * min(nrmse(image, truth) for image in smoothed)
    assert denoised.sum() == pytest.approx(noisy.data.sum(), rel=1e-4)
    assert 0.88 < (np.abs(denoised - truth) < 1.96 * deviation)[truth > 0.2].mean() < 0.995


def test_scale_margin_and_axis_order_do_not_matter(anydose, scan):
    noisy, expected = scan[0], anydose(scan[0]).data
    for factor in (1e-8, 1e7):
        scaled = anydose(replace(noisy, data=noisy.data * np.float32(factor))).data
        np.testing.assert_allclose(scaled / factor, expected, atol=1e-3)
    padded = anydose(replace(noisy, data=np.pad(noisy.data, [(3, 20), (9, 0), (1, 1)]))).data
    np.testing.assert_allclose(padded[3:-20, 9:, 1:-1], expected, atol=1e-5)
    for order in itertools.permutations(range(3)):
        turn = np.column_stack([order, (1, -1, -1)])
        affine = AFFINE @ orientations.inv_ornt_aff(turn, SHAPE)
        turned = anydose(Volume(orientations.apply_orientation(noisy.data, turn), affine)).data
        np.testing.assert_allclose(
            turned, orientations.apply_orientation(expected, turn), atol=1e-5
        )


def test_each_frame_is_denoised_at_its_own_noise_level(scan):
    anydose = open_bundle("anydose").denoiser({"joint_frames": False})
    noisy, truth = scan
    frames = np.stack([np.zeros(SHAPE), noisy.data, truth, np.full(SHAPE, 7)], 3, dtype=np.float32)
    empty, denoised, clean, constant = np.moveaxis(anydose(Volume(frames, AFFINE)).data, 3, 0)
    assert not empty.any()
    np.testing.assert_array_equal(denoised, anydose(noisy).data)
    assert nrmse(clean, truth) < 0.015
    np.testing.assert_allclose(constant, 7, rtol=2e-3)


def test_faint_lesions_in_white_noise_are_kept_and_covered(anydose):
    shape, rng = (64, 64, 32), np.random.default_rng(0)
    centres = list(itertools.product((11, 25, 39, 53), (11, 25, 39, 53), (9, 22)))
    spheres = [ball(shape, centre, 2.1, blur=0) > 0 for centre in centres]
    added = ndimage.gaussian_filter(np.float32(sum(spheres)), 0.9)
    contrast = 7 * 0.4 / np.sqrt(spheres[0].sum())
    truth = 1 + added * contrast / added[spheres[0]].mean()
    noisy = Volume(np.float32(rng.gamma(truth / 0.16, 0.16)), AFFINE)
    image, deviation = (each.data for each in anydose.with_uncertainty(noisy))
    kept = np.array([(image[sphere].mean() - 1) / contrast for sphere in spheres])
    assert kept.mean() > 0.8
    assert np.count_nonzero(kept < 0.5) <= 3
    assert np.mean([abs(image[at] - truth[at]) < 1.96 * deviation[at] for at in centres]) > 0.75
    assert image[added < 1e-3].std() < 0.06


def _finer(noisy, truth, rng):
    return [ndimage.zoom(each[:, :, 12:24], (3, 3, 2), order=1) for each in (noisy, truth)]


def _noise_in_air(noisy, truth, rng):
    white = rng.normal(0, 0.8, SHAPE)
    return truth + white - ndimage.gaussian_filter(white, (1, 1, 0)), truth


def _bladder(noisy, truth, rng):
    spot = ball(SHAPE, (22, 20, 8), 2.5)
    return [each + 49 * truth.sum() / spot.sum() * spot for each in (noisy, truth)]


def _masked(noisy, truth, rng):
    return [each * (truth > 0.8) for each in (noisy, truth)]


def _nearly_empty(noisy, truth, rng):
    return rng.poisson(0.3 * truth) / 0.3, truth


@pytest.mark.parametrize("make", [_finer, _noise_in_air, _bladder, _masked, _nearly_empty])
def test_images_as_users_have_them_gain_and_keep_their_mean(anydose, scan, make):
    noisy, truth = map(np.float32, make(scan[0].data, scan[1], np.random.default_rng(0)))
    body = (truth > 0.3) & ~ndimage.binary_dilation(truth > 20, iterations=2)
    image, deviation = (each.data for each in anydose.with_uncertainty(Volume(noisy, AFFINE)))
    smoothed = [ndimage.gaussian_filter(noisy, sigma) for sigma in np.geomspace(0.4, 4, 12)]
    assert nrmse(image, truth, body) < 0.95 * min(nrmse(each, truth, body) for each in smoothed)
    assert image[body].mean() == pytest.approx(noisy[body].mean(), rel=0.02)
    assert deviation.min() > 0
    if make is _masked:
        assert not image[truth == 0].any()


@pytest.mark.parametrize(
    ("length", "peak", "background"), [(1, 300, 0.02), (1, 3e4, 3), (20, 3e4, 0.5)]
)
def test_a_small_source_that_holds_most_of_the_activity_keeps_its_height(
    anydose, length, peak, background
):
    source = np.zeros(SHAPE)
    source[20, 18, 8 : 8 + length] = 1
    source = ndimage.gaussian_filter(source, 0.85)
    truth = peak * source / source.max() + background * ball(SHAPE, (22, 20, 18), 16)
    noisy = np.float32(np.random.default_rng(0).poisson(truth))
    core = source > 0.3 * source.max()
    image = anydose(Volume(noisy, AFFINE)).data
    assert image[core].mean() == pytest.approx(noisy[core].mean(), rel=0.1)


def test_air_that_is_left_as_it_came_has_its_noise_as_its_uncertainty(anydose, scan):
    noisy = np.float32(np.random.default_rng(0).normal(0, 0.01, (44, 40, 80)))
    noisy[..., :36] += scan[0].data
    image, deviation = (
        each.data[..., 50:] for each in anydose.with_uncertainty(Volume(noisy, AFFINE))
    )
    np.testing.assert_array_equal(image, noisy[..., 50:])
    np.testing.assert_allclose(deviation, 0.01, rtol=0.4)


def test_the_real_phantom_is_smooth_and_keeps_its_end_slices(anydose, public_data):
    scan = read_volume(public_data / "nema-nu2-real" / "phantom.nii.gz")
    noisy = scan.data[30:120, 20:100, 50:]
    image = anydose(replace(scan, data=noisy)).data
    water = ndimage.uniform_filter(noisy[..., 6:22].mean(axis=2), 3) > 1400
    values = image[..., 6:22][ndimage.binary_erosion(water, iterations=4)]
    assert values.std() / values.mean() < 0.05
    assert image[..., -1].sum() == pytest.approx(noisy[..., -1].sum(), rel=0.1)


def test_real_tumours_keep_their_mean(anydose, public_data):
    folders = sorted((public_data / "ibsi-sts-pet").glob("STS_*"))
    assert len(folders) == 8
    for folder in folders:
        before = read_volume(folder / "PET_image.nii.gz")
        after, tumour = anydose(before), read_volume(folder / "PET_mask.nii.gz").data > 0
        np.testing.assert_array_equal(after.affine, before.affine)
        assert after.data[tumour].mean() == pytest.approx(before.data[tumour].mean(), rel=0.02)


def test_it_fine_tunes_without_noise_free_images(tmp_path):
    cohort = blob_cohort(tmp_path / "cohort", 2, noise_free=False)
    short = {"epochs": 1, "steps_per_epoch": 2, "patch_size": [16] * 3, "batch_size": 2}
    short["validator#batches"] = 1
    lowpet.train("anydose", cohort, tmp_path / "own", init="anydose", overlay=short, tracking=False)
    noisy, truth = noisy_blobs(seed=9)
    denoised = open_bundle(tmp_path / "own").denoiser()(noisy).data
    assert nrmse(denoised, truth) < 0.4 * nrmse(noisy.data, truth)


def test_weights_that_take_three_inputs_give_the_image_that_they_gave():
    torch.manual_seed(0)
    old, new = AnyDoseNet((8,), (1,)), AnyDoseNet((8,), (1,))
    torch.nn.init.normal_(old.head.weight, std=0.05)
    old.stem.weight.data[:, 3:] = 0
    new.load_state_dict(old.state_dict() | {"stem.weight": old.stem.weight[:, :3]})
    image = torch.from_numpy(noisy_blobs()[0].data)[None, None]
    torch.testing.assert_close(new(image), old(image))


def test_muon_steps_as_torchs_does_for_a_matrix():
    torch.manual_seed(0)
    matrix, kernel = (
        torch.zeros(8, 54, requires_grad=True),
        torch.zeros(8, 2, 3, 3, 3).requires_grad_(),
    )
    theirs = torch.optim.Muon([matrix], lr=0.01, adjust_lr_fn="match_rms_adamw")
    ours = Muon([kernel], lr=0.01)
    for _ in range(3):
        matrix.grad = torch.randn(8, 54)
        kernel.grad = matrix.grad.reshape(kernel.shape).clone()
        theirs.step()
        ours.step()
    torch.testing.assert_close(kernel.view(8, 54), matrix, atol=5e-4, rtol=0)
