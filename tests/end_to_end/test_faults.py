"""Kills, full disks and odd scans: inputs survive, nothing partial shows, and a rerun finishes."""

import json
import resource
import shutil
import signal
import socket
import sqlite3
import subprocess
import sys
from contextlib import closing, contextmanager
from pathlib import Path
from unittest import mock

import numpy as np
import pytest

import lowpet
from lowpet.bundles import open_bundle
from lowpet.cli import main
from lowpet.tracking.store import open_store
from lowpet_data.errors import InputError
from lowpet_data.formats import find_scans, read_volume, write_volume
from lowpet_data.outputs import scratch_folders, staged
from lowpet_data.simulation import simulate_listmode
from lowpet_data.volume import BQ_PER_ML, Volume
from support.cohorts import AFFINE, blob_cohort, noisy_blobs
from support.folders import names
from support.volumes import FRAMES, INJECTION

SCANNER = {"rings": 6, "ring_pitch_mm": 4, "crystals_per_ring": 64, "diameter_mm": 90}
SMALL = {"network_def#widths": [8, 8], "epochs": 1, "steps_per_epoch": 3, "device": "cpu"}
OUT = "$o #1"
COMMANDS = [
    ["denoise", "007/a.nii", OUT, "--uncertainty", "--qc"],
    ["convert", "007/a.nii", OUT],
    ["simulate", OUT, "--phantom", "cylinder", "--scanner", "tiny.json", "--counts", "1e5"],
    ["decimate", "1e5/one/bed1.l", OUT],
    ["reconstruct", "1e5/one", OUT, "--fraction", "0.5"],
    ["prepare", "1e5", OUT, "--realizations", "1"],
    ["train", "runet_25d", "$cohort #2", OUT, "--overlay", "small.json"],
    ["compare", "$cohort #2", OUT, "--methods", "gaussian"],
    ["validate", "007/a.nii", OUT, "--methods", "gaussian", "--diameters-mm", "3"],
    ["export", "runet_25d", OUT, "--no-onnx"],
]


@pytest.fixture(scope="module")
def inputs(tmp_path_factory):
    folder = tmp_path_factory.mktemp("inputs")
    (folder / "tiny.json").write_text(json.dumps(SCANNER))
    (folder / "small.json").write_text(json.dumps(SMALL))
    plan = {"phantoms": ["cylinder"], "subjects": 1, "counts": 2e5, "changes": {"bed_s": 1}}
    (name,) = simulate_listmode(folder / "1e5", scanner=folder / "tiny.json", **plan)
    (folder / "1e5" / name).rename(folder / "1e5" / "one")
    blob_cohort(folder / "$cohort #2", subjects=2)
    for seed, name in enumerate("abc"):
        write_volume(noisy_blobs(seed)[0], folder / "007" / f"{name}.nii")
    return folder


@pytest.fixture
def desk(inputs, tmp_path, monkeypatch):
    shutil.copytree(inputs, tmp_path, dirs_exist_ok=True)
    monkeypatch.chdir(tmp_path)
    return tmp_path


@pytest.fixture
def connections(monkeypatch):
    """Each address that the test tried to look up or reach. None is reached."""
    tried = []

    def refuse(*arguments, **_):
        tried.append(arguments)
        raise OSError("no network")

    for name in ("connect", "connect_ex", "sendto"):
        monkeypatch.setattr(socket.socket, name, refuse)
    monkeypatch.setattr(socket, "getaddrinfo", refuse)
    return tried


def files(folder):
    return {file: file.read_bytes() for file in folder.rglob("*") if file.is_file()}


@contextmanager
def disk_full_after(size):
    """No file can grow beyond `size` bytes."""
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (size, limits[1]))
    try:
        # Python would keep a module's bytecode that the limit had cut off.
        with mock.patch.object(sys, "dont_write_bytecode", True):
            yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)


@contextmanager
def interrupted_at_rename(number):
    """Ctrl-C or `kill`, just before that many files have been moved into place."""
    renames, replace = [], Path.replace

    def counted(source, target):
        renames.append(target)
        if len(renames) == number:
            raise KeyboardInterrupt
        return replace(source, target)

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(Path, "replace", counted)
        yield


