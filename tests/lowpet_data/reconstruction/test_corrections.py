from dataclasses import replace

import numpy as np
import pytest

from lowpet_data.errors import InputError
from lowpet_data.formats import write_volume
from lowpet_data.listmode import Shares
from lowpet_data.reconstruction import read_corrections, reconstruct_scans
from lowpet_data.reconstruction.randoms import estimate_randoms
from lowpet_data.scanners import Description
from lowpet_data.simulation import SimulationPlan, draw_doses
from lowpet_data.simulation.expectation import expect
from lowpet_data.volume import Volume
from support.scanners import TINY, TINY_KEYS, blob_counts, world_mm, write_scan


def simulated_cylinder(seed):
    """Two beds, with attenuation, uneven crystals, scatter, randoms and decay."""
    changes = {"scanner": TINY, "randoms_fraction": 0.2}
    [(subject, protocol)] = SimulationPlan(
        phantoms=["cylinder"], seed=seed, beds=2, counts=4e6, changes=changes
    ).scans()
    return subject.scan(protocol)


@pytest.fixture(scope="module")
def cylinder():
    phantom, expected = simulated_cylinder(seed=0)
    return float(phantom.activity.max()), expected


def middle(volume):
    x, y, z = world_mm(volume)
    return volume.data[(np.hypot(x, y) < 9) & (abs(z) < 20)]


@pytest.mark.parametrize("segmented", [False, True])
def test_a_cylinder_has_its_true_concentration_at_every_dose(cylinder, segmented):
    truth, expected = cylinder
    corrections = replace(expected.corrections, mu_map=None) if segmented else expected.corrections
    [noise_free] = reconstruct_scans(expected.acquisition, corrections=corrections)
    drawn = draw_doses(expected.acquisition, [Shares(0.2, 1)], np.random.default_rng(0))
    for volume in (noise_free, *reconstruct_scans(drawn, corrections=corrections)):
        assert middle(volume).mean() == pytest.approx(truth, rel=0.03)
        assert volume.units == "Bq/mL"
    assert middle(noise_free) == pytest.approx(middle(noise_free).mean(), rel=0.02)
    source = "segmentation" if segmented else "mu-map"
    assert noise_free.history[1] == (
        f"corrected for decay, normalisation, randoms, attenuation ({source}), scatter, calibration"
    )


@pytest.mark.parametrize(
    ("off", "low", "high"),
    [("attenuation", 0.65, 0.85), ("scatter", 1.05, 1.3), ("decay", 0.9, 0.96)],
)
def test_each_correction_matters_and_is_recorded(cylinder, off, low, high):
    truth, expected = cylinder
    corrections = replace(expected.corrections, **{off: False})
    [volume] = reconstruct_scans(expected.acquisition, corrections=corrections)
    assert low < middle(volume).mean() / truth < high
    assert off not in volume.history[1]
    assert (volume.units == "Bq/mL") == (off != "attenuation")
    assert (volume.injection.delay_s is None) == (off == "decay")


def test_a_bladder_with_most_of_the_activity_does_not_shrink_the_outline():
    phantom, expected = simulated_cylinder(seed=0)
    x, y, z = np.meshgrid(*phantom.grid.axes_mm, indexing="ij", sparse=True)
    bladder = np.sqrt(x**2 + y**2 + (z - 30) ** 2) < 4
    activity = phantom.activity + bladder * np.float32(9 * phantom.activity.sum() / bladder.sum())
    hot = expect(replace(phantom, activity=activity), expected.protocol, np.random.default_rng(0))
    by_map, by_outline = (
        middle(reconstruct_scans(hot.acquisition, corrections=corrections)[0]).mean()
        for corrections in (hot.corrections, replace(hot.corrections, mu_map=None))
    )
    assert by_outline == pytest.approx(by_map, rel=0.05)


