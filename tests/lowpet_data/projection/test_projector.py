from dataclasses import replace

import numba
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from lowpet_data.projection import Grid, Projector
from lowpet_data.scanners import Description
from support.scanners import TINY, TINY_KEYS, blob, cylinder

UNEVEN = Description(
    **TINY_KEYS | {"radial_bins": 65}, flat_blocks=8, rings_per_block=4, block_gap_mm=1.3
).scanner("flat blocks, with a gap")
# More lines, and more slices, than fit the registers.
WIDE = Description(**TINY_KEYS | {"crystals_per_ring": 176, "radial_bins": 131}).scanner("wide")
DEEP = Grid((70, 58, 200), (1.0, 1.2, 0.2), centre_z_mm=9)
USUAL = Grid((70, 58, 50), (1.0, 1.2, 0.9), centre_z_mm=9)


@given(
    shape=st.tuples(st.integers(1, 20), st.integers(1, 20), st.integers(1, 70)),
    voxel_mm=st.tuples(*[st.floats(0.5, 9)] * 3),
    position_mm=st.floats(-40, 40),
    span=st.sampled_from([1, 3, 7]),
)
def test_back_is_the_adjoint_of_forward(shape, voxel_mm, position_mm, span):
    assert_adjoint(Projector(replace(UNEVEN, span=span), Grid(shape, voxel_mm), position_mm))


def test_back_is_the_adjoint_when_lines_and_slices_are_taken_in_parts():
    assert_adjoint(Projector(WIDE, DEEP, position_mm=10))


def assert_adjoint(projector):
    rng = np.random.default_rng(0)
    image, sinogram = rng.random(projector.grid.shape), rng.random(projector.scanner.sinogram_shape)
    assert np.vdot(projector.forward(image), sinogram) == pytest.approx(
        np.vdot(image, projector.back(sinogram)), rel=1e-5
    )


@pytest.mark.parametrize(
    ("scanner", "grid", "tolerance"),
    [(UNEVEN, USUAL, 0.025), (replace(UNEVEN, span=3), USUAL, 0.03), (WIDE, DEEP, 0.025)],
)
def test_line_integrals_of_a_gaussian(scanner, grid, tolerance):
    """Against infinitely thin lines: the rays' own width accounts for 1% of the difference."""
    centre, sigma = np.array([7, -4, 13]), 7.0
    found = Projector(scanner, grid, position_mm=10).forward(blob(grid, centre, sigma))

    xy = scanner.crystal_xy_mm[scanner.line_crystals][:, :, None]
    z = scanner.ring_z_mm[scanner.ring_pairs][:, None, :, None] + 10
    first, second = np.stack(np.broadcast_arrays(xy[..., 0], xy[..., 1], z), axis=-1)
    direction = (second - first) / np.linalg.norm(second - first, axis=-1, keepdims=True)
    distance = np.linalg.norm(np.cross(centre - first, direction), axis=-1)
    by_pair = np.sqrt(2 * np.pi) * sigma * np.exp(-(distance**2) / (2 * sigma**2))
    expected = scanner.plane_mean.toarray() @ by_pair
    assert np.abs(found - expected).max() < tolerance * expected.max()


def test_oblique_chords_of_a_cylinder():
    grid = Grid((100, 100, 20), (0.7, 0.7, 2.0))
    found = Projector(TINY, grid).forward(cylinder(grid, 30))
    assert found[:, 0, 20] == pytest.approx(60, rel=2e-3)
    assert found[:, -1, 20] == pytest.approx(60 * np.hypot(1, 28 / 120), rel=2e-3)


def test_threads_do_not_change_the_result(monkeypatch):
    grid = Grid.covering(TINY)
    projector, image = Projector(TINY, grid), blob(grid, (5, 0, 2), 6)
    results = []
    for threads in (1, 5):
        monkeypatch.setattr(numba.config, "NUMBA_NUM_THREADS", threads)
        results.append(projector.back(projector.forward(image)))
    np.testing.assert_allclose(*results, rtol=1e-5)


def test_a_bed_finds_nothing_left_over_from_another():
    """They share their memory, and the second one sees fewer slices."""
    grid, ones = Grid.covering(TINY), np.ones(TINY.sinogram_shape)
    image, alone = blob(grid, (5, 0, 2), 6), Projector(replace(TINY), grid, 9)
    first, second = Projector(TINY, grid), Projector(TINY, grid, 9)
    first.forward(np.full(grid.shape, np.nan)), first.back(np.nan * ones)
    np.testing.assert_array_equal(second.forward(image), alone.forward(image))
    np.testing.assert_array_equal(second.back(ones), alone.back(ones))


def test_arrays_of_another_shape_never_reach_a_kernel():
    projector = Projector(TINY, Grid.covering(TINY))
    for project in (projector.forward, projector.back):
        with pytest.raises(ValueError, match="expected"):
            project(np.ones((3, 4, 5)))
