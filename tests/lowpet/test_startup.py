import json
import subprocess
import sys

import numpy as np
import pytest

import lowpet
from lowpet.cli import main
from lowpet_data.formats import read_volume, write_volume
from support.cohorts import noisy_blobs
from support.studies import gaussian_bundle

PROGRAM = """
import sys
from lowpet.cli import main
status = main()
print(*(name for name in ("ignite", "mlflow", "monai", "pandas", "torch") if sys.modules.get(name)))
sys.exit(status)
"""
BRIEF = {"network_def#widths": [8, 8], "epochs": 1, "steps_per_epoch": 1}


def loaded_by(*words):
    done = subprocess.run([sys.executable, "-c", PROGRAM, *words], capture_output=True, text=True)
    assert (done.returncode, done.stderr) == (0, "")
    return done.stdout.splitlines()[-1]


@pytest.fixture
def scan(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return write_volume(noisy_blobs()[0], tmp_path / "scan.nii")


def test_the_program_denoises_the_same_without_monais_optional_packages(scan, tmp_path):
    bundle = gaussian_bundle(tmp_path / "mine", 0.8)
    assert loaded_by("denoise", scan, "lean.nii", "--method", bundle, "--qc") == "monai torch"
    lowpet.denoise(scan, "whole.nii", method=bundle)
    np.testing.assert_array_equal(read_volume("lean.nii").data, read_volume("whole.nii").data)
    assert (tmp_path / "lean_qc.png").is_file()


def test_a_bundle_that_names_other_code_gets_every_package(scan, tmp_path):
    file = gaussian_bundle(tmp_path / "mine", 0.8) / "configs" / "inference.json"
    theirs = {"filter": {"_target_": "GaussianSmooth", "sigma": 1}}
    file.write_text(json.dumps(json.loads(file.read_text()) | theirs))
    assert "pandas" in loaded_by("denoise", scan, "out.nii", "--method", "mine")


@pytest.mark.parametrize(
    ("words", "packages"),
    [
        ("evaluate scan.nii scan.nii", ""),
        ("train runet_25d COHORT out --overlay brief.json", "ignite mlflow monai torch"),
        (
            "compare COHORT out --methods gaussian --folds 2 --no-tracking",
            "ignite monai pandas torch",
        ),
        ("export runet_25d out", "monai torch"),
    ],
)
def test_a_command_works_with_only_the_packages_that_it_uses(scan, tiny_cohort, words, packages):
    scan.with_name("brief.json").write_text(json.dumps(BRIEF))
    typed = [tiny_cohort if word == "COHORT" else word for word in words.split()]
    assert loaded_by(*typed) == packages


def test_a_program_that_calls_lowpet_keeps_its_packages(scan, monkeypatch):
    monkeypatch.delitem(sys.modules, "onnxruntime", raising=False)
    assert main(["denoise", str(scan), "out.nii", "--method", "gaussian"]) == 0
    assert sys.modules.get("onnxruntime", "absent") is not None
