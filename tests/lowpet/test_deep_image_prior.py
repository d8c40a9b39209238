import numpy as np
import pytest
import torch

from lowpet.bundles import open_bundle
from lowpet_data.errors import InputError
from support.cohorts import noisy_blobs

BUNDLE = open_bundle("deep_image_prior")


def test_the_fit_improves_on_its_start_and_anatomy_improves_it_further():
    scan, truth = noisy_blobs(shape=(16, 16, 16), counts=40)
    anatomy = scan.derived(300 - 100 * truth, "a perfect MR")

    def error(steps, anatomy):
        denoise = BUNDLE.denoiser({"inferer#steps": steps})
        return np.linalg.norm(denoise(scan, anatomy).data - truth)

    assert (
        error(120, anatomy) < error(120, None) < error(0, None) < np.linalg.norm(scan.data - truth)
    )


def test_each_scan_gets_a_fresh_fit_whatever_came_before():
    (first, _), (second, _) = (noisy_blobs(seed, shape=(12, 12, 12)) for seed in (0, 1))
    denoise = BUNDLE.denoiser({"inferer#steps": 3})
    alone = denoise(second).data
    torch.manual_seed(5)
    again = BUNDLE.denoiser({"inferer#steps": 3})
    again(first)
    np.testing.assert_array_equal(again(second).data, alone)


def test_a_blank_anatomy_is_the_same_as_none():
    scan, truth = noisy_blobs(shape=(12, 12, 12))
    denoise = BUNDLE.denoiser({"inferer#steps": 3})
    blank = scan.derived(np.zeros_like(truth), "blank")
    np.testing.assert_array_equal(denoise(scan, blank).data, denoise(scan).data)


def test_the_published_form_asks_for_anatomy():
    with pytest.raises(InputError, match="--anatomy"):
        BUNDLE.denoiser({"start": None})(noisy_blobs()[0])


def test_even_a_wild_fit_makes_no_voxel_hotter_than_the_scan():
    scan, _ = noisy_blobs(shape=(12, 12, 12))
    result = BUNDLE.denoiser(
        {"inferer#steps": 3, "inferer#learning_rate": 3.0, "check_removed": False}
    )(scan).data
    assert 0 <= result.min() < result.max() <= scan.data.max() * (1 + 1e-6)
