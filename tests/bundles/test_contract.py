"""The promises that every folder in bundles/ keeps."""

import json
import re
import zipfile
from dataclasses import replace

import monai.bundle
import nibabel as nib
import numpy as np
import onnxruntime
import pytest
import torch

import lowpet
from lowpet.bundles import open_bundle
from lowpet.bundles.bundle import WEIGHTS
from lowpet.cli import main
from lowpet.metrics import nrmse
from lowpet_data.boxes import bounding_box
from lowpet_data.cohort import read_cohort
from lowpet_data.errors import InputError, causes
from lowpet_data.formats import read_volume, write_volume
from lowpet_data.simulation import simulate_cohort
from support.cohorts import noisy_blobs

OBLIQUE = np.array([[0, -1.2, 0.1, 30], [0.9, 0, 0, -12], [0, 0.1, 2, 5], [0, 0, 0, 1]])


@pytest.fixture(scope="module")
def scan():
    return replace(noisy_blobs(shape=(21, 18, 11))[0], affine=OBLIQUE)


@pytest.fixture(scope="module")
def simulated_mouse(tmp_path_factory):
    """Twelve slices from the trunk of a mouse that no bundle has seen, at a tenth of the counts."""
    plan = {"seed": 9100, "beds": 1, "counts": 2.5e7, "changes": {"margin_mm": 4}}
    folder = tmp_path_factory.mktemp("mouse") / "cohort"
    low = (
        read_cohort(simulate_cohort(folder, fractions=[0.1], realizations=1, **plan)).pairs()[0].low
    )
    noisy, truth, mask = (read_volume(file) for file in (low.image, low.noise_free, low.mask))
    box = *bounding_box(mask.data > 0, 2)[:2], slice(18, 30)
    return replace(noisy, data=noisy.data[box]), truth.data[box], mask.data[box] > 0


def files_of(bundle, config):
    return {
        "config_file": str(bundle.config_file(config)),
        "meta_file": str(bundle.config_file("metadata")),
        "bundle_root": str(bundle.folder),
    }


def has_weights(bundle):
    return (bundle.folder / WEIGHTS).is_file()


def test_it_has_what_the_model_zoo_asks_for(bundle):
    metadata = bundle.config("metadata")
    assert metadata["name"] == bundle.name
    assert metadata["version"] in metadata["changelog"]
    assert "Apache License" in (bundle.folder / "LICENSE").read_text()
    card = (bundle.folder / "docs" / "README.md").read_text()
    assert card.startswith(f"# {bundle.name}")
    if has_weights(bundle):
        assert "simulated" in card.lower()
        assert (bundle.folder / WEIGHTS).stat().st_size < 25e6
        weights = torch.load(bundle.folder / WEIGHTS, weights_only=True).values()
        assert {each.dtype for each in weights if each.ndim > 1} == {torch.float16}


@pytest.mark.filterwarnings("ignore:No hash value provided")
def test_monai_verifies_its_metadata(bundle, public_data):
    schema = public_data / "monai-schema" / "meta_schema_20240725.json"
    monai.bundle.verify_metadata(str(bundle.config_file("metadata")), str(schema))


def test_monai_verifies_its_network(bundle):
    files = files_of(bundle, "inference")
    monai.bundle.verify_net_in_out("network_def", device="cpu", any=12, **files)


def test_monai_finds_its_properties(bundle, tiny_cohort, tmp_path):
    places = {"dataset_dir": str(tiny_cohort), "output_dir": str(tmp_path / "out")}
    for config, kind in [("inference", "infer"), ("train", "train")][: 1 + bundle.learns]:
        files = files_of(bundle, config) | places
        workflow = monai.bundle.ConfigWorkflow(workflow_type=kind, **files)
        workflow.initialize()
        assert workflow.check_properties() == []


@pytest.mark.filterwarnings("ignore:parsing config_file")
def test_cli_bundle_and_python_give_one_image_on_the_inputs_grid(
    bundle, scan, tmp_path, monkeypatch
):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "in").mkdir()
    source = write_volume(scan, tmp_path / "in" / "scan.nii")
    assert not main(["denoise", str(source), "cli.nii", "--method", str(bundle.folder)])
    lowpet.denoise(source, "python.nii", method=bundle.folder)
    monai.bundle.run(dataset_dir="in", output_dir="out", **files_of(bundle, "inference"))
    first, *others = (nib.load(name) for name in ("cli.nii", "python.nii", "out/scan.nii"))
    for other in others:
        np.testing.assert_array_equal(other.dataobj, first.dataobj)
    for image in (first, *others):
        assert image.shape == scan.data.shape
        np.testing.assert_allclose(image.affine, OBLIQUE, atol=1e-5)
    assert np.abs(first.get_fdata() - scan.data).max() > 1e-3
    assert first.get_fdata().sum() == pytest.approx(scan.data.sum(), rel=0.03)


