from functools import cache

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import ndimage

from lowpet_data.errors import InputError
from lowpet_data.formats import write_volume
from lowpet_data.phantoms import ORGAN_NAMES, PHANTOMS, design_from_image
from lowpet_data.phantoms.canvas import Canvas
from lowpet_data.phantoms.fields import random_turn, smooth_field
from lowpet_data.phantoms.solids import ellipsoid, tube
from lowpet_data.phantoms.tissues import draw_tissues
from lowpet_data.projection import Grid
from lowpet_data.volume import BQ_PER_ML, Volume

LIVING = {"mouse": 0.8, "rat": 1.8, "torso": 7.0, "brain": 2.5, "shapes": 1.2, "large_shapes": 7.0}


@cache
def built(name, voxel_mm, seed=0, tracer="fdg"):
    design = PHANTOMS[name]
    shape = tuple(int(min(side, 1000) / voxel_mm) for side in design.size_mm)
    return design.build(Grid(shape, (voxel_mm,) * 3), np.random.default_rng(seed), tracer)


def organ(phantom, name):
    return phantom.organs == ORGAN_NAMES.index(name)


def centre_mm(phantom, where):
    return (phantom.grid.affine @ [*ndimage.center_of_mass(where), 1])[:3]


def millilitres(phantom, where):
    return where.sum() * np.prod(phantom.grid.voxel_mm) / 1000


def blank_canvas(rng):
    return Canvas(Grid((40, 44, 36), (1, 0.9, 1.1)), draw_tissues("fdg", rng, rodent=False), rng)


@given(st.integers(0, 10**6))
def test_a_turned_ellipsoid_has_its_volume_and_centre(seed):
    rng = np.random.default_rng(seed)
    canvas, radii, centre = blank_canvas(rng), rng.uniform(4, 12, 3), rng.uniform(-5, 5, 3)
    canvas.add("water", ellipsoid(centre, radii, random_turn(rng)))
    assert canvas.activity.sum() * 0.99 == pytest.approx(4 / 3 * np.pi * radii.prod(), rel=0.03)
    assert centre_mm(canvas, canvas.activity) == pytest.approx(centre, abs=0.05)


def test_a_capsule_has_its_volume():
    canvas = blank_canvas(np.random.default_rng(0))
    canvas.add("water", *tube([(-6, -8, 0), (0, 0, 0), (6, 8, 0)], 5))
    assert canvas.activity.sum() * 0.99 == pytest.approx(np.pi * 25 * (20 + 20 / 3), rel=0.02)


def test_a_smooth_field_has_a_gaussians_autocorrelation():
    field = smooth_field(Grid((90, 90, 90), (1, 1, 1)), 2, np.random.default_rng(0))
    assert field.std() == pytest.approx(1, abs=0.05)
    assert np.mean(field[3:] * field[:-3]) == pytest.approx(np.exp(-9 / 16), abs=0.05)


@pytest.mark.parametrize(("name", "voxel_mm"), LIVING.items())
def test_subjects_are_sound_and_repeatable_and_differ(name, voxel_mm):
    phantom, other = built(name, voxel_mm), built(name, voxel_mm, 1, "any")
    for each in (phantom, other):
        assert np.isfinite(each.activity).all()
        assert each.activity.min() >= 0
        assert np.median(each.mu_per_mm[each.body]) == pytest.approx(0.0096, rel=0.1)
        assert len(np.unique(each.lesions)) > 4
        assert each.body[each.lesions > 0].all()
    assert (phantom.organs != other.organs)[phantom.body].mean() > 0.3
    again = PHANTOMS[name].build(phantom.grid, np.random.default_rng(0))
    np.testing.assert_array_equal(again.activity, phantom.activity)


def test_lesions_are_hotter_than_their_surroundings_down_to_the_resolution_limit():
    phantom = built("mouse", 0.5)
    contrasts, diameters_mm = [], []
    for label in np.unique(phantom.lesions)[1:]:
        inside = phantom.lesions == label
        rim = ndimage.binary_dilation(inside, iterations=2) & ~inside & phantom.body
        contrasts.append(phantom.activity[inside].max() / np.median(phantom.activity[rim]))
        diameters_mm.append(np.cbrt(6000 / np.pi * millilitres(phantom, inside)))
    assert min(contrasts) > 1
    assert min(diameters_mm) < 2.5 < 4 < max(diameters_mm)


