"""How far a training has come, and when it should next validate."""

import time

import torch

from lowpet.training import processes

_VALIDATIONS = 12
_MAX_SECONDS_BETWEEN_VALIDATIONS = 60
_MAX_SHARE_VALIDATING = 0.1


class Budget:
    """`steps` or `minutes`, whichever ends first. All processes read the same clock."""

    def __init__(self, steps: int, minutes: float | None, device: torch.device) -> None:
        self._steps, self._minutes, self._device = steps, minutes, device

    def start(self, step: int, seconds: float) -> None:
        """With what an earlier run had spent."""
        self._began = time.monotonic() - seconds
        self.measure(step)
        self._validated, self._not_before = (self.progress, self.seconds), 0.0

    def measure(self, step: int) -> None:
        """Update `seconds`, and `progress` from 0 to 1."""
        self.seconds = processes.averaged_number(time.monotonic() - self._began, self._device)
        of_time = self.seconds / (60 * self._minutes) if self._minutes else 0.0
        self.progress = min(1.0, max(step / self._steps, of_time))

    @property
    def is_spent(self) -> bool:
        return self.progress == 1

    @property
    def validation_is_due(self) -> bool:
        progress, seconds = self._validated
        long_ago = (
            self.progress - progress >= 1 / _VALIDATIONS
            or self.seconds - seconds >= _MAX_SECONDS_BETWEEN_VALIDATIONS
        )
        return self.is_spent or (long_ago and self.seconds >= self._not_before)

    def count_validation(self, step: int) -> None:
        """Call it after one. A budget that it has spent still gets a step and a last validation."""
        before, progress = self.seconds, self.progress
        self.measure(step)
        self._validated, self.progress = (self.progress, self.seconds), progress
        self._not_before = before + (self.seconds - before) / _MAX_SHARE_VALIDATING
