import numpy as np
import pytest
import torch
from ignite.engine import Events
from monai.engines import Trainer

from lowpet.training.budget import Budget
from lowpet.training.centres import BodyCentres
from lowpet.training.dataset import TrainingSet
from lowpet.training.patches import PatchSampler
from lowpet.training.schedule import CosineSchedule
from lowpet_data.formats import read_volume
from support.cohorts import blob_cohort


def test_no_subject_is_in_both_training_and_validation(tiny_cohort):
    dataset = TrainingSet(tiny_cohort)
    training, validation = (
        {example.pair.low.subject for example in part}
        for part in (dataset.training, dataset.validation)
    )
    assert (len(training), len(validation), training & validation) == (2, 1, set())


def test_without_a_noise_free_image_the_target_is_the_counts_the_input_lacks(tmp_path):
    dataset = TrainingSet(blob_cohort(tmp_path, 1, noise_free=False), "independent", 0)
    (example,) = dataset.training
    low, full = (read_volume(scan.image).data for scan in (example.pair.low, example.pair.full))
    remaining, volumes = (50 * full - 10 * low) / 40, dataset[0]
    unit = low.sum() / volumes["image"].sum().item()
    np.testing.assert_allclose(unit * volumes["label"].max(), remaining.max(), rtol=2e-3)
    assert volumes["label"].min() > -0.01
    patches = next(iter(PatchSampler(dataset, (32, 32, 32), 1)))
    assert patches["label"].max() == pytest.approx(volumes["label"].max().item())


@pytest.mark.parametrize("swapped_axes", [2, 3])
def test_a_patch_is_a_turned_piece_of_an_image_with_its_label(tiny_cohort, swapped_axes):
    dataset = TrainingSet(tiny_cohort, "independent")
    batch = next(iter(PatchSampler(dataset, (4, 4, 4), 6, swapped_axes=swapped_axes)))
    windows = {
        name: np.concatenate(
            [
                np.lib.stride_tricks.sliding_window_view(each[name], (4, 4, 4)).reshape(-1, 64)
                for each in (dataset[0], dataset[1])
            ]
        )
        for name in ("image", "label")
    }
    products = np.sort(windows["image"] * windows["label"], axis=1)
    for patch in (batch["image"] * batch["label"]).flatten(1):
        assert np.abs(products - np.sort(patch)).max(axis=1).min() < 1e-5


def test_lesion_share_puts_centres_in_lesions(tiny_cohort):
    sampler = PatchSampler(TrainingSet(tiny_cohort), (1, 1, 1), 400, BodyCentres(lesion_share=0.5))
    assert torch.count_nonzero(next(iter(sampler))["lesions"]) == pytest.approx(205, abs=35)


def test_the_schedule_fits_whichever_budget_ends_first():
    for step, seconds, minutes, progress in (
        (10, 3e3, 100, 0.5),
        (900, 3e3, 100, 0.9),
        (10, 1e6, None, 0.01),
    ):
        budget = Budget(minutes)
        budget.seconds = seconds
        trainer = Trainer("cpu", 1, range(1000), handlers=[budget])
        trainer.state.iteration = step
        trainer.fire_event(Events.STARTED)
        trainer.fire_event(Events.ITERATION_COMPLETED)
        assert budget.progress == pytest.approx(progress, rel=0.01)
    schedule = CosineSchedule(warmup=0, final=0.1)
    assert [schedule(at) for at in (0, 0.5, 1)] == pytest.approx([1, 0.55, 0.1])