def test_a_mouse_weighs_what_a_mouse_does_and_its_trunk_has_no_bladder_or_brain():
    mouse = built("mouse", LIVING["mouse"])
    assert 18 < millilitres(mouse, mouse.body) < 45
    assert mouse.trunk[organ(mouse, "myocardium") | organ(mouse, "kidney")].all()
    assert not mouse.trunk[organ(mouse, "bladder") | organ(mouse, "grey")].any()


def test_a_human_is_not_mirrored():
    human = built("torso", LIVING["torso"])
    liver, spleen, heart = (
        centre_mm(human, organ(human, n)) for n in ("liver", "spleen", "myocardium")
    )
    assert liver[0] > heart[0] > spleen[0]
    assert heart[1] > spleen[1]
    assert heart[2] > liver[2]
    assert 900 < millilitres(human, organ(human, "liver")) < 2400


def test_the_cortex_is_folded():
    brain = built("brain", 1.5)
    grey_ml = millilitres(brain, organ(brain, "grey"))
    whole_ml = grey_ml + millilitres(brain, organ(brain, "white"))
    smooth_shell_ml = 0.3 * (36 * np.pi * whole_ml**2) ** (1 / 3)
    assert 800 < whole_ml < 1500
    assert grey_ml > 2 * smooth_shell_ml


@pytest.mark.parametrize(
    ("tracer", "hot", "cold"),
    [
        ("bone", "marrow", "liver"),
        ("renal", "kidney", "myocardium"),
        ("blood_pool", "blood", "muscle"),
        ("receptor", "spleen", "muscle"),
    ],
)
def test_each_tracer_has_its_pattern(tracer, hot, cold):
    mouse = built("mouse", 1.0, 0, tracer)
    hot_suv, cold_suv = (mouse.activity[organ(mouse, name)].mean() for name in (hot, cold))
    assert hot_suv > 3 * cold_suv


def test_the_nema_phantoms_have_the_standards_sizes():
    nu2, nu4 = built("nu2", 2.0), built("nu4", 0.4)
    spheres_mm = [np.cbrt(6000 / np.pi * millilitres(nu2, nu2.lesions == n)) for n in range(1, 7)]
    assert spheres_mm == pytest.approx([10, 13, 17, 22, 28, 37], rel=0.05)
    assert nu2.activity.max() == pytest.approx(4)
    rods_mm = [np.sqrt(200 / np.pi * millilitres(nu4, nu4.lesions == n)) for n in range(1, 6)]
    assert rods_mm == pytest.approx([1, 2, 3, 4, 5], abs=0.15)
    volume_mm3 = np.pi / 4 * (30**2 * 30 + 55 * 20 - 2 * 10**2 * 15)
    assert nu4.activity.sum() * 0.4**3 == pytest.approx(volume_mm3, rel=0.01)


def test_a_users_image_keeps_its_activity_and_its_sides(tmp_path):
    data = np.zeros((30, 24, 20), np.float32)
    data[5:25, 4:20, 3:17] = 1000
    data[6:10, 10:14, 8:12] = 5000
    affine = np.diag([-1.0, 1, 2, 1])
    affine[:3, 3] = 300
    design = design_from_image(write_volume(Volume(data, affine, BQ_PER_ML), tmp_path / "a.nii"))
    phantom = design.build(Grid((50, 50, 60), (0.7,) * 3), np.random.default_rng(0))
    assert phantom.activity.sum() * 0.7**3 == pytest.approx(2 * data.sum(), rel=0.01)
    assert centre_mm(phantom, phantom.activity > 4000) == pytest.approx([7, 0, 0], abs=0.5)


@pytest.mark.parametrize(
    ("data", "cause"), [(np.zeros((8, 8, 8)), "no activity"), (np.ones((8, 8, 8, 2)), "2 frames")]
)
def test_an_image_that_cannot_be_scanned_is_refused(tmp_path, data, cause):
    with pytest.raises(InputError, match=cause):
        design_from_image(write_volume(Volume(data, np.eye(4)), tmp_path / "a.nii"))
