"""The learning rate over a training."""

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

from ignite.engine import Events
from monai.engines import SupervisedTrainer
from torch import nn
from torch.optim import Optimizer

from lowpet.training.budget import Budget


@dataclass(frozen=True)
class CosineSchedule:
    """The learning rate's share of its peak: up over `warmup`, then down to `final` by cosine.

    It runs on progress from 0 to 1, by steps or by the clock, so any time budget gets all of it.
    """

    warmup: float = 0.03
    final: float = 0.01

    def __call__(self, progress: float) -> float:
        rise = min(1.0, 0.05 + progress / self.warmup) if self.warmup else 1.0
        return rise * (self.final + (1 - self.final) * (1 + math.cos(math.pi * progress)) / 2)


class Scheduler:
    """Multiplies the learning rates in `parts` by `schedule` of the budget's progress.

    It puts them back after each step, so another scheduler can run beside it.

    Batch norms keep their statistics from `freeze_norms_after` of the way on: one hot bladder sways
    a batch's statistics so much that a network trained on them to the end fails without them.
    """

    def __init__(
        self,
        schedule: Callable[[float], float],
        budget: Budget,
        parts: Mapping[str, Any],
        freeze_norms_after: float = 1.0,
    ) -> None:
        self.schedule = schedule
        self.budget = budget
        self.optimizers = [part for part in parts.values() if isinstance(part, Optimizer)]
        self.freeze_norms_after = freeze_norms_after

    def attach(self, engine: SupervisedTrainer) -> None:
        engine.add_event_handler(Events.ITERATION_STARTED, self._scale_rates)
        engine.add_event_handler(Events.ITERATION_COMPLETED, self._restore_rates)
        self._freezing = engine.add_event_handler(Events.ITERATION_STARTED, self._freeze_norms)

    def _scale_rates(self, engine: SupervisedTrainer) -> None:
        self._rates = [(g, g["lr"]) for each in self.optimizers for g in each.param_groups]
        for group, rate in self._rates:
            group["lr"] = rate * self.schedule(self.budget.progress)
        engine.state.metrics["learning_rate"] = engine.optimizer.param_groups[0]["lr"]

    def _restore_rates(self) -> None:
        for group, rate in self._rates:
            group["lr"] = rate

    def _freeze_norms(self, engine: SupervisedTrainer) -> None:
        if self.budget.progress >= self.freeze_norms_after:
            self._freezing.remove()
            for norm in engine.network.modules():
                if isinstance(norm, nn.BatchNorm2d | nn.BatchNorm3d):
                    # The trainer asks the whole network to train before each step.
                    norm.eval().train = lambda mode=True, norm=norm: norm  # type: ignore