def test_a_large_body_is_not_in_bq_per_ml_without_a_mu_map(caplog):
    keys = TINY_KEYS | {"diameter_mm": 600, "field_of_view_mm": 350, "voxel_mm": 10, "fwhm_mm": 15}
    changes = {"scanner": Description(**keys).scanner("large")}
    [(subject, protocol)] = SimulationPlan(
        phantoms=["large_cylinder"], beds=1, changes=changes
    ).scans()
    expected = subject.scan(protocol)[1]
    units = [
        reconstruct_scans(expected.acquisition, corrections=corrections)[0].units
        for corrections in (expected.corrections, replace(expected.corrections, mu_map=None))
    ]
    assert units == ["Bq/mL", "PROPCPS"]
    assert caplog.text.count("give a mu-map") == 1


def test_randoms_have_far_less_noise_than_the_delayeds():
    rng = np.random.default_rng(0)
    singles = np.outer(np.linspace(1, 2, 8), rng.uniform(0.5, 1.5, 96))
    truth = TINY.efficiency_sinogram(singles) / 4
    by_line, by_plane = estimate_randoms(TINY, rng.poisson(truth), TINY.efficiency_by_view())
    found = by_line[:, None] * by_plane[:, None]
    assert found.sum() == pytest.approx(truth.sum(), rel=0.01)
    assert np.std(found / truth) < 0.06


def test_a_uniform_scan_gives_efficiencies_and_the_calibration(cylinder, tmp_path):
    truth, expected = cylinder
    bed, rng = expected.acquisition.beds[0], np.random.default_rng(0)
    counts = [rng.poisson(2 * mean[0]) for mean in (bed.prompts, bed.delayeds)]
    path = write_scan(tmp_path / "uniform.l", *counts, duration_s=bed.duration_s)
    found = read_corrections(TINY, normalization=path, cylinder_bq_ml=2 * truth)
    assert np.std(expected.corrections.efficiencies) > 0.07
    assert np.std(found.efficiencies - expected.corrections.efficiencies) < 0.03
    assert found.calibration == pytest.approx(expected.corrections.calibration, rel=0.03)


@pytest.mark.parametrize(("counts", "cause"), [(1e4, "counts per crystal"), (4e5, "not uniform")])
def test_other_scans_are_refused_as_a_normalisation(tmp_path, counts, cause):
    path = write_scan(tmp_path / "point.l", blob_counts((9, 0, 3), counts))
    with pytest.raises(InputError, match=cause):
        read_corrections(TINY, normalization=path)


@pytest.mark.parametrize(("air", "water"), [(0, 0.0096), (0, 0.096), (-1000, 0)])
def test_a_mu_map_is_read_in_any_of_its_units(tmp_path, air, water):
    image = np.pad(np.full((4, 4, 4), water, np.float32), 2, constant_values=air)
    path = write_volume(Volume(image, np.eye(4)), tmp_path / "mu.nii")
    found = read_corrections(TINY, mu_map=path).mu_map.data
    assert [found[0, 0, 0], found[4, 4, 4]] == pytest.approx([0, 0.0096])


def test_an_image_that_is_no_mu_map_is_refused(tmp_path):
    path = write_volume(Volume(np.full((4, 4, 4), 3.0), np.eye(4)), tmp_path / "pet.nii")
    with pytest.raises(InputError, match="not a mu-map"):
        read_corrections(TINY, mu_map=path)


@pytest.mark.parametrize("shift_mm", [(45, 0, 0), (0, 0, 500)])
def test_a_mu_map_in_another_place_is_refused(cylinder, shift_mm):
    _, expected = cylinder
    mu_map = expected.corrections.mu_map
    affine = mu_map.affine.copy()
    affine[:3, 3] += shift_mm
    corrections = replace(expected.corrections, mu_map=replace(mu_map, affine=affine))
    with pytest.raises(InputError, match="does not cover"):
        reconstruct_scans(expected.acquisition, corrections=corrections)


@pytest.mark.parametrize(
    ("values", "cause"),
    [
        (np.ones((96, 8)), r"\(8, 96\)"),
        (np.full((8, 96), np.nan), "finite"),
        (1 + 1e30 * np.eye(8, 96), "1000 times as efficient"),
        (None, "neither"),
    ],
)
def test_bad_efficiencies_are_refused(tmp_path, values, cause):
    np.save(tmp_path / "norm.npy", values)
    with pytest.raises(InputError, match=cause):
        read_corrections(TINY, normalization=tmp_path / "norm.npy")
