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


def loaded_by(*words):
    done = subprocess.run([sys.executable, "-c", PROGRAM, *words], capture_output=True, text=True)
    assert (done.returncode, done.stderr) == (0, "")
    return done.stdout.splitlines()[-1]


@pytest.fixture
def scan(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return write_volume(noisy_blobs()[0], tmp_path / "scan.nii")


def test_a_shipped_method_denoises_the_same_without_monais_optional_packages(scan):
    assert loaded_by("denoise", scan, "lean.nii", "--method", "gaussian") == "ignite monai torch"
    lowpet.denoise(scan, "whole.nii", method="gaussian")
    np.testing.assert_array_equal(read_volume("lean.nii").data, read_volume("whole.nii").data)


def test_a_picture_needs_only_matplotlib_of_them(scan, tmp_path):
    words = ["denoise", scan, "out.nii", "--method", "gaussian", "--qc"]
    assert loaded_by(*words) == "ignite monai torch"
    assert (tmp_path / "out_qc.png").stat().st_size


def test_any_other_bundle_gets_every_package(scan, tmp_path):
    bundle = gaussian_bundle(tmp_path / "mine", 0.8)
    assert "pandas" in loaded_by("denoise", scan, "out.nii", "--method", bundle)


def test_a_command_that_needs_no_method_loads_no_torch(scan):
    assert loaded_by("evaluate", scan, scan) == ""


def test_a_program_that_calls_lowpet_keeps_its_packages(scan, monkeypatch):
    monkeypatch.delitem(sys.modules, "onnxruntime", raising=False)
    assert main(["denoise", str(scan), "out.nii", "--method", "gaussian"]) == 0
    assert sys.modules.get("onnxruntime", "absent") is not None
