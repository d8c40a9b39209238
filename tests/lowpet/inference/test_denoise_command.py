import json
import shutil
import tracemalloc
from dataclasses import replace

import numpy as np
import pytest
from matplotlib.image import imread
from scipy import ndimage

import lowpet
from lowpet.bundles import open_bundle, shipped_path
from lowpet.cli import main
from lowpet_data.errors import InputError
from lowpet_data.formats import read_volume, write_volume
from lowpet_data.volume import BQ_PER_ML, Frame, Volume
from support.cohorts import AFFINE, noisy_blobs


@pytest.fixture
def scan(tmp_path):
    return write_volume(replace(noisy_blobs()[0], units=BQ_PER_ML), tmp_path / "scan.nii")


def gaussian(source, out, **options):
    return lowpet.denoise(source, out, method="gaussian", **options)


def test_strength_blends_and_units_survive(scan, tmp_path):
    result = gaussian(scan, tmp_path / "out", strength=0.25, qc=True)
    assert [file.name for file in result["outputs"]] == ["out.nii", "out_qc.png"]
    before, after = read_volume(scan), read_volume(tmp_path / "out.nii")
    expected = 0.75 * before.data + 0.25 * ndimage.gaussian_filter(before.data, 0.6)
    np.testing.assert_allclose(after.data, expected, atol=1e-5)
    assert after.units == BQ_PER_ML
    assert after.history[0].startswith("denoised by lowpet gaussian at strength 0.25 [")
    assert imread(tmp_path / "out_qc.png").std() > 0.05


def test_a_tree_keeps_its_names_and_goes_on_past_a_bad_scan(scan, tmp_path, capsys):
    tree = tmp_path / "2024_01 #$"
    for name in ("a/low.nii.gz", "b/low.nii.gz", "b/other.hv", "c/low.nii"):
        write_volume(read_volume(scan), tree / name)
    (tree / "c/low.nii").write_bytes(scan.read_bytes()[:1000])
    out = tree / "clean"
    arguments = ["denoise", str(tree), str(out), "--method", "gaussian", "--json", "--overwrite"]
    for _ in range(2):
        assert main(arguments) == 1
        (failure,) = json.loads(capsys.readouterr().out)["failures"]
        assert "c/low.nii" in failure
        written = sorted(str(file.relative_to(out)) for file in out.rglob("[!.]*.*"))
        assert written == ["a/low.nii.gz", "b/low.nii.gz", "b/other.hv", "b/other.v"]


def test_nan_voxels_stay_where_they_are(tmp_path):
    volume = noisy_blobs()[0]
    volume.data[10, 10, 10] = np.nan
    denoised = open_bundle("gaussian").denoiser()(volume)
    np.testing.assert_array_equal(np.isnan(denoised.data), np.isnan(volume.data))


def test_frames_need_no_memory_beyond_the_result():
    frame = noisy_blobs()[0].data
    frames = tuple(Frame(10 * index, 10) for index in range(40))
    scan = Volume(np.asfortranarray(np.stack([frame] * 40, 3)), AFFINE, frames=frames)
    denoiser = open_bundle("gaussian").denoiser()
    tracemalloc.start()
    denoised = denoiser(scan)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert denoised.frames == frames
    assert peak < 1.5 * scan.data.nbytes


def test_a_ct_is_refused_but_negative_pet_is_not(tmp_path):
    body = noisy_blobs()[1] > 0.3
    ct = write_volume(
        Volume(np.where(body, 40, -1000).astype(np.int16), AFFINE), tmp_path / "ct.nii"
    )
    with pytest.raises(InputError, match=r"ct\.nii: this image is CT"):
        gaussian(ct, tmp_path / "out.nii")
    back_projected = Volume(
        np.float32(np.random.default_rng(0).normal(0, 1000, body.shape)), AFFINE
    )
    assert open_bundle("gaussian").denoiser()(back_projected).data.min() < 0


@pytest.mark.parametrize(
    ("source", "out", "options", "cause"),
    [
        ("missing.nii", "out.nii", [], "does not exist"),
        ("scan.nii", "scan.nii", ["--overwrite"], "also an input"),
        ("scan.nii", "taken.nii", [], "already exists"),
        ("scan.nii", "out.nii", ["--method", "unet"], "unknown method 'unet'"),
        ("scan.nii", "out.nii", ["--strength", "2"], "from 0 to 1"),
        ("scan.nii", "out.nii", ["--method", "gaussian", "--uncertainty"], "use anydose"),
        ("scan.nii", "out.nii", ["--method", "gaussian", "--anatomy", "scan.nii"], "no anatomical"),
        ("taken.nii", "out.nii", ["--method", "gaussian"], "is empty"),
    ],
)
def test_bad_input_is_named(scan, tmp_path, monkeypatch, capsys, source, out, options, cause):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "taken.nii").touch()
    assert main(["denoise", source, out, *options]) == 1
    assert cause in capsys.readouterr().err
    assert sorted(file.name for file in tmp_path.iterdir()) == ["scan.nii", "taken.nii"]


def test_weights_load_as_data_only(scan, tmp_path):
    import torch

    class RunsWhenLoaded:
        def __reduce__(self):
            return (tmp_path / "ran").touch, ()

    bundle = shutil.copytree(shipped_path("bundles") / "runet_25d", tmp_path / "copy")
    (bundle / "models").mkdir(exist_ok=True)
    torch.save({"weight": RunsWhenLoaded()}, bundle / "models" / "model.pt")
    with pytest.raises(InputError, match="holds more than tensors"):
        lowpet.denoise(scan, tmp_path / "out.nii", method=bundle)
    assert not (tmp_path / "ran").exists()
