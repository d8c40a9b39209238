import json

import numpy as np
import pandas as pd
import pytest
from scipy import integrate

import lowpet
from lowpet_data.errors import InputError
from lowpet_data.formats import read_volume
from lowpet_data.phantoms import ORGAN_NAMES, PHANTOMS
from lowpet_data.phantoms.kinetics import LATE_S, Kinetics
from lowpet_data.projection import Grid
from lowpet_data.volume import BQ_PER_ML, Frame

SMALL = {"rings": 8, "ring_pitch_mm": 4, "crystals_per_ring": 96, "diameter_mm": 110}


@pytest.fixture(scope="module")
def mouse():
    grid = Grid((44, 40, 70), (1.0, 1.0, 1.0), -5)
    return PHANTOMS["mouse"].build(grid, np.random.default_rng(0))


def test_kinetics_end_at_the_phantom_and_patlaks_slope_is_ki(mouse):
    times_s = [20, 120, LATE_S - 1, 9000, 12_000]
    frames = [Frame(time_s, 1) for time_s in times_s]
    kinetics = Kinetics(mouse, frames, np.random.default_rng(1), rodent=True)
    images = np.stack([kinetics.activity(index) for index in range(len(frames))])
    np.testing.assert_allclose(images[2], mouse.activity, rtol=1e-3)

    plasma, muscle = kinetics.plasma, mouse.organs == ORGAN_NAMES.index("muscle")
    area = integrate.cumulative_trapezoid(plasma.values, plasma.times_s / 60, initial=0)
    level, area = (np.interp(times_s[3:], plasma.times_s, each) for each in (plasma.values, area))
    slope = np.diff(images[3:, muscle].mean(axis=1) / level) / np.diff(area / level)
    assert slope == pytest.approx(kinetics.ki_per_min[muscle].mean(), rel=0.02)

    blood, bladder = (mouse.organs == ORGAN_NAMES.index(name) for name in ("blood", "bladder"))
    assert np.median(images[0][blood]) > 8 * np.median(images[2][blood])
    assert np.median(images[0][bladder]) == 0
    liver = mouse.organs == ORGAN_NAMES.index("liver")
    early_over_later = images[0][liver] / images[1][liver]
    assert early_over_later.std() > 0.1 * early_over_later.mean()


@pytest.fixture(scope="module")
def options(tmp_path_factory):
    path = tmp_path_factory.mktemp("scanner") / "small.json"
    path.write_text(json.dumps(SMALL))
    return {"scanner": str(path), "frames": "20,40,120", "counts": 2e6}


def test_dynamic_list_mode_reconstructs_to_its_own_truth(tmp_path, options):
    (subject,) = lowpet.simulate(tmp_path / "raw", **options)["subjects"]
    assert subject["prompts"] == pytest.approx(2e6, rel=0.01)
    folder = tmp_path / "raw" / subject["subject"]
    image = read_volume(lowpet.reconstruct(folder, tmp_path / "4d", frames="20,40,120")["image"])
    truth, clean, mask = (
        read_volume(folder / f"{n}.nii.gz") for n in ("truth", "noise_free", "mask")
    )
    assert (
        image.frames
        == truth.frames
        == clean.frames
        == (Frame(0, 20), Frame(20, 40), Frame(60, 120))
    )
    assert (image.units, image.injection.delay_s) == (BQ_PER_ML, 0)
    inner = np.s_[:, :, 2:-2]
    totals = [each.data[inner].sum(axis=(0, 1, 2)) for each in (image, clean, truth)]
    assert totals[0] == pytest.approx(totals[1], rel=0.03)
    assert totals[0] == pytest.approx(totals[2], rel=0.05)
    assert mask.data.ndim == 3
    plasma = pd.read_csv(folder / "plasma.csv", index_col="time_s")["plasma_bq_per_ml"]
    assert (plasma[0], plasma.index[-1]) == (0, 180)
    assert 5 < plasma.idxmax() < 30


def test_dynamic_images_have_each_dose_and_no_table(tmp_path, options):
    lowpet.simulate(tmp_path / "images", cohort=True, fractions=[0.5], realizations=1, **options)
    (folder,) = (tmp_path / "images").glob("[!.]*")
    full, low, clean = (
        read_volume(folder / f"{n}.nii").data for n in ("full", "f0.5_r1", "noise_free")
    )
    assert full.shape[3] == 3
    assert np.std(low - clean) / np.std(full - clean) == pytest.approx(2**0.5, rel=0.1)
    with pytest.raises(InputError, match="leave out --beds"):
        lowpet.simulate(tmp_path / "beds", beds=2, **options)
