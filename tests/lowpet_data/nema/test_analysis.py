from dataclasses import replace

import numpy as np
import pytest
from nibabel.affines import apply_affine
from scipy import integrate, ndimage, stats

from lowpet_data.errors import InputError
from lowpet_data.nema import analyse, analyse_pair
from support import nema as phantoms


def centres_mm(analysis, count):
    return analysis.view.world_mm([region.centre_mm for region in analysis.regions[:count]])


def column(rows, name):
    return [row[name] for row in rows]


def test_nu4_figures_follow_the_formula_for_a_blurred_rod():
    voxel_mm, fwhm_mm = (0.3, 0.3, 1), 1.8
    figures = analyse(
        phantoms.scan(phantoms.nu4, (120, 120, 70), voxel_mm, fwhm_mm=fwhm_mm)
    ).figures
    radii, sigma = np.arange(1, 6) / 2, fwhm_mm / 2.355
    peaks = 1 - np.exp(-(radii**2) / (2 * sigma**2))
    means = [
        integrate.quad(
            lambda r, edge=edge: 2 * r * stats.ncx2.cdf((edge / sigma) ** 2, 2, (r / sigma) ** 2),
            0,
            edge,
        )[0]
        / edge**2
        for edge in radii
    ]
    assert column(figures["rods"], "recovery") == pytest.approx(peaks, abs=0.015)
    assert column(figures["rods"], "mean_recovery") == pytest.approx(means, abs=0.015)
    assert column(figures["chambers"], "spill_over") == pytest.approx([0.1, 0.2], abs=0.005)
    assert figures["uniformity"]["mean"] == pytest.approx(1000, rel=0.002)


@pytest.mark.parametrize("seed", range(2))
def test_nu4_is_found_in_any_pose_and_its_noise_is_not_smoothed(seed):
    pose = phantoms.random_pose(np.random.default_rng(seed), 3)
    volume = phantoms.scan(
        phantoms.nu4, (92, 92, 66), (0.8, 0.8, 1.1), pose=pose, fwhm_mm=1.8, noise=0.2, seed=seed
    )
    analysis = analyse(volume)
    parts = [*map(phantoms.rod_mm, range(1, 6)), (0, 0, 7.5), *map(phantoms.chamber_mm, (1, -1))]
    np.testing.assert_allclose(centres_mm(analysis, 8), apply_affine(pose, parts), atol=0.3)
    assert analysis.figures["uniformity"]["sd_percent"] == pytest.approx(20, abs=0.7)


def test_nu2_contrast_of_sharp_spheres_is_their_filling():
    volume = phantoms.scan(phantoms.nu2, (160, 124, 75), (2, 2, 2), lid_degrees=17)
    figures = analyse(volume).figures
    recoveries = column(figures["spheres"], "contrast_recovery_percent")
    # Only the 2 mm voxels at a sphere's rim take anything away.
    assert recoveries == pytest.approx([100 - 125 / d for d in phantoms.SPHERES_MM], abs=2)
    assert max(column(figures["spheres"], "background_variability_percent")) < 0.01
    assert figures["lung_residual_percent"] == pytest.approx(10, abs=0.1)


@pytest.mark.parametrize(
    ("seed", "ratios", "lung"), [(0, (4,) * 6, 1), (1, (8, 8, 8, 8, 0, 0), 0.1)]
)
def test_nu2_is_found_in_any_pose_with_cold_spheres_or_no_insert(seed, ratios, lung):
    pose = phantoms.random_pose(np.random.default_rng(seed), 10)
    options = {"ratios": ratios, "lung": lung, "lid_degrees": 200, "fwhm_mm": 6, "noise": 0.2}
    volume = phantoms.scan(phantoms.nu2, (95, 95, 110), (4, 4, 3.5), pose=pose, **options)
    analysis = analyse(volume, ratio=ratios[0])
    spheres = apply_affine(pose, [phantoms.sphere_mm(index, 200) for index in range(6)])
    np.testing.assert_allclose(centres_mm(analysis, 6), spheres, atol=1.5)
    assert column(analysis.figures["spheres"], "filling") == [
        "hot" if r else "cold" for r in ratios
    ]
    assert ("lung_residual_percent" in analysis.figures) == (lung < 1)
    circles = [region.centre_mm for region in analysis.regions if region.name == "background"]
    assert len(circles) == 60
    gaps = np.linalg.norm(analysis.view.world_mm(circles)[:, None] - spheres, axis=2)
    assert (gaps - np.divide(phantoms.SPHERES_MM, 2) - 18.5).min() > 13.5


def test_axis_order_flips_and_units_change_no_figure():
    volume = phantoms.scan(phantoms.nu2, (80, 64, 50), (4, 4, 3), fwhm_mm=6, noise=0.1)
    reorder = np.array([[0, -1, 0, 79], [0, 0, 1, 0], [1, 0, 0, 0], [0, 0, 0, 1]])
    data = 1e-6 * volume.data[::-1].transpose(2, 0, 1)
    stored, restored = (
        analyse(each).figures["spheres"]
        for each in (volume, replace(volume, data=data, affine=volume.affine @ reorder))
    )
    for name in "contrast_recovery_percent", "background_variability_percent":
        assert column(restored, name) == pytest.approx(column(stored, name), abs=0.1)


@pytest.mark.parametrize(
    ("phantom", "shape", "voxel", "options", "message"),
    [
        (phantoms.nu4, (44, 44, 70), 1, {"rods": False, "noise": 0.1}, "not its five rods"),
        (phantoms.nu4, (44, 44, 70), 1, {"chambers": (1, 1)}, "two cold chambers"),
        (phantoms.nu4, (44, 44, 48), 1, {}, "ends inside the region"),
        (phantoms.nu2, (64, 50, 50), 5, {"ratios": (1,) * 6, "noise": 0.2}, "six spheres"),
        (phantoms.nu2, (10, 10, 10), 1, {}, "fills 1 mL"),
        (lambda x, y, z, edge: 0 * x, (5, 5, 1), 1, {}, "no activity"),
    ],
)
def test_what_is_not_a_whole_phantom_is_refused(phantom, shape, voxel, options, message):
    with pytest.raises(InputError, match=message):
        analyse(phantoms.scan(phantom, shape, (voxel,) * 3, **options))


def test_earl_recoveries_of_a_smoothed_image_follow_the_formula_in_the_same_regions():
    before, sigma = phantoms.scan(phantoms.nu2, (160, 124, 75), (2, 2, 2)), 5
    after = replace(before, data=ndimage.gaussian_filter(before.data, sigma / 2))
    first, second = analyse_pair(before, after)

    def recovery(r, diameter):
        return (1 + 3 * stats.ncx2.cdf((diameter / 2 / sigma) ** 2, 3, (r / sigma) ** 2)) / 4

    radii = 6.2035 * np.linspace(0.005, 0.995, 100) ** (1 / 3)
    highest = [recovery(1.4, size) for size in phantoms.SPHERES_MM]
    peaks = [recovery(radii, size).mean() for size in phantoms.SPHERES_MM]
    assert column(first.figures["spheres"], "max_recovery") == pytest.approx([1] * 6, abs=0.001)
    assert column(second.figures["spheres"], "max_recovery") == pytest.approx(highest, abs=0.02)
    assert column(second.figures["spheres"], "peak_recovery") == pytest.approx(peaks, abs=0.02)
    assert first.regions == second.regions
    with pytest.raises(InputError, match="lies elsewhere"):
        analyse_pair(before, replace(before, data=np.roll(before.data, 2, axis=0)))
