"""lowpet inside a MONAI user's own code."""

import pickle

import numpy as np
import pytest
import torch
from ignite.engine import Events
from monai.data import DataLoader, Dataset, MetaTensor
from monai.transforms import Compose, LoadImaged, ScaleIntensityd

import lowpet
from lowpet.bundles import open_bundle
from lowpet.metrics import nrmse
from lowpet.transforms import Denoise, Denoised, LoadPETd
from lowpet_data.errors import InputError
from lowpet_data.formats import read_volume, write_volume
from support.cohorts import noisy_blobs


@pytest.fixture(scope="module")
def scan():
    return noisy_blobs()[0]


@pytest.mark.parametrize("method", ["anydose", "gaussian"])
def test_a_compose_gives_the_commands_image_and_keeps_the_metadata(scan, tmp_path, method):
    file = write_volume(scan, tmp_path / "scan.nii")
    lowpet.denoise(file, tmp_path / "out.nii", method=method)
    expected = read_volume(tmp_path / "out.nii").data
    for load in (LoadImaged("pet", ensure_channel_first=True), LoadPETd("pet")):
        steps = [load, Denoised("pet", method), ScaleIntensityd("pet", None, None, factor=1)]
        result = Compose(steps)({"pet": file})["pet"]
        assert isinstance(result, MetaTensor)
        assert result.meta.keys() & {"filename_or_obj", "units"}
        np.testing.assert_allclose(result.affine, scan.affine)
        np.testing.assert_allclose(result[0], 2 * expected, atol=1e-5)


def test_arrays_and_tensors_come_back_as_they_came_and_a_used_transform_pickles(scan):
    denoise, before = Denoise("gaussian"), scan.data.copy()
    array = denoise(scan.data)
    tensor = pickle.loads(pickle.dumps(denoise))(torch.from_numpy(scan.data)[None].double())
    assert (type(array), type(tensor)) == (np.ndarray, torch.Tensor)
    np.testing.assert_array_equal(tensor[0], array)
    np.testing.assert_array_equal(scan.data, before)
    assert array.std() < before.std()
    with pytest.raises(InputError, match=r"found \[28, 24\]"):
        denoise(scan.data[..., 0])


@pytest.mark.filterwarnings("ignore:.*(fork|worker processes)")
def test_it_runs_in_each_worker_of_a_users_data_loader(scan):
    images = [scan.data[None], 2 * scan.data[None]]
    loader = DataLoader(Dataset(images, Denoise("gaussian")), num_workers=2)
    for image, result in zip(images, loader, strict=True):
        np.testing.assert_array_equal(result[0], Denoise("gaussian")(image))


def test_it_leaves_a_users_random_numbers_alone(scan):
    torch.manual_seed(0)
    expected = torch.rand(1), torch.rand(1)
    torch.manual_seed(0)
    torch.rand(1)
    Denoise("gaussian")(scan.data)
    assert torch.rand(1) == expected[1]


def test_monais_inferers_transforms_and_handlers_work_by_an_override():
    scan, truth = noisy_blobs()
    seen = []

    class Counter:
        def attach(self, engine):
            engine.add_event_handler(Events.ITERATION_COMPLETED, lambda: seen.append(1))

    windows = {"_target_": "SlidingWindowInferer", "roi_size": [24, 24, 24], "mode": "gaussian"}
    floor = {"_target_": "ThresholdIntensityd", "keys": "pred", "threshold": 0.5, "cval": 0.5}
    steps = open_bundle("anydose").config("inference")["postprocessing"]["transforms"]
    overrides = {"inferer": windows, "handlers": [Counter()]}
    overrides["postprocessing#transforms"] = [*steps[:-1], floor, steps[-1]]
    denoiser = open_bundle("anydose").denoiser(overrides)
    result, body = denoiser(scan).data, truth > 0.7
    assert len(seen) == 1
    assert result[truth > 0.1].min() == 0.5
    assert nrmse(result, truth, body) < 0.5 * nrmse(scan.data, truth, body)
    with pytest.raises(InputError, match="no uncertainty"):
        denoiser.with_uncertainty(scan)


def test_a_postprocessing_that_saves_nothing_is_refused(scan):
    with pytest.raises(InputError, match="SavePETd"):
        open_bundle("gaussian").denoiser({"postprocessing#transforms": []})(scan)


def test_the_packages_public_names_are_listed_and_documented():
    assert {"denoise", "train", "transforms", "__version__"} <= set(dir(lowpet))
    assert all(getattr(lowpet, name).__doc__ for name in dir(lowpet))
