"""How far a training has come."""

import time

from ignite.engine import Events
from monai.engines import Trainer
from tqdm import tqdm

from lowpet.tracking.handler import logbook
from lowpet.training.processes import averaged_number
from lowpet_data.errors import InputError


class Budget:
    """Ends a training after `minutes`, if its epochs last longer, and shows how far it has come.

    `progress` runs from 0 to 1, by steps or by the clock. All processes read the same clock.
    """

    def __init__(self, minutes: float | None = None) -> None:
        self.minutes = minutes
        self.seconds = self.progress = self._read_at = 0.0

    def attach(self, engine: Trainer) -> None:
        if min(engine.state.max_epochs, engine.state.epoch_length) < 1:
            raise InputError("epochs and steps_per_epoch must each be 1 or more")
        engine.add_event_handler(Events.STARTED, self._start)
        engine.add_event_handler(Events.ITERATION_COMPLETED, self._advance)
        engine.add_event_handler(Events.COMPLETED, self._finish)

    def state_dict(self) -> dict[str, float]:
        return {"seconds": self.seconds, "progress": self.progress}

    def load_state_dict(self, state: dict[str, float]) -> None:
        self.seconds, self.progress = state["seconds"], state["progress"]

    def read_clock(self, engine: Trainer) -> float:
        """Bring `seconds` up to date, and return it."""
        before, self._read_at = self._read_at, time.monotonic()
        self.seconds += averaged_number(self._read_at - before, engine.state.device)
        return self.seconds

    def _start(self, engine: Trainer) -> None:
        self._read_at = time.monotonic()
        layout, hidden = "{l_bar}{bar}| {elapsed}{postfix}", bool(engine.state.rank) or None
        self._bar = tqdm(desc="Training", total=1.0, bar_format=layout, disable=hidden)

    def _advance(self, engine: Trainer) -> None:
        state, seconds = engine.state, self.read_clock(engine)
        of_steps = state.iteration / (state.max_epochs * state.epoch_length)
        of_time = seconds / (60 * self.minutes) if self.minutes else 0.0
        self.progress = min(1.0, max(of_steps, of_time))
        loss = (
            {"loss": f"{state.metrics['train_loss']:.4g}"} if "train_loss" in state.metrics else {}
        )
        self._bar.set_postfix(step=state.iteration, **loss, refresh=False)
        self._bar.update(self.progress - self._bar.n)
        if of_steps < 1 <= of_time:
            engine.terminate()

    def _finish(self, engine: Trainer) -> None:
        self._bar.close()
        spent = {"steps": engine.state.iteration, "minutes": self.seconds / 60}
        logbook(engine).record |= {**spent, "device": engine.state.device.type}
