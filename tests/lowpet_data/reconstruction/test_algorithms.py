import itertools
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import ndimage, optimize

from lowpet_data.projection import Grid, Projector
from lowpet_data.reconstruction import Acquisition, Bed, Corrections, Settings, reconstruct_scans
from lowpet_data.reconstruction.blur import blurred
from lowpet_data.reconstruction.bsrem import bsrem, prior_weight
from lowpet_data.reconstruction.counts import Counts
from lowpet_data.reconstruction.model import SystemModel, balanced_subsets
from lowpet_data.reconstruction.osem import osem
from lowpet_data.scanners import Description
from support.scanners import TINY, blob, cylinder, peak_mm, world_mm

IN_AIR = Corrections(attenuation=False, scatter=False)
FINE = Grid((100, 100, 70), (0.7, 0.7, 1.0))


def noise_free(image, *, positions_mm=(0.0,), scanner=TINY, **settings):
    pairs = scanner.efficiency_sinogram()
    beds = tuple(
        Bed([Projector(scanner, FINE, z).forward(image) * pairs], None, 1.0, position_mm=z)
        for z in positions_mm
    )
    return reconstruct_scans(Acquisition(scanner, beds), Settings(**settings), IN_AIR)[0]


def test_an_asymmetric_phantom_comes_back_unflipped():
    volume = noise_free(blob(FINE, (12, -5, 17), 3), positions_mm=(9.3,))
    assert peak_mm(volume) == pytest.approx([12, -5, 17], abs=0.3)


@pytest.mark.parametrize(
    ("voxel_mm", "span", "subsets"),
    [((0.5, 0.5, 2), 1, 8), ((1.3, 0.9, 0.8), 1, 7), ((2, 2, 2), 3, 5), ((3.3, 3.3, 3.1), 5, 8)],
)
def test_a_uniform_cylinder_is_flat_across_beds_at_any_voxel_size(voxel_mm, span, subsets):
    volume = noise_free(
        ndimage.gaussian_filter(cylinder(FINE, 25), (2, 2, 0)),
        positions_mm=(-11.0, 11.7),
        scanner=replace(TINY, span=span),
        voxel_mm=voxel_mm,
        subsets=subsets,
    )
    x, y, z = world_mm(volume)
    assert volume.data[(np.hypot(x, y) < 16) & (abs(z) < 19)] == pytest.approx(1, abs=0.02)


def test_the_resolution_model_sharpens_and_the_filter_smooths_without_losing_activity():
    image = blob(FINE, (5, 0, 0), 2.5)
    sharp, plain, smooth = (
        noise_free(image, **option).data
        for option in ({"psf_fwhm_mm": 4}, {}, {"filter_fwhm_mm": 4})
    )
    assert sharp.max() > 1.3 * plain.max() > 1.3**2 * smooth.max()
    assert [sharp.sum(), smooth.sum()] == pytest.approx([plain.sum()] * 2, rel=0.01)


@given(st.integers(1, 300), st.integers(1, 300))
def test_subsets_are_balanced_and_hold_each_view_once(count, extra):
    subsets = balanced_subsets(count + extra, count)
    assert sorted(np.concatenate(subsets)) == list(range(count + extra))
    assert np.ptp([len(views) for views in subsets]) <= 1


@pytest.mark.parametrize(("edge", "mode"), [("constant", "constant"), ("symmetric", "reflect")])
def test_blur_equals_scipys(edge, mode):
    grid = Grid((21, 14, 30), (1.0, 2.0, 0.7))
    image = np.random.default_rng(0).random(grid.shape)
    sigmas = 4 / 2.3548 / np.array(grid.voxel_mm)
    expected = ndimage.gaussian_filter(image, sigmas, mode=mode, truncate=3)
    np.testing.assert_allclose(blurred(image, 4, grid, edge), expected, rtol=1e-5)


@pytest.fixture(scope="module")
def small_problem():
    """75 voxels, with the system matrix written out."""
    scanner = Description(rings=2, ring_pitch_mm=8, crystals_per_ring=32, diameter_mm=60).scanner(
        ""
    )
    grid = Grid((5, 5, 3), (5.0, 5.0, 4.0))
    projector, rng = Projector(scanner, grid), np.random.default_rng(1)
    factors = rng.uniform(0.5, 1, scanner.sinogram_shape).astype(np.float32)
    units = np.eye(75).reshape(75, *grid.shape)
    matrix = np.stack(
        [(factors * projector.forward(unit)).ravel() for unit in units], 1, dtype=float
    )
    mean = matrix @ (0.3 + 3 * blob(grid, (4, -3, 1), 4)).ravel() + 2
    prompts = rng.poisson(mean).astype(np.float32).reshape(factors.shape)
    counts = Counts.without_background(scanner, prompts)
    counts.by_line[:], counts.by_plane[:], counts.scatter[:] = 3, 0.5, 0.5
    return SystemModel([projector], None, [factors], 4), counts, matrix


