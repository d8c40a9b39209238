import csv
import json
import os
import subprocess
import sys

import numpy as np
import pytest
import torch
from ignite.engine import Events
from scipy import ndimage, optimize

import lowpet
from lowpet.bundles import open_bundle, shipped_path
from lowpet.metrics import nrmse
from lowpet_data.cohort import read_cohort
from lowpet_data.errors import InputError
from lowpet_data.formats import read_volume
from support.cohorts import blob_cohort, noisy_blobs

SMALL = {"network_def#widths": [8, 8], "patch_size": [16, 16, 3], "epochs": 1, "device": "cpu"}
SPY = """
import torch
from ignite.engine import Events

class Spy:
    def attach(self, engine):
        engine.add_event_handler(Events.ITERATION_COMPLETED, self.save)

    def save(self, engine):
        weights = [each.detach() for each in engine.network.parameters()]
        seen = {"weights": weights, "image": engine.state.batch[0]["image"]}
        torch.save(seen, f"{engine.state.rank}.pt")
"""


def train(cohort, out, steps=4, *, tracking=False, init=None, **settings):
    overlay = {**SMALL, "steps_per_epoch": steps, **settings}
    return lowpet.train("runet_25d", cohort, out, overlay=overlay, tracking=tracking, init=init)


def runs_named(store, name):
    experiment = store.get_experiment_by_name("lowpet").experiment_id
    return store.search_runs([experiment], f"run_name = '{name}'")


@pytest.fixture(scope="module")
def trained(tiny_cohort, tmp_path_factory):
    out = tmp_path_factory.mktemp("trained") / "my #1 $bundle"
    train(tiny_cohort, out, 80, learning_rate=0.01)
    return open_bundle(out)


def test_the_new_bundle_denoises_an_unseen_scan_and_states_its_recipe(trained):
    scan, truth = noisy_blobs(seed=99)
    assert nrmse(trained.denoiser()(scan).data, truth) < 0.7 * nrmse(scan.data, truth)
    assert trained.config("inference")["network_def"]["widths"] == [8, 8]
    assert trained.config("train")["learning_rate"] == 0.01
    weights = torch.load(trained.folder / "models" / "model.pt", weights_only=True)
    assert weights["head.weight"].dtype == torch.float16


def test_a_bundle_knows_its_subjects_but_keeps_no_name_or_path(trained, tiny_cohort, tmp_path):
    assert trained.trained_on(read_cohort(tiny_cohort)) == ["blob0", "blob1", "blob2"]
    assert trained.trained_on(read_cohort(blob_cohort(tmp_path, seed=1))) == []
    for file in trained.folder.rglob("*.*"):
        assert b"blob0" not in file.read_bytes()
        assert str(tiny_cohort).encode() not in file.read_bytes()


def test_fine_tuning_never_ends_worse_and_remembers_earlier_subjects(trained, tmp_path):
    cohort = blob_cohort(tmp_path / "cohort", seed=1)
    result = train(cohort, tmp_path / "tuned", init=trained.folder, learning_rate=5.0)
    assert result["best_step"] == 0
    assert len(open_bundle(tmp_path / "tuned").training["subjects"]) == 6


def test_fine_tuning_improves_on_the_weights_that_it_starts_from(tiny_cohort, tmp_path):
    start = train(tiny_cohort, tmp_path / "start", 10, learning_rate=0.01)
    train(tiny_cohort, tmp_path / "tuned", 40, init=tmp_path / "start", learning_rate=0.01)
    still = train(tiny_cohort, tmp_path / "still", 1, init=tmp_path / "start", learning_rate=0)
    assert still["val_loss"] == pytest.approx(start["val_loss"], rel=0.01)
    scan, truth = noisy_blobs(seed=99)
    before, after = (open_bundle(tmp_path / name).denoiser()(scan) for name in ("start", "tuned"))
    assert nrmse(after.data, truth) < 0.95 * nrmse(before.data, truth)


def test_batch_norms_keep_their_statistics_once_frozen(tiny_cohort, tmp_path):
    places = {"dataset_dir": tiny_cohort, "output_dir": tmp_path / "out"}
    settings = SMALL | places | {"steps_per_epoch": 8, "scheduler#freeze_norms_after": 0.5}
    trainer = open_bundle("runet_25d").build("train", "train#trainer", settings)
    norm = next(m for m in trainer.network.modules() if isinstance(m, torch.nn.BatchNorm2d))
    seen = []
    trainer.on(Events.ITERATION_COMPLETED)(lambda: seen.append(int(norm.num_batches_tracked)))
    trainer.run()
    assert seen == [1, 2, 3, 4, 4, 4, 4, 4]


def test_a_time_budget_ends_training(tiny_cohort, tmp_path):
    assert train(tiny_cohort, tmp_path / "out", 10**9, minutes=0.005)["steps"] < 10**4


