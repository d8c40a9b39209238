import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import ndimage

from lowpet.steps import body, noise_grid, removed, zeros
from lowpet.steps.means import Means
from lowpet.steps.resampling import resampled, wide_mean
from lowpet.steps.zeros import measured
from lowpet_data.body import tissue_level
from support.bodies import animal, ball

SHAPE = (48, 48, 48)


def batch(image):
    return torch.from_numpy(np.float32(image))[None, None]


def noise(seed, sigma=0.0):
    values = ndimage.gaussian_filter(
        np.random.default_rng(seed).normal(size=SHAPE), sigma, mode="wrap"
    )
    return values / values.std()


def with_spots_restored(result, noisy):
    return removed.with_spots_restored(result, noisy, measured(noisy), removed.THRESHOLD, Means())


@settings(max_examples=20)
@given(st.integers(0, 99), st.sampled_from([0, 50, 5000]), st.integers(1, 48), st.booleans())
def test_the_tissue_level_is_the_data_packages(seed, hot, slices, signed):
    image = animal(np.random.default_rng(seed))[0]
    image = (image + hot * ball(image.shape, (24, 24, 20), 2) - 0.01 * signed)[
        ..., 12 : 12 + slices
    ]
    assert float(body.tissue_level(batch(image))) == pytest.approx(tissue_level(image), rel=1e-3)


def test_resampling_follows_a_sine_and_a_wide_mean_is_near_a_gaussian():
    coarse, fine = ((np.arange(n) + 0.5) / n for n in (30, 100))
    wave = resampled(batch(np.sin(25 * coarse)[:, None, None]), [100, 1, 1]).flatten()
    np.testing.assert_allclose(wave[20:-20], np.sin(25 * fine)[20:-20], atol=0.01)
    spot = ball(SHAPE, (22, 24, 25), 4)
    expected = ndimage.gaussian_filter(spot, 4)
    np.testing.assert_allclose(
        wide_mean(batch(spot), 4)[0, 0], expected, atol=0.05 * expected.max()
    )


@pytest.mark.parametrize("sigma", [0, 1])
@pytest.mark.parametrize("sign", [1, -1])
def test_an_erased_spot_comes_back_and_noise_does_not(sigma, sign):
    spot = sign * ball(SHAPE, (20, 24, 28), 2)
    spot *= 10 * (0.05 + 0.15 * sigma) / np.sqrt(np.square(spot).sum())
    flat, kept = torch.ones(1, 2, *SHAPE) * batch([1, 1e-3]).view(2, 1, 1, 1), []
    for seed in range(4):
        noisy = batch(1 + spot + (0.05 - 0.01 * sigma) * noise(seed, sigma))
        result, deviation = with_spots_restored(flat, noisy)[0].numpy()
        kept.append(((result - 1) * spot).sum() / np.square(spot).sum())
        assert np.mean(np.abs(result - 1)[:8] > 0.1 * np.abs(spot).max()) < 0.005
        assert deviation[20, 24, 28] > 0.3 * np.abs(spot).max()
    assert np.mean(kept) == pytest.approx(1, abs=0.25)


def test_scattered_counts_are_not_put_back_as_spots():
    noisy = batch(np.random.default_rng(0).poisson(0.05, SHAPE) / 0.05)
    assert with_spots_restored(torch.ones_like(noisy), noisy).max() < 1.5


def test_a_region_and_an_end_slice_get_their_activity_back_where_it_was_lost():
    truth = np.ones(SHAPE)
    truth[..., -1] = 0.6
    noisy, wrong = batch(truth + 0.3 * noise(0)), torch.ones(1, 1, *SHAPE)
    wrong[:, :, :24] += 0.1
    wrong[:, :, 24:] -= 0.1
    result = removed.with_activity_kept(wrong, noisy)[0, 0].numpy()
    assert result.sum() == pytest.approx(float(noisy.sum()), rel=1e-5)
    for part in (np.s_[:10], np.s_[-10:], np.s_[..., -1]):
        assert result[part].mean() == pytest.approx(truth[part].mean(), abs=0.02)


@pytest.mark.parametrize("slab_voxels", [1, 10**7], ids=["in slabs", "whole"])
def test_the_zeros_of_masks_are_told_from_those_of_noise(monkeypatch, slab_voxels):
    monkeypatch.setattr(zeros, "_SLAB_VOXELS", slab_voxels)
    rng, mask = np.random.default_rng(0), noise(1, 2) > 0
    np.testing.assert_array_equal(measured(batch((1 + 0.2 * noise(2)) * mask))[0, 0], mask)
    for counts in (0.05, 0.5, 3):
        assert measured(batch(rng.poisson(counts, SHAPE))).all()
    inside = ball(SHAPE, (24, 24, 24), 18) > 0.5
    known = measured(batch(np.maximum(1 + 0.5 * noise(3), 0) * inside))[0, 0].numpy()
    assert not known[~inside].any()
    assert known[ndimage.binary_erosion(inside, iterations=7)].all()


def test_slabs_find_the_same_zeros(monkeypatch):
    image = batch(np.maximum(1 + 0.7 * noise(3), 0) * (noise(4, 4) > -0.5))
    whole = measured(image)
    monkeypatch.setattr(zeros, "_SLAB_VOXELS", 1)
    assert (image != 0).sum() < whole.sum() < whole.numel()
    assert torch.equal(measured(image), whole)


@pytest.mark.parametrize("order", [0, 1, 3])
def test_only_the_axes_that_were_made_finer_are_coarsened(order):
    native = (1 + 0.2 * noise(0, 0.7))[:24, :24, :24]
    assert noise_grid.on_noise_grid(batch(native)).shape[2:] == native.shape
    x, y, z = noise_grid.on_noise_grid(batch(ndimage.zoom(native, (4, 1, 4), order=order))).shape[
        2:
    ]
    assert y == 24
    assert 20 <= x <= 52
    assert 20 <= z <= 52


def test_a_scan_that_was_only_filtered_stays_on_its_grid():
    assert noise_grid.on_noise_grid(batch(1 + 0.05 * noise(0, 1.5))).shape[2:] == SHAPE


def test_scattered_counts_are_binned_and_noise_that_goes_negative_is_not():
    counts = batch(np.random.default_rng(0).poisson(0.3, SHAPE) / 0.3)
    assert noise_grid.on_noise_grid(counts).shape[2:] == (24, 24, 24)
    assert noise_grid.on_noise_grid(batch(1 + 2 * noise(0))).shape[2:] == SHAPE


def test_detail_that_the_coarse_grid_lacks_is_kept_if_no_noise_was_removed():
    sharp = batch(1 + ball(SHAPE, (24, 24, 24), 9, blur=0))
    coarse = resampled(sharp, [16, 16, 16])
    torch.testing.assert_close(noise_grid.refined(coarse, coarse, sharp), sharp, atol=1e-4, rtol=0)
