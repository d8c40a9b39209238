import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import ndimage
from skimage.filters import threshold_otsu

from lowpet_data.cohort import Scan
from lowpet_data.formats import write_volume
from lowpet_data.noise_levels import (
    BIN_NAMES,
    NoiseBins,
    PatchIndex,
    counts_per_unit,
    measure_patches,
    noise_level,
    patch_corners,
)
from lowpet_data.volume import Volume
from support.cohorts import blobs

ORIGIN = np.zeros((1, 3), int)


def scanned(counts, seed=0, shape=(48, 44, 40)):
    rng = np.random.default_rng(seed)
    return (rng.poisson(counts * blobs(rng, shape)[0]) / counts).astype(np.float32)


@given(st.integers(0, 1000), st.tuples(*[st.integers(2, 20)] * 3))
def test_the_level_is_one_over_the_root_of_the_density_above_scikit_image_s_otsu(seed, shape):
    patch = np.random.default_rng(seed).lognormal(size=shape).astype(np.float32)
    density = 30 * patch[patch > threshold_otsu(patch.ravel().astype(float))].mean()
    assert noise_level(patch, 30) == pytest.approx(density**-0.5, rel=1e-5)


@pytest.mark.parametrize("counts", [10, 100])
def test_poisson_counts_are_estimated_from_the_image_alone(counts):
    assert counts_per_unit(scanned(counts)) == pytest.approx(counts, rel=0.15)


def test_a_very_hot_bladder_does_not_pass_for_noise():
    rng = np.random.default_rng(0)
    bladder = np.zeros((48, 44, 40))
    bladder[22:26, 20:24, 10:14] = 3000
    activity = blobs(rng, bladder.shape)[0] + ndimage.gaussian_filter(bladder, 1)
    assert counts_per_unit(rng.poisson(20 * activity) / 20) == pytest.approx(20, rel=0.2)


@pytest.mark.parametrize("counts", [None, 1e6])
@pytest.mark.parametrize("unit", [1e-8, 1e7])
def test_the_level_does_not_depend_on_the_unit(counts, unit):
    first, second = (
        noise_level(image[8:40, 8:40, 4:36], counts_per_unit(image, counts))
        for image in (scanned(20), scanned(20) * unit)
    )
    assert first == pytest.approx(second, rel=1e-3)


def test_a_quarter_of_the_counts_doubles_the_level():
    image = scanned(50)
    full, quarter = (noise_level(image, counts_per_unit(image, n)) for n in (4e6, 1e6))
    assert quarter == pytest.approx(2 * full)


@pytest.mark.parametrize("value", [0, -3, 5])
@pytest.mark.parametrize("shape", [(1, 1, 1), (9, 9, 1), (40, 3, 5)])
def test_flat_images_of_any_shape_give_finite_figures(value, shape):
    image = np.full(shape, value, np.float32)
    patches = measure_patches(image, counts_per_unit(image), patch_corners(np.ones(shape, bool)))
    assert np.isfinite([patches.noise_level, patches.lumpiness]).all()


def test_the_four_kinds_of_patch_fall_into_the_paper_s_four_bins():
    rng = np.random.default_rng(0)
    lumps = np.exp(8 * ndimage.gaussian_filter(rng.normal(size=(32, 32, 32)), 3))
    measured = []
    for background in (np.ones_like(lumps), lumps):
        background[10:18, 10:18, 10:18] = 12
        measured += [measure_patches(rng.poisson(k * background) / k, k, ORIGIN) for k in (8, 200)]
    bins = NoiseBins.fit(measured)
    assert [BIN_NAMES[bins.assign(patches)[0]] for patches in measured] == [
        "high noise, clean",
        "low noise, clean",
        "high noise, lumpy",
        "low noise, lumpy",
    ]


def test_air_beside_the_body_is_not_lumpiness():
    image = np.ones((32, 32, 32))
    image[4:10, 4:10, 4:10], image[16:] = 12, 0
    assert measure_patches(image, 10, ORIGIN).lumpiness[0] < 0.5


@given(st.tuples(*[st.integers(1, 70)] * 3))
def test_patches_cover_the_whole_mask_and_stay_inside_the_image(shape):
    covered = np.zeros(shape, bool)
    for x, y, z in patch_corners(~covered):
        assert covered[x : x + 32, y : y + 32, z : z + 32].shape == tuple(np.minimum(shape, 32))
        covered[x : x + 32, y : y + 32, z : z + 32] = True
    assert covered.all()


def test_a_scan_without_counts_is_put_on_the_scale_of_those_with_them(tmp_path):
    image = scanned(20)
    path = write_volume(Volume(image, np.eye(4)), tmp_path / "low.nii")
    unknown, known = Scan("a", 0.2, path), Scan("b", 0.2, path, counts=7 * 20 * float(image.sum()))
    index = PatchIndex.build([unknown, known])
    assert index.estimate_factor == pytest.approx(7, rel=0.15)
    np.testing.assert_allclose(*(index.patches[scan].noise_level for scan in (unknown, known)))
