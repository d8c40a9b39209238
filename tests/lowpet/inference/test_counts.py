"""nle_orsnet's noise level, from each source of counts. Here every event is one Poisson count."""

import math
import shutil
from dataclasses import replace
from pathlib import Path

import monai.bundle
import numpy as np
import pytest
import torch

import lowpet
from lowpet.bundles import open_bundle
from lowpet.bundles.weights import save_weights
from lowpet.cli import main
from lowpet.inference.counts import decays
from lowpet.networks import ORSNet
from lowpet.training import PatchSampler, TrainingSet
from lowpet.transforms import Denoise
from lowpet_data.cohort import Scan, read_cohort, write_cohort
from lowpet_data.errors import InputError
from lowpet_data.formats import read_volume, write_volume
from lowpet_data.simulation import simulate_cohort
from lowpet_data.suv import in_units
from lowpet_data.volume import BQ_PER_ML, SUV, Frame, Injection, Volume
from support.cohorts import blobs
from support.scanners import TINY

AFFINE, VOXEL_ML = np.diag([2.0, 2.0, 2.5, 1.0]), 0.01
INJECTION = Injection(1e8, half_life_s=1e9, delay_s=600, weight_kg=70)
SENSITIVITY = 1 / 50
SMALL = {"network_def#window": 16, "network_def#channels": 8, "network_def#blocks": 1}


def scanned(seconds, seed=0):
    """A scan in Bq/mL, and its events for each unit."""
    rng, per_unit = np.random.default_rng(seed), VOXEL_ML * seconds * SENSITIVITY
    events = rng.poisson(1000 * per_unit * blobs(rng)[0])
    data = np.float32(events / per_unit)
    return Volume(data, AFFINE, BQ_PER_ML, (Frame(0, seconds),), INJECTION), per_unit


def bare(scan):
    return Volume(scan.data, scan.affine)


@pytest.fixture(scope="module")
def cohort(tmp_path_factory):
    folder, rows = tmp_path_factory.mktemp("timed"), []
    for seed, seconds in enumerate([400, 800, 1600]):
        for fraction in (1, 0.25):
            scan, per_unit = scanned(fraction * seconds, seed)
            file = write_volume(scan, folder / f"{seed}_{fraction}.nii")
            counts = round(per_unit * float(scan.data.sum()))
            rows.append(Scan(f"s{seed}", fraction, file, int(fraction < 1), counts=counts))
    write_cohort(rows, folder)
    return folder


@pytest.fixture(scope="module")
def trained(cohort, tmp_path_factory):
    """With random weights, whose image depends strongly on the level."""
    out = tmp_path_factory.mktemp("trained") / "nle"
    overlay = {"epochs": 1, "steps_per_epoch": 1, **SMALL}
    lowpet.train("nle_orsnet", cohort, out, overlay=overlay, tracking=False)
    torch.manual_seed(0)
    network = ORSNet(8, 1, window=16)
    torch.nn.init.normal_(network.head.weight, std=0.1)
    torch.nn.init.normal_(network.embedding.output.weight)
    save_weights(network.state_dict(), out)
    return open_bundle(out)


@pytest.fixture
def levels(monkeypatch):
    """The level of every window that an ORSNet is given."""
    seen, restore = [], ORSNet.restore_at_level

    def record(self, windows, levels):
        seen.extend(levels.flatten().tolist())
        return restore(self, windows, levels)

    monkeypatch.setattr(ORSNet, "restore_at_level", record)
    return seen


def test_decays_follow_each_frames_activity_and_duration():
    frames = (Frame(0, 100), Frame(100, 200))
    injection = replace(INJECTION, half_life_s=100, delay_s=0)
    scan = Volume(np.full((4, 5, 5, 2), 300, np.float32), AFFINE, BQ_PER_ML, frames, injection)
    atoms = 300 * 100 / math.log(2)
    assert decays(scan) == pytest.approx([atoms / 2, atoms * 3 / 8])
    assert decays(in_units(scan, SUV)) == pytest.approx(decays(scan))
    assert decays(replace(scan, units="")) == decays(replace(scan, frames=())) == [0, 0]


