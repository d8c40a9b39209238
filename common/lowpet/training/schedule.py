"""How far training has come, and the learning rate there."""

import math
from dataclasses import dataclass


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


def progress_of(step: int, steps: int, seconds: float, minutes: float | None) -> float:
    """The larger of the shares of the steps and of the time budget that are spent."""
    return min(1.0, max(step / steps, seconds / (60 * minutes) if minutes else 0.0))