@pytest.mark.parametrize("command", COMMANDS, ids=lambda command: command[0])
def test_a_stopped_command_leaves_nothing_and_a_rerun_finishes(command, desk, capsys, connections):
    before = files(desk)
    untracked = ["--no-tracking"] * (command[0] in ("train", "compare", "validate"))
    with interrupted_at_rename(1):
        assert main(command + untracked) == 130
    assert files(desk) == before
    with disk_full_after(2000):
        status = main(command + untracked)
    assert status == 1
    assert "make room" in capsys.readouterr().err
    assert files(desk) == before

    assert main(command) == 0
    after = files(desk)
    assert after.items() > before.items()
    assert all(file.relative_to(desk).parts[0].startswith(OUT) for file in after.keys() - before)
    assert connections == []


def test_a_scans_results_wait_for_each_other(desk, monkeypatch):
    def fail(*_):
        raise OSError("no picture")

    monkeypatch.setattr("lowpet.inference.picture.write_qc_picture", fail)
    assert main(COMMANDS[0]) == 1
    assert not list(desk.glob(f"{OUT}*"))


def test_a_stopped_tree_resumes_only_with_the_same_settings(desk, capsys):
    command = ["denoise", "007", "out", "--method", "gaussian"]
    with interrupted_at_rename(3):
        assert main(command) == 130
    (first,) = find_scans(desk / "out")
    written = first.stat().st_ino
    assert main([*command, "--strength", "0.5"]) == 1
    assert "already exists" in capsys.readouterr().err
    assert main(command) == 0
    assert names(first.parent) == ["a.nii", "b.nii", "c.nii"]
    assert first.stat().st_ino == written
    assert main(command) == 1


def test_a_stopped_tree_redoes_what_another_run_has_replaced(desk):
    command = ["denoise", "007", "out", "--method", "gaussian"]
    for options in ([], ["--strength", "0.5", "--overwrite"]):
        with interrupted_at_rename(3):
            assert main([*command, *options]) == 130
    assert main(command) == 0
    assert "strength" not in read_volume("out/a.nii").history[0]


@pytest.mark.parametrize("kill", [signal.SIGTERM, signal.SIGKILL])
def test_what_a_signal_leaves_is_hidden_and_is_cleared_by_the_rerun(desk, kill):
    (desk / "out").mkdir()
    command = ["decimate", "1e5/one/bed1.l", "out", "--realizations", "1"]
    program = (
        "import os, pathlib, sys; from lowpet.cli import main;"
        f"pathlib.Path.replace = lambda *_: os.kill(os.getpid(), {kill.value}); sys.exit(main())"
    )
    status = subprocess.run([sys.executable, "-c", program, *command]).returncode
    killed = kill == signal.SIGKILL
    assert status == (-kill if killed else 130)
    assert names(desk / "out") == []
    assert len(scratch_folders(desk / "out")) == killed
    assert main(command) == 0
    assert names(desk / "out") == ["bed1_r1.l", "bed1_r1.l.hdr"]
    assert scratch_folders(desk / "out") == []


def test_a_running_commands_scratch_is_left_alone(tmp_path):
    with staged(tmp_path / "out", overwrite=True) as first:
        first.write_text("first")
        with staged(tmp_path / "out", overwrite=True) as second:
            second.write_text("second")
    assert (tmp_path / "out").read_text() == "first"


WORKERS = """
import os, time
from lowpet_data.parallel.jobs import run_jobs

for _ in run_jobs(time.sleep, [0, 40, 40], workers=2):
    os.kill(os.getpid(), 9)
"""


def test_workers_end_with_a_killed_parent():
    # The output is open until the last worker has gone.
    done = subprocess.run([sys.executable, "-c", WORKERS], capture_output=True, timeout=30)
    assert done.returncode == -signal.SIGKILL


def test_a_store_whose_making_was_cut_short_is_made_again(tmp_path, monkeypatch):
    database = tmp_path / "mlflow.db"
    monkeypatch.setenv("MLFLOW_TRACKING_URI", f"sqlite:///{database}")
    with pytest.raises(InputError, match="--no-tracking"), disk_full_after(200_000):
        open_store()
    assert not database.exists()
    open_store()
    with closing(sqlite3.connect(database)) as store:
        assert ("lowpet",) in store.execute("select name from experiments").fetchall()


def test_a_damaged_store_is_named(tmp_path, monkeypatch):
    (tmp_path / "notes.db").write_text("not a database " * 20)
    monkeypatch.setenv("MLFLOW_TRACKING_URI", f"sqlite:///{tmp_path}/notes.db")
    with pytest.raises(InputError, match=r"notes\.db cannot be used: file is not a database"):
        open_store()


