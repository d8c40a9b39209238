"""What users stored with version 0.1.0 opens whole."""

import importlib
import json
import re
import runpy
import shutil
import sys
from pathlib import Path

import monai.bundle
import pytest

import lowpet
from lowpet.bundles import open_bundle, shipped_bundles
from lowpet.tracking.store import open_store
from lowpet_data.cohort import read_cohort
from lowpet_data.text.json_files import read_json, write_json
from support.released import OVERLAYS, unpacked


@pytest.fixture(autouse=True)
def desk(tmp_path, monkeypatch):
    monkeypatch.chdir(unpacked(tmp_path))


def trainer_of(folder, **overrides):
    places = {"dataset_dir": Path("cohort"), "output_dir": Path("out")}
    return open_bundle(Path(folder)).build("train", "train#trainer", places | overrides)


@pytest.mark.parametrize("method", OVERLAYS)
def test_a_bundle_is_as_good_as_it_was_and_trains_on(method):
    lowpet.denoise("cohort/blob0_low.nii", "out.nii", method=Path(method))
    error = lowpet.evaluate("out.nii", "cohort/blob0_full.nii")["nrmse"]
    then = read_json(Path("nrmse.json"))[method]
    # This pt_wgan is barely trained, and gains much from having its activity kept.
    assert error < then if method == "pt_wgan" else error == pytest.approx(then, rel=5e-3)
    init = None if method == "gaussian" else Path(method)
    result = lowpet.train(Path(method), "cohort", "again", init=init, tracking=False)
    assert result["cohort_subjects"] == 2
    assert read_json(Path("again/configs/train.json")) == open_bundle("again").config("train")


@pytest.mark.parametrize("method", OVERLAYS)
def test_a_bundles_evaluation_is_todays_and_knows_its_subjects(method):
    bundle = open_bundle(Path(method))
    assert bundle.config("evaluate") == open_bundle(method).config("evaluate")
    assert bundle.trained_on(read_cohort("cohort")) == ["blob0", "blob1"]


def test_the_users_settings_are_kept():
    plain, gan, tuned = (open_bundle(Path(method)).config("train") for method in OVERLAYS)
    assert plain["loss"] == {"_target_": "torch.nn.MSELoss"}
    assert (plain["validator"]["batches"], plain["scheduler"]["freeze_norms_after"]) == (2, 0.5)
    assert (gan["adversary"]["mae_weight"], gan["init"]) == (7, None)
    assert tuned["train"]["trainer"]["ranges"] == {"sigma_voxels": [0.3, 0.9]}
    assert open_bundle(Path("pt_wgan")).config("paper") == open_bundle("pt_wgan").config("paper")


def test_a_copy_made_by_hand_keeps_its_own_classes_and_items():
    shutil.rmtree("runet_25d/models")
    file = Path("runet_25d/configs/train.json")
    config = read_json(file)
    config["network_def"] = {"_target_": "torch.nn.Conv3d", "in_channels": 1, "out_channels": 1}
    config["network_def"]["kernel_size"] = 1
    config["budget"], config["train"]["trainer"]["max_epochs"] = 2, "$@budget * @epochs"
    sgd = {"_target_": "torch.optim.SGD", "params": "$@network_def.parameters()", "lr": 0.01}
    config["train"]["trainer"]["optimizer"] = sgd
    write_json(config, file)
    trainer = trainer_of("runet_25d")
    trainer.run()
    assert [type(trainer.network).__name__, type(trainer.optimizer).__name__] == ["Conv3d", "SGD"]
    assert open_bundle("out").training["steps"] == 6


@pytest.mark.filterwarnings("ignore:parsing config_file")
def test_one_command_rewrites_bundles_for_monais_runner(monkeypatch):
    before = Path("pt_wgan/configs/train.json").read_text()
    monkeypatch.setattr(sys, "argv", ["migrate", *OVERLAYS])
    for _ in range(2):
        runpy.run_module("lowpet.migrate", run_name="__main__")
    assert Path("pt_wgan/configs/format_1/train.json").read_text() == before
    for method in OVERLAYS:
        places = {"bundle_root": method, "dataset_dir": "cohort", "output_dir": f"new_{method}"}
        monai.bundle.run(config_file=f"{method}/configs/train.json", **places)
        assert open_bundle(f"new_{method}").training["format"] == 2


def test_shipped_recipes_need_no_migration_and_name_only_public_classes():
    public = ("handlers", "inferers", "losses", "networks", "training", "transforms")
    names = {
        f"lowpet.{module}.{name}"
        for module in public
        for name in importlib.import_module(f"lowpet.{module}").__all__
    }
    for bundle in (bundle for bundle in shipped_bundles() if bundle.learns):
        text = bundle.config_file("train").read_text()
        assert json.loads(text) == bundle.config("train")
        assert set(re.findall(r'"(lowpet\.[\w.]+)"', text)) <= names


def test_a_store_keeps_its_runs_and_files_in_another_folder(monkeypatch, tmp_path):
    monkeypatch.delenv("MLFLOW_TRACKING_URI")
    lowpet.train("gaussian", "cohort", "new")
    client, experiment = open_store()
    runs = {run.info.run_name: run for run in client.search_runs([experiment])}
    assert set(runs) == {"compare", "train new", *(f"train {method}" for method in OVERLAYS)}
    assert runs["train runet_25d"].data.params["network.widths"] == "[4, 4]"
    for name, file in [("compare", "nrmse.json"), ("train new", "bundle")]:
        assert runs[name].info.artifact_uri.startswith(tmp_path.as_uri())
        assert [each.path for each in client.list_artifacts(runs[name].info.run_id)] == [file]
