import subprocess
import sys

import numpy as np

import lowpet
from lowpet.cli import main
from lowpet_data.formats import read_volume, write_volume
from support.cohorts import noisy_blobs

PROGRAM = """
import sys
from lowpet.cli import main
assert main() == 0
assert sys.modules["monai"] and not any(map(sys.modules.get, ["mlflow", "ignite", "pandas"]))
# Every shipped method's code loads without them.
import importlib
from lowpet.bundles import shipped_bundles
for bundle in shipped_bundles():
    for item in bundle.config("inference").values():
        if isinstance(item, dict) and "_target_" in item:
            importlib.import_module(item["_target_"].rpartition(".")[0])
"""


def test_the_program_denoises_the_same_without_monais_optional_packages(tmp_path):
    scan = write_volume(noisy_blobs()[0], tmp_path / "scan.nii")
    words = ["denoise", scan, tmp_path / "lean.nii", "--method", "gaussian", "--qc"]
    done = subprocess.run([sys.executable, "-c", PROGRAM, *words], capture_output=True, text=True)
    assert (done.returncode, done.stderr) == (0, "")
    lowpet.denoise(scan, tmp_path / "whole.nii", method="gaussian")
    lean, whole = (read_volume(tmp_path / name).data for name in ("lean.nii", "whole.nii"))
    np.testing.assert_array_equal(lean, whole)
    assert (tmp_path / "lean_qc.png").is_file()


def test_a_program_that_calls_lowpet_keeps_its_packages(tmp_path, monkeypatch):
    scan = write_volume(noisy_blobs()[0], tmp_path / "scan.nii")
    monkeypatch.delitem(sys.modules, "onnxruntime", raising=False)
    assert main(["denoise", str(scan), str(tmp_path / "out.nii"), "--method", "gaussian"]) == 0
    assert sys.modules.get("onnxruntime", "absent") is not None