@pytest.mark.parametrize("ending", [".nii.gz", ".dcm", ".img", ".hv"])
def test_a_dynamic_scan_in_each_format_keeps_its_frames_activity(tmp_path, ending):
    frame = noisy_blobs(shape=(14, 12, 10))[0].data
    data = np.stack([0 * frame, 100 * frame, 1e4 * frame], 3)
    scan = write_volume(Volume(data, AFFINE, BQ_PER_ML, FRAMES, INJECTION), tmp_path / f"a{ending}")
    outputs = lowpet.denoise(scan, tmp_path / "123", uncertainty=True)["outputs"]
    clean, deviation = map(read_volume, outputs)
    assert (clean.units, clean.frames) == (deviation.units, deviation.frames) == (BQ_PER_ML, FRAMES)
    np.testing.assert_allclose(clean.data.sum((0, 1, 2)), data.sum((0, 1, 2)), rtol=1e-3)
    empty, weak, strong = deviation.data.mean((0, 1, 2))
    assert empty < 1e-9 * weak
    assert strong == pytest.approx(100 * weak, rel=0.01)


@pytest.mark.parametrize("method", ["anydose", "runet_25d"])
def test_a_constant_image_keeps_its_level_and_its_nan(method):
    image = np.full((12, 12, 12), 5, np.float32)
    denoise = open_bundle(method).denoiser()
    np.testing.assert_allclose(denoise(Volume(image, AFFINE)).data, 5)
    image[0] = np.nan
    result = denoise(Volume(image, AFFINE)).data
    np.testing.assert_array_equal(np.isnan(result), np.isnan(image))
    assert np.nanmean(result) == pytest.approx(5, rel=0.05)


def test_a_plain_unet_does_not_darken_tissue_at_the_edge_of_a_crop():
    crop = np.float32(np.random.default_rng(0).poisson(50, (24, 24, 12)))
    result = open_bundle("unet_25d").denoiser()(Volume(crop, AFFINE)).data
    assert result[[0, -1]].mean() == pytest.approx(50, rel=0.05)


def test_a_ct_in_a_cohort_is_named_before_training(desk):
    body = noisy_blobs()[1] > 0.3
    ct = Volume(np.where(body, 40, -1000).astype(np.float32), AFFINE)
    write_volume(ct, "$cohort #2/blob0_full.nii", overwrite=True)
    with pytest.raises(InputError, match=r"row 2: image .*blob0_full\.nii is CT"):
        lowpet.train("gaussian", "$cohort #2", "out", tracking=False)


@pytest.mark.parametrize("setting", [{"epochs": 0}, {"batch_size": "four"}, {"patch_size": 32}])
def test_an_impossible_setting_is_named(desk, setting):
    with pytest.raises(InputError, match=next(iter(setting))):
        lowpet.train("runet_25d", "$cohort #2", "out", overlay=SMALL | setting, tracking=False)


def test_an_overlay_can_swap_the_network(desk):
    network = open_bundle("anydose").config("train")["network_def"] | {"widths": [8, 8, 8]}
    overlay = {"network_def": network, "patch_size": [8, 8, 8], "epochs": 1, "steps_per_epoch": 1}
    overlay["loss"] = open_bundle("anydose").config("train")["loss"]
    lowpet.train("runet_25d", "$cohort #2", "out", overlay=overlay, tracking=False)
    assert type(open_bundle("out").denoiser().network).__name__ == "AnyDoseNet"


def test_overwriting_with_a_bundle_spares_folders_that_are_not_a_bundles(desk):
    (desk / "docs").mkdir()
    (desk / "docs" / "thesis.tex").write_text("mine")
    lowpet.train("gaussian", "$cohort #2", desk, tracking=False, overwrite=True)
    assert (desk / "docs" / "thesis.tex").read_text() == "mine"


def test_an_image_says_that_its_bundle_was_retrained(desk):
    lowpet.train("gaussian", "$cohort #2", "tuned", tracking=False)
    lowpet.denoise("007/a.nii", "out.nii", method="tuned")
    (step,) = read_volume("out.nii").history
    assert step.startswith("denoised by lowpet gaussian (retrained) [")
    assert "bundle tuned" in step


@pytest.mark.parametrize("factor", [1e30, 1e-35])
def test_values_that_no_unit_explains_are_refused(factor):
    scan = Volume(noisy_blobs()[0].data * np.float32(factor), AFFINE)
    with pytest.raises(InputError, match="byte order"):
        open_bundle("gaussian").denoiser()(scan)
