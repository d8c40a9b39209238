from itertools import product

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from monai.data import MetaTensor
from monai.transforms import Compose, EnsureChannelFirstd
from scipy import ndimage

from lowpet import filters
from lowpet.filters.guide import guide_image, poisson_scale
from lowpet.filters.median import median_3x3x3
from lowpet_data.body import tissue_level
from lowpet_data.errors import InputError
from lowpet_data.noise_levels import counts_per_unit

NAMES = ["GaussianFilter", "NonlocalMeans", "AnisotropicDiffusion"]
shapes = st.tuples(*[st.integers(1, 18)] * 3)
every_filter = pytest.mark.parametrize("name", NAMES)


def step_edge(shape, seed=0):
    clean = np.ones(shape, np.float32)
    clean[: shape[0] // 2] = 4
    noise = np.random.default_rng(seed).normal(0, 0.15, shape)
    return clean, (clean + np.sqrt(clean) * noise).astype(np.float32)


def median_and_noise(image, poisson):
    median, scale = ndimage.median_filter(image, 3).astype(float), counts_per_unit(image)
    if poisson:
        return np.sqrt(median), 0.5 / np.sqrt(scale)
    return median, np.sqrt(tissue_level(image) / scale)


def test_gaussian_follows_its_formula():
    _, image = step_edge((5, 6, 7))
    padded = np.pad(image, 2, mode="symmetric")
    weights = np.exp(-np.square(np.mgrid[-2:3, -2:3, -2:3]).sum(0) / (2 * 0.6**2))
    expected = np.empty(image.shape)
    for x, y, z in np.ndindex(image.shape):
        expected[x, y, z] = np.average(padded[x : x + 5, y : y + 5, z : z + 5], weights=weights)
    np.testing.assert_allclose(filters.GaussianFilter(0.6)(image[None])[0], expected, rtol=1e-5)


@pytest.mark.parametrize("poisson", [False, True])
def test_nonlocal_means_follows_its_formula(poisson):
    _, image = step_edge((13, 12, 14))
    median, noise = median_and_noise(image, poisson)
    patches = np.lib.stride_tricks.sliding_window_view(np.pad(median, 3, "symmetric"), (3, 3, 3))
    padded = np.pad(image, 2, "symmetric")
    expected = np.empty(image.shape)
    for x, y, z in np.ndindex(image.shape):
        search = np.s_[x : x + 5, y : y + 5, z : z + 5]
        distances = np.square(patches[search] - patches[x + 2, y + 2, z + 2]).mean((3, 4, 5))
        weights = np.exp(-distances / (0.8 * noise) ** 2)
        expected[x, y, z] = np.average(padded[search], weights=weights)
    result = filters.NonlocalMeans(0.8, poisson)(image[None])[0]
    np.testing.assert_allclose(result, expected, rtol=1e-5)


@pytest.mark.parametrize("poisson", [False, True])
def test_diffusion_follows_its_formula(poisson):
    _, image = step_edge((6, 5, 7))
    median, noise = median_and_noise(image, poisson)
    expected = image.astype(float)
    for _ in range(2):
        before = expected.copy()
        for here, there in product(np.ndindex(image.shape), repeat=2):
            steps = [abs(a - b) for a, b in zip(here, there, strict=True)]
            if max(steps) == 1:
                gradient = (median[there] - median[here]) / sum(steps) ** 0.5
                conductance = np.exp(-((gradient / (1.2 * noise)) ** 2))
                expected[here] += 0.05 * conductance * (before[there] - before[here]) / sum(steps)
    result = filters.AnisotropicDiffusion(1.2, 2, 0.05, poisson)(image[None])[0]
    np.testing.assert_allclose(result, expected, rtol=1e-5)


@given(shapes)
def test_median_equals_scipys(shape):
    image = np.random.default_rng(0).normal(size=shape).round(1).astype(np.float32)
    np.testing.assert_array_equal(median_3x3x3(image), ndimage.median_filter(image, 3))


@pytest.mark.parametrize("correlation_voxels", [0, 0.6])
@pytest.mark.parametrize("margin", [0, 30])
def test_noise_is_found_despite_correlation_edges_and_empty_margins(correlation_voxels, margin):
    clean, _ = step_edge((40, 40, 40))
    noise = np.random.default_rng(0).normal(size=clean.shape)
    noise = ndimage.gaussian_filter(noise, correlation_voxels, mode="wrap")
    image = np.float32(clean + 0.1 * np.sqrt(clean) * noise / noise.std())
    guide = guide_image(np.pad(image, margin), 1, poisson=True)
    # The roots 1 and 2 have an SD of 0.05, so the edge is 20 SDs high.
    hot, cold = guide[margin + np.array([10, 30]), margin + 20, margin : margin + 40].mean(1)
    assert hot - cold == pytest.approx(20, rel=0.25)


@pytest.mark.parametrize("filter_voxels", [0, 1, 1.4])
def test_noise_is_still_found_after_a_post_filter(filter_voxels):
    clean, _ = step_edge((48, 48, 48))
    noise = np.random.default_rng(0).normal(size=clean.shape)
    noise = ndimage.gaussian_filter(noise, filter_voxels, mode="wrap")
    image = np.float32(clean + 0.1 * np.sqrt(clean) * noise / noise.std())
    # The roots have an SD of 0.05. Voxels 2 apart show a quarter of it after the widest filter.
    assert 0.65 < 0.5 / np.sqrt(poisson_scale(image)) / 0.05 < 1.1
    assert poisson_scale(image[::-1, :, ::-1]) == pytest.approx(poisson_scale(image), rel=1e-4)


@every_filter
@given(shape=shapes, exponent=st.integers(-12, 12))
def test_scaling_and_flipping_commute_with_filtering(name, shape, exponent):
    transform, scale = getattr(filters, name)(), 10.0**exponent
    image = step_edge(shape)[1][None]
    flipped = transform(image[:, ::-1, :, ::-1] * scale)[:, ::-1, :, ::-1]
    np.testing.assert_allclose(flipped / scale, transform(image), rtol=2e-4)


@every_filter
@pytest.mark.parametrize("value", [0, 7.5, -1])
def test_a_constant_image_is_unchanged(name, value):
    image = np.full((1, 9, 8, 7), value, np.float32)
    np.testing.assert_allclose(getattr(filters, name)()(image), image, rtol=1e-6)


@pytest.mark.parametrize("name", NAMES[1:])
def test_noise_goes_and_an_edge_stays(name):
    clean, image = step_edge((24, 24, 24))
    result = getattr(filters, name)()(image[None])[0]
    assert (result - clean).std() < 0.6 * (image - clean).std()
    assert result[11].mean() - result[12].mean() > 2.8
    assert result.sum() == pytest.approx(image.sum(), rel=1e-3)


@every_filter
def test_dictionary_form_works_in_a_compose_and_keeps_the_geometry(name):
    image = step_edge((9, 8, 7))[1]
    affine = torch.diag(torch.tensor([2.0, 3, 4, 1], dtype=torch.float64))
    steps = [
        EnsureChannelFirstd("pet", channel_dim="no_channel"),
        getattr(filters, f"{name}d")("pet"),
    ]
    result = Compose(steps)({"pet": MetaTensor(image.copy(), affine=affine), "other": 1})
    assert torch.equal(result["pet"].affine, affine)
    assert result["other"] == 1
    np.testing.assert_array_equal(result["pet"].numpy(), getattr(filters, name)()(image[None]))


@every_filter
def test_channels_are_independent_and_integers_are_not_rounded(name):
    counts = np.random.default_rng(0).poisson([[[[5]]], [[[500]]]], (2, 9, 8, 7)).astype(np.int16)
    transform = getattr(filters, name)()
    np.testing.assert_array_equal(transform(counts)[1:], transform(counts[1:].astype(float)))


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: filters.NonlocalMeans()(np.ones((4, 4, 4))), "channel, x, y, z"),
        (lambda: filters.NonlocalMeans()(np.full((1, 4, 4, 4), np.nan)), "NaN"),
        (lambda: filters.GaussianFilter(-1), "sigma_voxels"),
        (lambda: filters.AnisotropicDiffusion(rate=0.1), "3/44"),
    ],
)
def test_bad_input_is_refused(call, message):
    with pytest.raises(InputError, match=message):
        call()