def test_mlem_is_the_textbook_update(small_problem):
    model, counts, matrix = small_problem
    prompts = counts.prompts.ravel()
    image = np.full(75, prompts.sum() / matrix.sum())
    for _ in range(4):
        image *= matrix.T @ (prompts / (matrix @ image + 2)) / matrix.sum(axis=0)
    found = osem(replace(model, subset_count=1), [counts], iterations=4)
    np.testing.assert_allclose(found.ravel(), image, rtol=1e-4)


@pytest.mark.parametrize("kind", [np.uint16, ">i2"])
def test_mlem_with_uneven_crystals_and_background_ignores_a_dead_crystal(small_problem, kind):
    model, counts, matrix = small_problem
    scanner, rng = model.projectors[0].scanner, np.random.default_rng(2)
    crystals = rng.uniform(0.5, 1.5, scanner.live.shape)
    crystals[1, 7] = 0
    counts = Counts.without_background(scanner, counts.prompts.astype(kind))
    for part in (counts.by_line, counts.by_plane, counts.scatter):
        part[:] = rng.uniform(0.5, 2, part.shape)
    rings = np.array([[0, 1, 1, 0], [0, 1, 0, 1]])  # of the four planes
    pairs = crystals[rings[:, None, :, None], scanner.line_crystals[:, :, None]].prod(axis=0)
    randoms = counts.by_line[:, None] * counts.by_plane[:, None]
    background = (pairs * (randoms + counts.scatter[:, 2 - rings.sum(axis=0)])).ravel()
    matrix, prompts, working = matrix * pairs.reshape(-1, 1), counts.prompts.ravel(), background > 0
    image = np.full(75, prompts.sum() / matrix.sum())
    for _ in range(4):
        ratio = prompts[working] / (matrix @ image + background)[working]
        image *= matrix[working].T @ ratio / matrix.sum(axis=0)
    found = osem(replace(model, efficiencies=crystals, subset_count=1), [counts], iterations=4)
    np.testing.assert_allclose(found.ravel(), image, rtol=1e-4)


def test_bsrem_reaches_the_optimum_that_lbfgs_finds(small_problem):
    model, counts, matrix = small_problem
    beta, gamma, voxel_mm = 0.1, 2.0, np.array(model.grid.voxel_mm)
    weight = prior_weight(model, osem(model, [counts], iterations=1), beta)
    voxels = np.array(list(np.ndindex(*model.grid.shape)))
    steps = voxels[:, None] - voxels
    one, other = np.nonzero(np.abs(steps).max(axis=-1) == 1)
    around = [step for step in itertools.product((-1, 0, 1), repeat=3) if any(step)]
    closeness = 1 / np.linalg.norm(steps[one, other] * voxel_mm, axis=1)
    closeness /= np.sum(1 / np.linalg.norm(around * voxel_mm, axis=1))

    def cost(image):
        expected, difference = matrix @ image + 2, image[one] - image[other]
        penalty = difference**2 / (image[one] + image[other] + gamma * np.abs(difference))
        return (
            expected.sum()
            - counts.prompts.ravel() @ np.log(expected)
            + weight * closeness @ penalty
        )

    best = optimize.minimize(
        cost, np.ones(75), method="L-BFGS-B", bounds=[(1e-6, None)] * 75, tol=1e-14
    )
    found = bsrem(model, [counts], iterations=300, beta=beta, gamma=gamma).ravel().astype(float)
    assert cost(found) - best.fun < 1e-4 * (cost(np.ones(75)) - best.fun)
    assert np.linalg.norm(found - best.x) < 0.01 * np.linalg.norm(best.x)


def test_one_beta_smooths_alike_at_every_dose():
    image = blob(FINE, (5, 0, 0), 3) + 0.2 * cylinder(FINE, 20)
    low, high = (noise_free(dose * image, algorithm="bsrem", iterations=3).data for dose in (1, 50))
    np.testing.assert_allclose(high / 50, low, atol=1e-3 * low.max())