def test_it_lowers_the_error_of_a_simulated_scan(bundle, simulated_mouse):
    noisy, truth, mask = simulated_mouse
    assert nrmse(bundle.denoiser()(noisy).data, truth, mask) < 0.85 * nrmse(noisy.data, truth, mask)


def test_its_inference_reads_like_the_model_zoos(bundle):
    config = bundle.config("inference")
    assert json.loads(bundle.config_file("inference").read_text()) == config
    stock = {"dataloader": "DataLoader", "evaluator": "SupervisedEvaluator"}
    stock |= {"preprocessing": "Compose", "postprocessing": "Compose"}
    assert {item: config[item]["_target_"] for item in stock} == stock
    steps = [step["_target_"] for step in config["postprocessing"]["transforms"]]
    assert steps[-1] == "lowpet.transforms.SavePETd"
    assert ("lowpet.transforms.RestoreSpotsd" in steps) == ("filter" not in config)
    assert config.get("check_removed", True)
    for name in re.findall(r'"lowpet\.([\w.]+)"', json.dumps(config)):
        module, part = name.split(".")
        assert part in getattr(lowpet, module).__all__


def test_scaling_the_input_scales_the_output(bundle, scan):
    denoise = bundle.denoiser()
    expected = denoise(scan).data
    for factor in (0, 1.3e-6, 7e5):
        result = denoise(replace(scan, data=factor * scan.data)).data
        np.testing.assert_allclose(result, factor * expected, atol=1e-4 * factor * expected.max())


@pytest.mark.parametrize("shape", [(1, 1, 1), (9, 7, 1), (2, 37, 3)])
def test_any_shape_goes_in_and_comes_out(bundle, scan, shape):
    image = np.random.default_rng(0).poisson(30, shape).astype(np.float32)
    result = bundle.denoiser()(replace(scan, data=image)).data
    assert result.shape == shape
    assert np.isfinite(result).all()


def test_exports_give_what_denoise_gives_and_only_real_networks_are_exported(bundle, tmp_path):
    out = tmp_path / "exports"
    # ONNX takes many seconds, and these have the class of runet_25d.
    onnx = bundle.name not in ("unet_2d", "unet_25d", "runet_2d", "pt_wgan")
    result = lowpet.export(bundle.folder, out, onnx=onnx)
    with zipfile.ZipFile(out / f"{bundle.name}.zip") as archive:
        for file in filter(lambda path: path.is_file(), bundle.folder.rglob("*")):
            assert archive.read(str(file.relative_to(bundle.folder.parent))) == file.read_bytes()
    if not has_weights(bundle):
        assert list(out.glob("[!.]*")) == result["outputs"] == [out / f"{bundle.name}.zip"]
        assert "no fixed network" in result["note"]
        return
    monai.bundle.ckpt_export(filepath=str(out / "monai.ts"), **files_of(bundle, "inference"))
    scan = noisy_blobs(shape=(19, 41, 6), counts=3)[0]
    scan = replace(scan, data=np.pad(4e4 * scan.data, [(7, 0), (0, 0), (0, 2)], constant_values=9))
    denoiser, image = bundle.denoiser({"device": "cpu"}), torch.from_numpy(scan.data)[None, None]
    expected = denoiser.with_uncertainty(scan) if denoiser.gives_uncertainty else [denoiser(scan)]
    configs = {"inference.json": ""}
    scripted = torch.jit.load(out / "model.ts", _extra_files=configs)
    assert json.loads(configs["inference.json"]) == bundle.config("inference")
    with torch.no_grad():
        pairs = [(scripted(image), expected[0])]
        network = torch.jit.load(out / "monai.ts")
        torch.testing.assert_close(network(image), denoiser.network(image), rtol=0, atol=10)
    if onnx:
        session = onnxruntime.InferenceSession(out / "model.onnx")
        pairs += zip(session.run(None, {"image": image.numpy()}), expected, strict=True)
    for exported, volume in pairs:
        np.testing.assert_allclose(exported[0, 0], volume.data, atol=1e-3 * scan.data.max())


@pytest.mark.filterwarnings("ignore:parsing config_file")
def test_a_switch_typed_as_false_for_monais_runner_is_off(scan, tmp_path, monkeypatch):
    """Its command line passes `--overwrite false` on as that text."""
    monkeypatch.chdir(tmp_path)
    write_volume(replace(scan, data=np.stack([scan.data] * 2, 3)), tmp_path / "scan.nii")
    off = dict.fromkeys(["overwrite", "uncertainty", "qc", "joint_frames"], "false")
    settings = {"dataset_dir": "scan.nii", **files_of(open_bundle("anydose"), "inference"), **off}
    monai.bundle.run(output_dir="out", **settings)
    assert {file.stem for file in (tmp_path / "out").glob("scan*")} == {"scan"}
    assert "together" not in read_volume(tmp_path / "out/scan.nii").history[-1]
    with pytest.raises(RuntimeError) as error:
        monai.bundle.run(output_dir="out", **settings)
    assert any("overwrite" in str(each) for each in causes(error.value) if type(each) is InputError)
