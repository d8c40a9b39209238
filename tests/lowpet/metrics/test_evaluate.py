import json
from dataclasses import replace

import numpy as np
import pytest

import lowpet
from lowpet.cli import main
from lowpet.metrics import score
from lowpet_data.errors import InputError
from lowpet_data.formats import write_volume
from lowpet_data.volume import BQ_PER_ML, SUV, Frame, Injection, Volume
from support.cohorts import AFFINE, blobs, noisy_blobs

NOISY, TRUTH = noisy_blobs()
_, BODY, LESION = blobs(np.random.default_rng(0))


@pytest.fixture
def saved(tmp_path):
    def save(name, volume):
        volume = volume if isinstance(volume, Volume) else Volume(np.float32(volume), AFFINE)
        return write_volume(volume, tmp_path / f"{name}.nii")

    return save


def test_the_command_scores_inside_the_mask(saved, capsys):
    files = saved("image", NOISY), saved("truth", TRUTH), "--mask", saved("mask", LESION)
    assert main(["evaluate", *map(str, files), "--json"]) == 0
    assert json.loads(capsys.readouterr().out) == pytest.approx(score(NOISY.data, TRUTH, LESION))


def test_the_same_grid_in_another_axis_order_is_the_same_image(saved):
    to_first = np.array([[0, 1, 0, 0], [-1, 0, 0, TRUTH.shape[1] - 1], [0, 0, 1, 0], [0, 0, 0, 1]])
    turned = Volume(NOISY.data[:, ::-1].transpose(1, 0, 2), AFFINE @ to_first)
    result = lowpet.evaluate(saved("turned", turned), saved("truth", TRUTH))
    assert result == pytest.approx(score(NOISY.data, TRUTH))


def test_a_dynamic_scan_is_scored_frame_by_frame_but_for_empty_ones(saved):
    image = np.stack([0 * TRUTH, NOISY.data, 1.1 * TRUTH], axis=-1)
    truth = np.stack([0 * TRUTH, TRUTH, TRUTH], axis=-1)
    result = lowpet.evaluate(saved("image", image), saved("truth", truth))
    errors = {row["frame"]: row["nrmse"] for row in result["frames"]}
    assert errors == pytest.approx({2: score(NOISY.data, TRUTH)["nrmse"], 3: 0.1})
    assert result["nrmse"] == pytest.approx(np.mean(list(errors.values())))


def test_lesions_are_measured_and_missing_voxels_skipped(saved):
    truth = saved("truth", np.where(BODY, TRUTH, np.nan))
    result = lowpet.evaluate(saved("image", 0.9 * TRUTH), truth, lesions=saved("lesion", LESION))
    assert result["nrmse"] == pytest.approx(0.1)
    assert [lesion["mean_bias"] for lesion in result["lesions"]] == pytest.approx([-0.1])


@pytest.mark.parametrize(
    ("image", "reference", "cause"),
    [
        (TRUTH[1:], TRUTH, "not on the grid"),
        (Volume(TRUTH, np.eye(4)), TRUTH, "not on the grid"),
        (replace(NOISY, units=SUV), replace(NOISY, units=BQ_PER_ML), "is in SUV and .* Bq/mL"),
        (np.stack([TRUTH] * 2, -1), TRUTH, "has 2 frames"),
        (TRUTH, 0 * TRUTH, "no activity"),
        (np.where(LESION, np.nan, TRUTH), TRUTH, "not finite"),
    ],
)
def test_images_that_cannot_be_compared_are_refused(saved, image, reference, cause):
    with pytest.raises(InputError, match=cause):
        lowpet.evaluate(saved("image", image), saved("reference", reference))


def test_uptake_is_in_suv_in_both_images_whatever_their_axis_order(saved):
    truth = np.full((12, 12, 12), 1000, np.float32)
    truth[4:8, 4:8, 4:8], truth[5, 5, 5], truth[4, 4:8, 4:8] = 5000, 10000, 3000
    image = np.where(truth == 10000, 6000, truth)
    # 10 MBq in 10 kg, one half-life earlier: an SUV of 1 is 500 Bq/mL.
    injection = Injection(1e7, 6586.2, 6586.2, 10, "F-18")
    scan = Volume(truth, np.diag([5.0, 5, 5, 1]), BQ_PER_ML, injection=injection)
    flip = np.array([[-1, 0, 0, 11], [0, 1, 0, 0], [0, 0, 1, 0], [0, 0, 0, 1]])
    flipped = replace(scan, data=image[::-1], affine=scan.affine @ flip)
    labels = saved("labels", Volume(np.uint8(truth > 1000), scan.affine))
    result = lowpet.evaluate(saved("image", flipped), saved("truth", scan), lesions=labels)
    # With 5 mm voxels, the 1 mL sphere is a voxel and its six neighbours.
    expected = [
        {"of": "reference", "mean": 586 / 64, "peak": 80 / 7, "max": 20, "volume_41_ml": 6},
        {"of": "image", "mean": 578 / 64, "peak": 72 / 7, "max": 12, "volume_41_ml": 8},
    ]
    for row, figures in zip(result["uptake"], expected, strict=True):
        assert row == pytest.approx({"label": 1, "units": SUV, **figures})


def test_uptake_without_an_injection_keeps_its_unit_and_weighs_frames_by_time(saved, caplog):
    frames = (Frame(0, 10), Frame(10, 30))
    scan = Volume(np.stack([TRUTH, 5 * TRUTH], -1), AFFINE, BQ_PER_ML, frames)
    file = saved("scan", scan)
    row = lowpet.evaluate(file, file, lesions=saved("lesion", LESION))["uptake"][0]
    assert (row["units"], row["mean"]) == (BQ_PER_ML, pytest.approx(4 * TRUTH[LESION].mean()))
    assert "not SUV" in caplog.text
