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
from lowpet.training.muon import Muon
from lowpet_data.formats import read_volume
from lowpet_data.volume import Volume
from support.cohorts import AFFINE, blob_cohort, noisy_blobs

SHAPE = (44, 40, 36)


@pytest.fixture(scope="module")
def anydose():
    return open_bundle("anydose").denoiser()


@pytest.fixture(scope="module")
def scan():
    return noisy_blobs(seed=5, shape=SHAPE)


def test_it_beats_every_gaussian_keeps_activity_and_knows_its_error(anydose, scan):
    noisy, truth = scan
    denoised, deviation = (volume.data for volume in anydose.with_uncertainty(noisy))
    smoothed = [ndimage.gaussian_filter(noisy.data, sigma) for sigma in np.arange(0.4, 2, 0.1)]
    assert nrmse(denoised, truth) < 0.8 * min(nrmse(image, truth) for image in smoothed)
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


def test_each_frame_is_denoised_at_its_own_noise_level(anydose, scan):
    noisy, truth = scan
    frames = np.stack([np.zeros(SHAPE), noisy.data, truth, np.full(SHAPE, 7)], 3, dtype=np.float32)
    empty, denoised, clean, constant = np.moveaxis(anydose(Volume(frames, AFFINE)).data, 3, 0)
    assert not empty.any()
    np.testing.assert_array_equal(denoised, anydose(noisy).data)
    assert nrmse(clean, truth) < 0.01
    np.testing.assert_allclose(constant, 7, rtol=2e-3)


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
