import numpy as np
import pytest
from ignite.engine import Events

from lowpet.bundles import open_bundle, shipped_bundles
from support.cohorts import noisy_blobs

PUBLISHED = [bundle for bundle in shipped_bundles() if bundle.config_file("paper").is_file()]


@pytest.mark.parametrize("bundle", [b for b in PUBLISHED if b.learns], ids=lambda b: b.name)
def test_the_published_recipe_takes_a_step(bundle, tiny_cohort, tmp_path):
    # The published networks, losses and optimisers, on patches small enough for a test.
    paper, recipe = bundle.config("paper"), bundle.config("train")
    small = {"batch_size": 2, "validator#batches": 1, "init": None}
    if "window" in recipe["network_def"]:
        small |= {"network_def#window": 4, "train#sampler#centres": None}
    else:
        small["patch_size"] = [32, 32, paper["patch_size"][2]]
    places = {"dataset_dir": tiny_cohort, "output_dir": tmp_path / "out", "device": "cpu"}
    trainer = bundle.build("train", "train#trainer", paper | small | places)
    before = trainer.network.head.weight.clone()
    trainer.add_event_handler(Events.ITERATION_COMPLETED, lambda: trainer.terminate(True))
    trainer.run()
    # Adam's first step moves each weight by the learning rate.
    moved = (trainer.network.head.weight - before).abs().max().item()
    assert moved == pytest.approx(paper["learning_rate"], rel=0.01)


def test_the_published_deep_image_prior_builds_the_image_from_the_anatomy():
    bundle = open_bundle("deep_image_prior")
    scan, truth = noisy_blobs(shape=(12, 12, 12))
    anatomy = scan.derived(-100 * truth, "a perfect MR")
    denoised = bundle.denoiser(bundle.config("paper") | {"inferer#steps": 20})(scan, anatomy)
    assert np.corrcoef(denoised.data.ravel(), truth.ravel())[0, 1] > 0.8
