from dataclasses import replace
from itertools import combinations

import numpy as np
import pandas as pd
import pytest
from scipy import ndimage

from lowpet.inference.counts import decays
from lowpet.validation.findings import Findings
from lowpet.validation.resolution import estimate_fwhm_mm
from lowpet.validation.scene import Design, Scene
from lowpet.validation.spheres import ball
from lowpet.validation.trial import run_trial, untreated
from lowpet_data.volume import Frame, Injection
from support.cylinders import SPACING_MM, cylinder

SCAN, TRUTH = cylinder()
DESIGN = Design(contrasts=[2], diameters_mm=[6, 10], fwhm_mm=5)


@pytest.fixture(scope="module")
def scene():
    return Scene(SCAN, DESIGN)


def sphere_mean(diameter_mm, blur_voxels=0):
    """Of a sphere that is drawn on a grid five times as fine, blurred, and then sampled."""
    places = (np.moveaxis(np.indices((71,) * 3), 0, -1) - 35) * SPACING_MM / 5
    inside = np.linalg.norm(places, axis=-1) <= diameter_mm / 2
    image = ndimage.gaussian_filter(1.0 * inside, 5 / 2.355 / SPACING_MM * 5)[::5, ::5, ::5]
    return ndimage.gaussian_filter(image, blur_voxels)[inside[::5, ::5, ::5]].mean()


@pytest.mark.parametrize("fwhm_mm", [4, 7, 11])
def test_the_resolution_is_read_from_the_edges(fwhm_mm):
    scan, _ = cylinder(fwhm_mm=fwhm_mm, noise=0.1)
    assert estimate_fwhm_mm(scan.data, SPACING_MM) == pytest.approx(fwhm_mm, rel=0.15)


def test_edges_that_are_softer_than_any_scanner_s_give_no_resolution():
    scan, _ = cylinder(fwhm_mm=20, noise=0.1, shape=(72, 72, 48))
    assert estimate_fwhm_mm(scan.data, SPACING_MM) is None


def test_a_method_is_told_the_decays_that_denoise_would_tell_it():
    frames, data = (Frame(0, 10), Frame(10, 300)), np.stack([SCAN.data] * 2, axis=3)
    scan = replace(SCAN, data=data, units="Bq/mL", frames=frames, injection=Injection(None, 600))
    scene = Scene(scan, DESIGN)
    assert decays(scene.whole(scene.tissue.image)) == pytest.approx(decays(scan)[1:])
    assert decays(scan)[1] > 0


def test_an_image_without_edges_has_no_resolution():
    assert estimate_fwhm_mm(SCAN.data[14:38, 14:38], SPACING_MM) is None


@pytest.mark.parametrize(("sigmas", "texture"), [(0, 0), ((0.7, 0.7, 0), 0.4), ((0, 0, 0.8), 0.4)])
def test_the_noise_and_its_spectrum_are_told_from_the_anatomy(sigmas, texture):
    scan, truth = cylinder(noise_sigmas=sigmas, texture=texture)
    scene = Scene(scan, DESIGN)
    true_noise, core = scan.data - truth, np.s_[14:38, 14:38, 4:-4]
    inside = ball(10, SPACING_MM)
    lesions = [each for lesions in scene.rounds for each in lesions if each.diameter_mm == 10]
    means = [true_noise[*(inside + voxel).T].mean() for voxel in scene.even_voxels]
    estimated = np.mean([lesion.rise / lesion.snr for lesion in lesions])
    assert estimated == pytest.approx(np.std(means), rel=0.35)

    def correlations(noise):
        return [np.mean(noise * np.roll(noise, 1, axis)) / noise.var() for axis in range(3)]

    drawn = scene.noise[core]
    assert correlations(drawn) == pytest.approx(correlations(true_noise[core]), abs=0.15)
    assert drawn.std() == pytest.approx(true_noise[core].std(), rel=0.2)
    assert abs(np.corrcoef(drawn.ravel(), true_noise[core].ravel())[0, 1]) < 0.15