def test_a_thinned_reconstruction_has_its_share_of_the_decays(tmp_path):
    plan = {"beds": 1, "counts": 2e6, "changes": {"scanner": TINY}, "settings": {"iterations": 1}}
    (pair,) = read_cohort(
        simulate_cohort(tmp_path / "c", fractions=[0.25], realizations=1, **plan)
    ).pairs()
    low, full = (decays(read_volume(scan.image))[0] for scan in (pair.low, pair.full))
    assert low / full == pytest.approx(0.25, rel=0.03)


def test_training_finds_the_scanners_sensitivity(trained):
    assert trained.training["events_per_count"] == pytest.approx(1, rel=0.25)
    ratio = trained.training["events_per_count"] / trained.training["decays_per_count"]
    assert ratio == pytest.approx(SENSITIVITY, rel=0.02)


def test_each_patch_carries_its_own_images_counts(cohort):
    sampler = PatchSampler(TrainingSet(cohort, validation_share=0), (8, 8, 8), 24, add_counts=True)
    image, per_unit = next(iter(sampler))["image"].unbind(1)
    events = image * per_unit * sampler.notes["events_per_count"]
    assert len(per_unit.unique()) == 3
    torch.testing.assert_close(events, events.round(), atol=0.02, rtol=4e-3)


def test_training_estimates_the_level_of_an_image_whose_counts_are_wrong(cohort, tmp_path, caplog):
    rows = read_cohort(cohort).scans
    rows = [replace(row, counts=row.counts * (100 if row.subject == "s0" else 1)) for row in rows]
    dataset = TrainingSet(write_cohort(rows, tmp_path), validation_share=0)
    sampler = PatchSampler(dataset, (8, 8, 8), 24, add_counts=True)
    assert sampler.notes["images_with_known_counts"] == 2
    assert next(iter(sampler))["image"][:, 1].min() == 0
    assert "1 of 3 images" in caplog.text


@pytest.mark.parametrize("unit", [1e-3, 1e4])
def test_the_network_is_told_one_over_the_root_of_the_counts(levels, unit):
    window = torch.full((1, 2, 8, 8, 8), 25 / unit)
    window[:, 0] = unit
    window[:, 0, :4] = 4 * unit
    assert ORSNet(8, window=8).eval()(window).shape == (1, 1, 8, 8, 8)
    assert levels[0] == pytest.approx(0.1)


def test_each_source_gives_the_same_image_and_is_named(trained):
    scan, per_unit = scanned(300, seed=7)
    denoise = trained.denoiser()
    results = {
        "from its dose and duration": denoise(scan),
        "from its counts": denoise(bare(scan), counts=per_unit * scan.data.sum()),
        "from the given counts per unit": trained.denoiser({"counts_per_unit": per_unit})(scan),
    }
    estimated = denoise(bare(scan))
    assert estimated.history[-1].endswith("; noise level estimated")
    first, *_ = results.values()
    difference = np.abs(estimated.data - first.data).max()
    for source, result in results.items():
        assert result.history[-1].endswith(f"; noise level {source}")
        assert np.abs(result.data - first.data).max() < difference / 5


def test_each_frame_has_its_own_level(trained):
    short, long = (scanned(seconds, seed=7)[0] for seconds in (100, 900))
    data = np.stack([short.data, long.data], 3)
    both = replace(short, data=data, frames=(Frame(0, 100), Frame(100, 900)))
    denoise = trained.denoiser()
    result = denoise(both)
    assert result.history[-1].endswith("from its dose and duration")
    for index, alone in enumerate([short, long]):
        np.testing.assert_allclose(result.frame(index), denoise(alone).data, atol=0.1)
    mistimed = denoise(replace(both, frames=(Frame(0, 100), Frame(100, 100))))
    assert mistimed.history[-1].count("(1 of 2 frames)") == 2


