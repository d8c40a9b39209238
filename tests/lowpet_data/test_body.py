import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import ndimage

from lowpet_data.body import body_mask, tissue_level
from support.bodies import animal, ball


@settings(max_examples=12)
@given(st.sampled_from([0.5, 0.9, 0.98]), st.sampled_from(["bladder", "vial"]), st.integers(0, 99))
def test_a_spot_with_most_of_the_activity_hides_no_body(share, kind, seed):
    image, body = animal(np.random.default_rng(seed))
    spot = ball(image.shape, (24, 24, 14) if kind == "bladder" else (6, 24, 30), 3)
    hot = image + spot * (image.sum() / spot.sum() * share / (1 - share))
    assert tissue_level(hot) == pytest.approx(tissue_level(image), rel=0.4)
    assert body_mask(hot)[body].mean() > 0.97
    assert body_mask(hot).sum() < 1.25 * body_mask(image).sum()


def test_an_image_cut_out_of_a_body_has_the_level_of_its_tissue():
    image = np.random.default_rng(0).poisson(10, (40, 40, 40)) / 10
    hot = image + 2000 * ball(image.shape, (20, 20, 20), 3)
    assert tissue_level(hot) == pytest.approx(1, rel=0.1)


@pytest.mark.parametrize("halo_voxels", [10, 1000])
def test_scatter_that_fills_the_field_of_view_is_not_taken_for_a_body(halo_voxels):
    shape = (80, 80, 60)
    x, y, z = np.ogrid[-39.5:40, -39.5:40, -29.5:30]
    body = ball(shape, (40, 40, 30), 12)
    air = 0.002 * np.exp(-np.sqrt(x**2 + y**2 + z**2) / halo_voxels) * (np.hypot(x, y) < 40)
    mask = body_mask(body + air)
    assert mask[body > 0.5].all()
    assert not mask[~ndimage.binary_dilation(body > 0.5, iterations=4)].any()


def test_few_counts_hardly_change_the_level():
    rng = np.random.default_rng(0)
    truth = ball((100, 100, 100), (50, 50, 50), 40)
    assert tissue_level(rng.poisson(truth)) == pytest.approx(tissue_level(truth), rel=0.1)
    assert tissue_level(0 * truth) == tissue_level(-truth) == 0
