import shutil
import zipfile

import pytest

import lowpet
from lowpet import exporting
from lowpet.bundles import open_bundle
from lowpet_data.errors import InputError
from lowpet_data.outputs import staged
from support.cohorts import noisy_blobs
from support.folders import names, plant


def test_the_zip_is_a_working_bundle_without_the_users_other_files(tmp_path):
    folder = shutil.copytree(open_bundle("gaussian").folder, tmp_path / "my #1 $filter")
    (folder / "patient.nii").write_text("private")
    (archive,) = lowpet.export(folder, tmp_path / "out")["outputs"]
    with zipfile.ZipFile(archive) as content:
        content.extractall(tmp_path / "unzipped")
    unzipped = open_bundle(tmp_path / "unzipped" / folder.name)
    assert not (unzipped.folder / "patient.nii").exists()
    scan, _ = noisy_blobs()
    assert unzipped.denoiser()(scan).data.std() < scan.data.std()


def test_overwriting_leaves_no_network_from_an_earlier_export(tmp_path):
    with staged(tmp_path, overwrite=False) as earlier:
        plant(earlier, {"model.onnx": b"earlier"})
    (tmp_path / "notes.txt").write_text("mine")
    with pytest.raises(InputError, match="already exists"):
        lowpet.export("gaussian", tmp_path)
    lowpet.export("gaussian", tmp_path, overwrite=True)
    assert names(tmp_path) == ["gaussian.zip", "notes.txt"]


def test_onnx_can_be_left_out(tmp_path):
    outputs = lowpet.export("runet_2d", tmp_path / "out", onnx=False)["outputs"]
    assert [file.name for file in outputs] == ["model.ts", "runet_2d.zip"]


def test_bad_bundles_and_outputs_are_refused_with_nothing_written(tmp_path):
    folder = shutil.copytree(open_bundle("runet_2d").folder, tmp_path / "mine")
    (folder / "models" / "model.pt").write_bytes(b"PK cut off")
    for source, out, message in [
        ("no_such_method", tmp_path / "out", "unknown method"),
        (folder, tmp_path / "out", "damaged"),
        (folder, folder / "models" / "out", "inside the bundle"),
        ("gaussian", folder / "LICENSE", "is a file"),
    ]:
        with pytest.raises(InputError, match=message):
            lowpet.export(source, out)
    assert list(tmp_path.iterdir()) == [folder]


def test_a_method_that_the_export_would_change_is_not_exported():
    bundle = open_bundle("runet_2d")
    doubling = {"_target_": "Lambdad", "keys": "pred", "func": "$lambda image: 2 * image"}
    denoiser = bundle.denoiser({"postprocessing#transforms#1": doubling})
    with pytest.raises(InputError, match="differs from denoise's"):
        exporting.exported_models(bundle, denoiser, onnx=False)
