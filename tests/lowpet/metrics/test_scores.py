import itertools
import math

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from skimage import measure, metrics

from lowpet.metrics import nrmse, score
from lowpet.metrics.ssim import mean_ssim
from lowpet_data.body import body_mask
from lowpet_data.errors import InputError

shapes = st.tuples(*[st.integers(7, 16)] * 3)


def noisy_pair(shape, seed=0):
    rng = np.random.default_rng(seed)
    reference = rng.gamma(3, size=shape).astype(np.float32)
    return (reference + rng.normal(0, 1, shape)).astype(np.float32), reference


@given(shapes, st.integers(0, 99), st.sampled_from("CF"), st.integers(0, 5))
def test_scores_agree_with_scikit_image(shape, seed, order, inset):
    image, reference = (np.asarray(array, order=order) for array in noisy_pair(shape, seed))
    mask = np.random.default_rng(seed).random(shape) < 0.7
    mask[:inset] = mask[:, :, : inset // 2] = False
    values, truth = np.float64(image[mask]), np.float64(reference[mask])
    _, ssim = metrics.structural_similarity(
        np.float64(reference), np.float64(image), data_range=truth.max(), full=True
    )
    expected = {
        "nrmse": metrics.normalized_root_mse(truth, values),
        "psnr": metrics.peak_signal_noise_ratio(truth, values, data_range=truth.max()),
        "ssim": ssim[mask].mean(),
        "ncc": measure.pearson_corr_coeff(values, truth)[0],
    }
    assert score(image, reference, mask) == pytest.approx(expected, rel=1e-6)
    assert nrmse(image, reference, mask) == pytest.approx(expected["nrmse"])


@given(st.sampled_from([1e-20, 1e-3, 1e7, 1e20]), st.permutations([0, 1, 2]))
def test_scores_depend_on_neither_unit_nor_axis_order(scale, axes):
    image, reference = noisy_pair((5, 9, 2))
    mask = reference > 1
    changed = (array.transpose(axes) for array in (image * scale, reference * scale, mask))
    assert score(*changed) == pytest.approx(score(image, reference, mask), rel=1e-5)


@pytest.mark.parametrize("shape", [(20, 14, 9), (1, 9, 12)])
def test_ssim_does_not_depend_on_how_either_image_lies_in_memory(shape):
    def layouts(array):
        return array, np.asfortranarray(array), np.asfortranarray(array[::-1])[::-1]

    image, reference = noisy_pair(shape)
    mask, peak = np.ones(shape, bool), float(reference.max())
    expected = pytest.approx(score(image, reference, mask)["ssim"], rel=1e-6)
    for pair in itertools.product(layouts(image), layouts(reference)):
        assert score(*pair, mask)["ssim"] == expected
        assert mean_ssim(*pair, mask, peak) == expected


def test_the_default_mask_is_the_references_body():
    image, reference = noisy_pair((20, 20, 8))
    reference[:8] = 0
    assert score(image, reference) == score(image, reference, body_mask(reference))
    assert nrmse(image, reference) < nrmse(image, reference, np.ones(image.shape))


def test_identical_and_constant_images():
    _, reference = noisy_pair((8, 8, 8))
    perfect = {"nrmse": 0, "psnr": math.inf, "ssim": 1, "ncc": 1}
    assert score(reference, reference) == pytest.approx(perfect)
    assert math.isnan(score(np.ones_like(reference), reference)["ncc"])


@pytest.mark.parametrize(
    ("reference", "mask", "cause"),
    [
        (np.ones((4, 4, 5)), None, "one shape"),
        (np.zeros((4, 4, 4)), None, "empty"),
        (np.zeros((4, 4, 4)), np.ones((4, 4, 4)), "no activity"),
    ],
)
def test_what_cannot_be_scored_is_refused(reference, mask, cause):
    with pytest.raises(InputError, match=cause):
        score(np.ones((4, 4, 4)), reference, mask)
