"""MONAI's and torch's own parts train by an override."""

import json

import monai.bundle
import numpy as np
import onnxruntime
import pytest
import torch
from ignite.engine import Events
from monai.engines import SupervisedTrainer
from monai.inferers import SlidingWindowInferer

import lowpet
from lowpet.bundles import open_bundle
from lowpet.bundles.weights import load_weights
from lowpet.losses import BatchLoss, PatchLoss
from lowpet.metrics import nrmse
from lowpet_data.errors import InputError
from support.cohorts import noisy_blobs

UNET = {
    "network_def": {
        "_target_": "monai.networks.nets.UNet",
        "spatial_dims": 3,
        "in_channels": 1,
        "out_channels": 1,
        "channels": [8, 8],
        "strides": [2],
        "num_res_units": 1,
        "norm": None,
    },
    "loss": {"_target_": "torch.nn.L1Loss"},
    "optimizer": {"_target_": "Novograd", "params": "$@network.parameters()", "lr": 0.03},
    "patch_size": [12, 12, 12],
    "batch_size": 2,
    "epochs": 1,
    "steps_per_epoch": 120,
    "device": "cpu",
    "inference": {
        "inferer": {"_target_": "SlidingWindowInferer", "roi_size": [16, 16, 16]},
    },
}
BRIEF = UNET | {"steps_per_epoch": 2}


def built(cohort, out, overrides):
    places = {"dataset_dir": cohort, "output_dir": out}
    return open_bundle("runet_25d").build("train", "train#trainer", overrides | places)


def test_monais_unet_learns_denoises_in_windows_and_exports_through_an_overlay(
    tiny_cohort, tmp_path
):
    lowpet.train("runet_25d", tiny_cohort, tmp_path / "unet", overlay=UNET, tracking=False)
    bundle = open_bundle(tmp_path / "unet")
    denoiser = bundle.denoiser()
    assert isinstance(denoiser.evaluator.inferer, SlidingWindowInferer)
    scan, truth = noisy_blobs(seed=99, shape=(37, 24, 13))
    denoised = denoiser(scan).data
    assert nrmse(denoised, truth) < 0.8 * nrmse(scan.data, truth)
    lowpet.export(bundle.folder, tmp_path / "exported")
    session = onnxruntime.InferenceSession(tmp_path / "exported" / "model.onnx")
    (exported,) = session.run(None, {"image": scan.data[None, None]})
    np.testing.assert_allclose(exported[0, 0], denoised, atol=1e-3 * denoised.max())
    whole = bundle.denoiser({"inferer": {"_target_": "lowpet.inferers.VolumeInferer"}})
    assert nrmse(whole(scan).data, truth) < 0.8 * nrmse(scan.data, truth)


@pytest.mark.filterwarnings("ignore:parsing config_file")
def test_monais_runner_writes_its_overrides_into_the_bundle(tiny_cohort, tmp_path):
    saver = {"_target_": "CheckpointSaver", "save_dict": {"net": "@network"}, "save_final": True}
    saver |= {"save_dir": str(tmp_path), "final_filename": "last.pt"}
    (tmp_path / "unet.json").write_text(json.dumps(BRIEF | {"+train#handlers": [saver]}))
    shipped = open_bundle("anydose")
    monai.bundle.run(
        config_file=[str(shipped.config_file("train")), str(tmp_path / "unet.json")],
        bundle_root=str(shipped.folder),
        dataset_dir=str(tiny_cohort),
        output_dir=str(tmp_path / "out"),
        **{"width": 4, "network_def#channels": "$[@width, 2 * @width]"},
    )
    assert (tmp_path / "last.pt").is_file()
    bundle = open_bundle(tmp_path / "out")
    assert bundle.config("inference")["network_def"] == UNET["network_def"] | {"channels": [4, 8]}
    load_weights(bundle.build("inference", "network_def"), bundle.folder)
    assert bundle.config("train")["optimizer"]["_target_"] == "Novograd"
    assert str(tiny_cohort) not in bundle.config_file("train").read_text()


@pytest.mark.filterwarnings("ignore:ignoring non-scalar output")
def test_monais_handlers_and_inferers_run_beside_ours(tiny_cohort, tmp_path):
    halving = {"_target_": "torch.optim.lr_scheduler.ExponentialLR", "optimizer": "@optimizer"}
    handlers = [
        {"_target_": "StatsHandler"},
        {"_target_": "LrScheduleHandler", "lr_scheduler": "@halving", "print_lr": False},
    ]
    overlay = {"halving": halving | {"gamma": 0.5}, "train#handlers": handlers, "epochs": 3}
    overlay |= {"schedule#warmup": 0, "schedule#final": 1}
    overlay["train#inferer"] = {"_target_": "SlidingWindowInferer", "roi_size": [8, 8, 8]}
    trainer = built(tiny_cohort, tmp_path / "out", BRIEF | overlay)
    assert type(trainer) is SupervisedTrainer
    trainer.run()
    assert trainer.state.metrics["learning_rate"] == pytest.approx(0.03 / 4)
    assert open_bundle(tmp_path / "out").training["steps"] == 6


def test_a_handler_that_stops_the_training_still_gets_a_bundle(tiny_cohort, tmp_path):
    trainer = built(tiny_cohort, tmp_path / "out", UNET)
    trainer.add_event_handler(Events.ITERATION_COMPLETED(once=2), lambda: trainer.terminate())
    trainer.run()
    assert open_bundle(tmp_path / "out").training["best_step"] == 2


def test_monais_metrics_score_a_network_that_predicts_one_slice_of_three(tiny_cohort, tmp_path):
    metric = {"_target_": "MeanAbsoluteError"}
    metric["output_transform"] = "$monai.handlers.from_engine(['pred', 'label'])"
    overlay = {"network_def#widths": [4, 4], "epochs": 1, "steps_per_epoch": 1}
    overlay["train#trainer#key_train_metric"] = {"mae": metric}
    trainer = built(tiny_cohort, tmp_path / "out", overlay)
    trainer.run()
    metrics = trainer.state.metrics
    assert metrics["mae"] == pytest.approx(metrics["train_loss"], rel=1e-4)


def test_patches_that_the_network_cannot_keep_the_size_of_are_named(tiny_cohort, tmp_path):
    with pytest.raises(InputError, match="patch_size"):
        built(tiny_cohort, tmp_path / "out", BRIEF | {"patch_size": [8, 8, 3]}).run()


def test_a_misspelt_inference_item_is_refused_before_training(tiny_cohort, tmp_path):
    with pytest.raises(InputError, match="did you mean 'inferer'"):
        built(tiny_cohort, tmp_path / "out", BRIEF | {"inference": {"inferrer": None}})


def test_only_a_batch_loss_gets_every_channel_and_more_of_the_batch():
    class Recorder(BatchLoss):
        needs = ("image", "weight")

        def forward(self, prediction, label, image, weight):
            return prediction, label, image, weight

    slices = torch.arange(3.0).expand(2, 1, 4, 4, 3)
    batch = {"image": 10 * slices, "label": slices, "weight": torch.ones(2, 1, 1, 1, 1)}
    prediction = torch.stack([torch.full((2, 4, 4, 1), value) for value in (3.0, 99.0)], dim=1)
    plain, declared = PatchLoss(torch.nn.L1Loss()), PatchLoss(Recorder())
    assert plain(prediction, slices) == 2
    whole, label, image, weight = declared(prediction, declared.prepare_batch(batch)[1])
    assert whole is prediction
    assert (label.unique(), image.unique(), weight.numel()) == (1, 10, 2)