def test_each_training_is_its_own_run_and_a_diverging_one_fails(tiny_cohort, tmp_path, store):
    train(tiny_cohort, tmp_path / "good", tracking=True)
    with pytest.raises(InputError, match="lower learning_rate"):
        train(tiny_cohort, tmp_path / "bad", 40, tracking=True, learning_rate=1e30)
    (failed,), (finished,) = runs_named(store, "train bad"), runs_named(store, "train good")
    assert finished.data.params["method"] == "runet_25d"
    assert open_bundle(tmp_path / "good").training["mlflow_run"] == finished.info.run_id
    held = store.download_artifacts(finished.info.run_id, "bundle")
    assert open_bundle(held).digest() == open_bundle(tmp_path / "good").digest()
    assert (failed.info.status, finished.info.status) == ("FAILED", "FINISHED")
    assert finished.data.params["network.widths"] == "[8, 8]"
    assert store.get_metric_history(finished.info.run_id, "val_nrmse")[-1].step == 4
    assert [entry.name for entry in tmp_path.iterdir()] == ["good"]


def test_mistakes_are_named(trained, tiny_cohort, tmp_path):
    with pytest.raises(InputError, match="did you mean 'batch_size'"):
        train(tiny_cohort, tmp_path / "out", batchsize=2)
    with pytest.raises(InputError, match="depth"):
        train(tiny_cohort, tmp_path / "out", **{"network_def#depth": 2})
    with pytest.raises(InputError, match="same network_def"):
        train(tiny_cohort, tmp_path / "out", init=trained.folder, **{"network_def#slices": 1})
    with pytest.raises(InputError, match="also an input"):
        lowpet.train(trained.folder, tiny_cohort, trained.folder, overwrite=True)
    assert not any(tmp_path.iterdir())


def test_tuning_finds_the_sigma_that_scipy_does(tiny_cohort, tmp_path, store):
    scans = [pair.low for pair in read_cohort(tiny_cohort).pairs()]
    sets = [[read_volume(f).data for f in (s.image, s.noise_free, s.mask)] for s in scans]

    def error(sigma):
        return np.mean([nrmse(ndimage.gaussian_filter(x, sigma), y, m > 0) for x, y, m in sets])

    best = optimize.minimize_scalar(error, bounds=(0.2, 3)).x
    lowpet.train("gaussian", tiny_cohort, tmp_path / "tuned")
    tuned = open_bundle(tmp_path / "tuned").config("inference")["filter"]
    assert tuned["sigma_voxels"] == pytest.approx(best, rel=0.04)
    shown = store.get_run(open_bundle(tmp_path / "tuned").training["mlflow_run"]).data.metrics
    assert shown["sigma_voxels"] == tuned["sigma_voxels"] != shown["trial_sigma_voxels"]


@pytest.mark.filterwarnings("ignore:parsing config_file")
def test_monai_trains_and_evaluates_with_tracking(tiny_cohort, tmp_path, store):
    from monai.bundle import run

    def run_config(root, name, out, **settings):
        tracking = str(shipped_path("mlflow") / "tracking.json")
        folders = {
            "bundle_root": str(root),
            "dataset_dir": str(tiny_cohort),
            "output_dir": str(out),
        }
        run(config_file=f"{root}/configs/{name}.json", tracking=tracking, **folders, **settings)

    shipped = open_bundle("runet_25d").folder
    run_config(shipped, "train", tmp_path / "new", **SMALL, steps_per_epoch=2)
    assert open_bundle(tmp_path / "new").config("train")["train"]["handlers"] == []
    assert runs_named(store, "train new")[0].data.params["network.widths"] == "[8, 8]"
    tiny_cohort = blob_cohort(tmp_path / "unseen", seed=1)
    run_config(tmp_path / "new", "evaluate", tmp_path / "scores")
    with (tmp_path / "scores" / "metrics.csv").open() as file:
        rows = list(csv.DictReader(file))
    logged = runs_named(store, "evaluate new")[0].data.metrics["nrmse"]
    assert logged == pytest.approx(np.mean([float(row["nrmse"]) for row in rows]), rel=1e-5)


def test_two_torchrun_processes_share_gradients_one_run_and_one_bundle(
    tiny_cohort, tmp_path, store
):
    (tmp_path / "spy.py").write_text(SPY)
    overlay, spy = tmp_path / "small.json", {"train#handlers": [{"_target_": "spy.Spy"}]}
    overlay.write_text(json.dumps(SMALL | spy | {"steps_per_epoch": 6}))
    torchrun = [sys.executable, "-m", "torch.distributed.run", "--nproc-per-node", "2"]
    loopback = ["--local-addr", "127.0.0.1", "--rdzv-backend", "c10d", "--rdzv-conf"]
    loopback += ["store_type=file", "--rdzv-endpoint", tmp_path / "rendezvous"]
    command = ["-m", "lowpet", "train", "runet_25d", tiny_cohort, tmp_path / "shared"]
    done = subprocess.run(
        [*torchrun, *loopback, *command, "--overlay", overlay],
        env=os.environ | {"GLOO_SOCKET_IFNAME": "lo0" if sys.platform == "darwin" else "lo"},
        cwd=tmp_path,
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0, done.stderr
    assert len(runs_named(store, "train shared")) == 1
    first, second = (torch.load(tmp_path / f"{rank}.pt") for rank in (0, 1))
    assert not torch.equal(first["image"], second["image"])
    torch.testing.assert_close(first["weights"], second["weights"])
    scan = noisy_blobs()[0]
    assert not np.allclose(open_bundle(tmp_path / "shared").denoiser()(scan).data, scan.data)
