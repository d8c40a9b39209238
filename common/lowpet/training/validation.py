"""Watching a network's losses as it trains, and keeping its best weights."""

import math
from typing import Any

import torch
from ignite.engine import Events
from monai.engines import IterationEvents, SupervisedTrainer
from torch import Tensor

from lowpet.tracking.handler import ScoreEvents, logbook
from lowpet.training.budget import Budget
from lowpet.training.losses import middle
from lowpet.training.patches import PatchSampler
from lowpet.training.processes import averaged
from lowpet_data.errors import InputError

_VALIDATIONS = 12
_MAX_SECONDS_BETWEEN_VALIDATIONS = 60
_MAX_SHARE_VALIDATING = 0.1
_STEPS_PER_LOSS_CHECK = 20
_HOTTEST_TISSUE = 20


class DivergedError(InputError):
    """A training that is not worth resuming."""


class Validator:
    """Scores the network on `batches` of the held-out subjects' patches, as the `budget` is spent.

    It puts the scores in the engine's metrics, and ends by giving the network the weights with the
    lowest `val_loss`, or without `keep_best` the last. With `at_start` the first weights count too,
    so that fine-tuning never returns worse ones than it was given.
    """

    def __init__(
        self,
        sampler: PatchSampler,
        budget: Budget,
        batches: int = 4,
        at_start: bool = False,
        keep_best: bool = True,
    ) -> None:
        self.sampler, self.budget, self.at_start = sampler, budget, at_start
        self.keep_best = keep_best
        self.batches = sampler.validation_batches(batches)
        self._best: dict[str, Any] = {"scores": {"val_loss": math.inf}, "step": 0, "weights": {}}
        self._losses: list[Tensor] = []
        self._last_step, self._last_progress, self._last_seconds = -1, 0.0, 0.0
        self._not_before = 0.0

    def attach(self, engine: SupervisedTrainer) -> None:
        engine.register_events(*ScoreEvents)
        engine.add_event_handler(Events.EPOCH_STARTED, self._validate_the_start)
        engine.add_event_handler(IterationEvents.BACKWARD_COMPLETED, self._note_output)
        engine.add_event_handler(Events.ITERATION_COMPLETED, self._validate_if_due)
        engine.add_event_handler(Events.COMPLETED, self._finish)

    def state_dict(self) -> dict[str, Any]:
        return self._best

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self._best = state

    def _validate_the_start(self, engine: SupervisedTrainer) -> None:
        if self.at_start and not engine.state.iteration:
            self._validate(engine)

    def _note_output(self, engine: SupervisedTrainer) -> None:
        output = engine.state.output
        # MONAI's metrics compare these two, so they must have one shape.
        output |= {"pred": output["pred"][:, :1], "label": middle(output["label"], output["pred"])}
        self._losses.append(output["loss"].detach())
        if len(self._losses) % _STEPS_PER_LOSS_CHECK == 0:
            self._check_loss(engine)

    def _check_loss(self, engine: SupervisedTrainer) -> None:
        loss = averaged(torch.stack(self._losses).mean()).item()
        if not math.isfinite(loss):
            raise DivergedError(
                f"the training loss is {loss} by step {engine.state.iteration}: lower "
                "learning_rate, and check the cohort's images for extreme values"
            )
        engine.state.metrics["train_loss"] = loss

    def _validate_if_due(self, engine: SupervisedTrainer) -> None:
        budget = self.budget
        long_ago = (
            budget.progress - self._last_progress >= 1 / _VALIDATIONS
            or budget.seconds - self._last_seconds >= _MAX_SECONDS_BETWEEN_VALIDATIONS
        )
        if budget.progress == 1 or (long_ago and budget.seconds >= self._not_before):
            self._validate(engine)

    def _validate(self, engine: SupervisedTrainer) -> None:
        if self._losses:
            self._check_loss(engine)
            self._losses = []
        began, scores = self.budget.seconds, self._scores(engine)
        if scores["val_loss"] < (self._best["scores"]["val_loss"] if self.keep_best else math.inf):
            weights = {k: v.cpu().clone() for k, v in engine.network.state_dict().items()}
            self._best = {"scores": scores, "step": engine.state.iteration, "weights": weights}
        engine.state.metrics |= scores | {f"best_{k}": v for k, v in self._best["scores"].items()}
        engine.fire_event(ScoreEvents.SCORED)
        self._last_step, self._last_progress = engine.state.iteration, self.budget.progress
        self._last_seconds = self.budget.read_clock(engine)
        self._not_before = began + (self._last_seconds - began) / _MAX_SHARE_VALIDATING

    @torch.no_grad()
    def _scores(self, engine: SupervisedTrainer) -> dict[str, float]:
        engine.network.eval()
        totals = torch.zeros(3, device=engine.state.device)
        for batch in self.batches:
            image, label, *extras = engine.prepare_batch(batch, engine.state.device, False)
            args, kwargs = extras or ((), {})
            prediction = engine.inferer(image, engine.network, *args, **kwargs)
            loss, label = engine.loss_function(prediction, label).mean(), middle(label, prediction)
            # One bladder would otherwise be the whole of the NRMSE.
            tissue = label.abs() < _HOTTEST_TISSUE
            error, label = (prediction[:, :1] - label) * tissue, label * tissue
            totals += torch.stack([loss, error.square().sum(), label.square().sum()])
        val_loss, squared_error, squared_label = (averaged(totals) / len(self.batches)).tolist()
        return {"val_loss": val_loss, "val_nrmse": math.sqrt(squared_error / squared_label)}

    def _finish(self, engine: SupervisedTrainer) -> None:
        if self._last_step != engine.state.iteration:  # another handler has stopped the training
            self._validate(engine)
        if not self._best["weights"]:
            raise DivergedError("the validation loss was never finite: lower learning_rate")
        engine.network.load_state_dict(self._best["weights"])
        record = logbook(engine).record
        record |= {"batch_size": self.sampler.batch_size, "best_step": self._best["step"]}
        record |= self._best["scores"] | self.sampler.notes