def test_lesions_have_their_stated_height_and_the_noise_of_their_counts(scene):
    squares, expected = 0, 0
    for lesions in scene.rounds:
        added = scene.with_lesions(lesions) - SCAN.data
        for one, other in combinations(lesions, 2):
            assert np.linalg.norm(np.subtract(one.voxel, other.voxel) * SPACING_MM) > 18
        for lesion in (each for each in lesions if each.contrast == 2 and each.diameter_mm == 10):
            mean = added[*(ball(10, SPACING_MM) + lesion.voxel).T].mean()
            assert mean == pytest.approx(1000 * sphere_mean(10), rel=0.1)
            # Mirrored about its centre, a lesion is itself, and only its noise differs.
            core = added[*(slice(at - 1, at + 2) for at in lesion.voxel)]
            squares += np.square(core - np.flip(core)).sum() / 2
            expected += 0.3**2 * 1000 * core.sum()
    assert (squares / expected) ** 0.5 == pytest.approx(1, abs=0.2)


def test_faint_lesions_share_no_round_with_bright_ones():
    rounds = Scene(SCAN, replace(DESIGN, contrasts=[1.2, 9])).rounds
    assert {frozenset(each.contrast == 9 for each in lesions) for lesions in rounds} == {
        frozenset([True]),
        frozenset([False]),
    }


def test_a_gaussian_keeps_and_removes_what_it_must(scene):
    trial = run_trial(scene, lambda scan: (ndimage.gaussian_filter(scan.data, 1), None))
    recoveries = pd.DataFrame(trial.lesions).groupby("diameter_mm")["recovery"].mean().to_dict()
    expected = {size: sphere_mean(size, 1) / sphere_mean(size) for size in (6, 10)}
    assert recoveries == pytest.approx(expected, abs=0.04)
    assert trial.figures["noise_removed"] == pytest.approx(1 - (4 * np.pi) ** -0.75, abs=0.04)


def test_a_method_that_flattens_all_but_bright_spots_is_exposed():
    spotted = SCAN.data.copy()
    spotted[24:27, 24:27, 16:19] += 1000

    def flatten(scan):
        rise = ndimage.gaussian_filter(scan.data - TRUTH, 1)
        return TRUTH + np.where(rise > 800, rise, 0), np.full(TRUTH.shape, 20)

    scene = Scene(replace(SCAN, data=spotted), replace(DESIGN, diameters_mm=[8, 13], contrasts=[4]))
    trials = {"input": run_trial(scene, untreated), "flat": run_trial(scene, flatten)}
    findings = Findings(
        pd.DataFrame({"method": m, **row} for m, trial in trials.items() for row in trial.lesions),
        pd.DataFrame({"method": m, **trial.figures} for m, trial in trials.items()),
    )
    (sentence,) = findings.sentences()
    assert sentence.startswith(
        "flat erases faint lesions. It keeps 9 in 10 lesions from 13 mm at 4"
    )
    assert not findings.erases("input")
    assert findings.summary.loc["flat", "coverage"] < 0.1
    assert findings.summary.loc["flat", ["spots_removed", "spots_added"]].tolist() == [1, 0]
    assert trials["flat"].worst_spots[0].caption.endswith("removed at RAS 50.0, 50.0, 42.5 mm")


def test_axis_order_and_unit_change_no_lesion(scene):
    reorder = np.array([[0, -1, 0, 51], [0, 0, 1, 0], [1, 0, 0, 0], [0, 0, 0, 1]])
    data = 2.0**-20 * SCAN.data[::-1].transpose(2, 0, 1)
    stored = Scene(replace(SCAN, data=data, affine=SCAN.affine @ reorder), DESIGN)
    for one, other in zip(scene.rounds[0], stored.rounds[0], strict=True):
        assert stored.place_mm(other.voxel) == pytest.approx(scene.place_mm(one.voxel))
        assert other.snr == pytest.approx(one.snr, rel=1e-3)