@pytest.mark.parametrize("times", [1e-30, 0.25, 4, 1e30])
def test_counts_that_the_noise_belies_are_not_used(trained, caplog, times):
    scan, per_unit = scanned(300, seed=7)
    denoise = trained.denoiser()
    expected = denoise(bare(scan)).data
    for result in [
        denoise(replace(scan, frames=(Frame(0, min(300 * times, 1e9)),))),
        denoise(bare(scan), counts=times * per_unit * float(scan.data.sum())),
        trained.denoiser({"counts_per_unit": times * per_unit})(scan),
    ]:
        np.testing.assert_array_equal(result.data, expected)
        assert "estimated, as its noise does not fit" in result.history[-1]
    (warning,) = (record for record in caplog.records if "counts_per_unit" in record.message)
    suggested = float(warning.message.split("suggests ")[1].split(",")[0])
    assert per_unit / 1.5 < suggested < per_unit * 1.5


@pytest.mark.filterwarnings("ignore:parsing config_file")
def test_the_option_gives_one_image_by_every_route(trained, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    scan, per_unit = scanned(300, seed=7)
    Path("in").mkdir()
    source, folder = write_volume(bare(scan), Path("in/scan.nii")), str(trained.folder)
    flags = ["--method", folder, "--counts-per-unit", str(per_unit)]
    assert not main(["denoise", str(source), "cli.nii", *flags])
    monai.bundle.run(
        config_file=str(trained.config_file("inference")),
        meta_file=str(trained.config_file("metadata")),
        bundle_root=folder,
        dataset_dir="in",
        output_dir="out",
        counts_per_unit=per_unit,
    )
    expected = Denoise(trained.folder, counts_per_unit=per_unit)(scan.data[None])[0]
    for file in ("cli.nii", "out/scan.nii"):
        np.testing.assert_allclose(read_volume(file).data, expected, atol=0.01)
    assert np.abs(Denoise(trained.folder)(scan.data[None])[0] - expected).max() > 0.1


@pytest.mark.parametrize(
    "inferer",
    [
        {"_target_": "SlidingWindowInferer", "roi_size": [32, 32, 32]},
        {"_target_": "lowpet.inferers.VolumeInferer", "tile_voxels": 8000},
    ],
)
def test_other_inferers_pass_the_counts_on(trained, levels, inferer):
    scan, per_unit = scanned(300, seed=7)
    for times in (0.8, 1.25):
        trained.denoiser({"inferer": inferer, "counts_per_unit": times * per_unit})(scan)
    fewer, more = np.split(np.array(levels), 2)
    assert np.median(fewer / more) == pytest.approx(1.25)


def test_a_study_takes_the_counts_from_the_cohort(trained, tiny_cohort, tmp_path, levels):
    for times in (0.8, 1.25):
        rows = [replace(s, counts=times * s.counts) for s in read_cohort(tiny_cohort).scans]
        (folder := tmp_path / str(times)).mkdir()
        places = {"dataset_dir": write_cohort(rows, folder), "output_dir": folder / "scores"}
        trained.build("evaluate", "validate#evaluator", places).run()
    fewer, more = np.split(np.array(levels), 2)
    assert np.median(fewer / more) == pytest.approx(1.25)


def test_the_shipped_weights_take_counts_from_the_option_alone():
    scan, per_unit = scanned(300, seed=7)
    shipped = open_bundle("nle_orsnet")
    unasked = shipped.denoiser()(scan, counts=per_unit * scan.data.sum())
    asked = shipped.denoiser({"counts_per_unit": per_unit})(scan)
    assert unasked.history[-1].endswith("; noise level estimated")
    assert asked.history[-1].endswith("; noise level from the given counts per unit")
    assert np.abs(asked.data - unasked.data).max() > 1


@pytest.mark.parametrize("value", [0, -1, math.nan, math.inf, "many"])
def test_a_value_that_is_no_count_is_refused(trained, value):
    with pytest.raises(InputError, match="must be a number above 0"):
        trained.denoiser({"counts_per_unit": value})


def test_a_bundle_that_cannot_use_the_option_refuses_it(trained, tmp_path):
    with pytest.raises(InputError, match="leave out --counts-per-unit"):
        Denoise("anydose", counts_per_unit=1)
    shutil.copytree(trained.folder, tmp_path / "copy", ignore=lambda *_: ["training.json"])
    with pytest.raises(InputError, match="not trained with a cohort's `counts`"):
        open_bundle(tmp_path / "copy").denoiser({"counts_per_unit": 1})
