import errno
import shutil

import pytest
import torch
from ignite.engine import Events

import lowpet
from lowpet.bundles import open_bundle
from lowpet.tracking.handler import ScoreEvents
from lowpet.training import writing
from support.cohorts import blob_cohort

SMALL = {"network_def#widths": [4, 4], "patch_size": [8, 8, 3], "epochs": 3, "steps_per_epoch": 8}
SMALL |= {"device": "cpu", "minutes": None}
GAN = {"init": None, "critic#widths": [4], "critic#dense": 4}


def built(cohort, out, method="runet_25d", **settings):
    places = {"dataset_dir": cohort, "output_dir": out}
    return open_bundle(method).build("train", "train#trainer", SMALL | settings | places)


def stop(trainer, event):
    """Run until the first such event, as if killed there."""

    def interrupt():
        raise KeyboardInterrupt

    trainer.add_event_handler(event, interrupt)
    with pytest.raises(KeyboardInterrupt):
        trainer.run()
    return trainer


@pytest.mark.parametrize(("method", "settings"), [("runet_25d", {}), ("pt_wgan", GAN)])
def test_a_resumed_training_goes_on_from_its_weights(tiny_cohort, tmp_path, method, settings):
    def again():
        return built(tiny_cohort, tmp_path / "out", method, **settings)

    first = stop(again(), ScoreEvents.SCORED)
    second = stop(again(), Events.EPOCH_STARTED)
    assert second.state.iteration == first.state.iteration > 0
    torch.testing.assert_close(second.network.state_dict(), first.network.state_dict())
    moments = [each.optimizer.state_dict()["state"] for each in (first, second)]
    torch.testing.assert_close(*moments)
    assert not (tmp_path / "out").exists()
    last, steps = again(), []
    last.add_event_handler(Events.ITERATION_COMPLETED, lambda: steps.append(last.state.iteration))
    last.run()
    assert steps == list(range(first.state.iteration + 1, 25))
    assert [entry.name for entry in tmp_path.iterdir()] == ["out"]


@pytest.mark.parametrize(
    ("change", "resumes"),
    [
        ({"minutes": 5}, True),
        ({"schedule#final": 0.5}, False),
        ({"optimizer#weight_decay": 0.1}, False),
        ({"train#sampler#swapped_axes": 0}, False),
        ("images", False),
    ],
    ids=str,
)
def test_only_the_same_training_resumes(tmp_path, change, resumes):
    cohort = blob_cohort(tmp_path / "cohort", 2)
    stop(built(cohort, tmp_path / "out"), ScoreEvents.SCORED)
    if change == "images":
        shutil.copyfile(cohort / "blob0_full.nii", cohort / "blob0_low.nii")
        change = {}
    trainer = stop(built(cohort, tmp_path / "out", **change), Events.EPOCH_STARTED)
    assert bool(trainer.state.iteration) == resumes


def test_a_rerun_writes_the_bundle_that_a_full_disk_stopped(
    tiny_cohort, tmp_path, monkeypatch, caplog
):
    def train(out):
        lowpet.train("runet_25d", tiny_cohort, tmp_path / out, overlay=SMALL, tracking=False)
        return open_bundle(tmp_path / out).training

    def no_room(*_):
        raise OSError(errno.ENOSPC, "No space left on device")

    with monkeypatch.context() as patch:
        patch.setattr(writing, "save_weights", no_room)
        with pytest.raises(OSError, match="make room"):
            train("out")
    with caplog.at_level("INFO", "lowpet"):
        record = train("out")
    assert "Resuming from step 24" in caplog.text
    assert record["steps"] == 24
    assert record["val_loss"] < 1
    assert [entry.name for entry in tmp_path.iterdir()] == ["out"]
