"""The learning rate over a training."""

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
