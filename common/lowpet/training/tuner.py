"""Tuning a filter's parameters on a cohort."""

import itertools
import math
import time
from collections.abc import Callable, Generator, Mapping, Sequence
from typing import Any

import numpy as np
from ignite.engine import Events
from monai.engines import Trainer
from tqdm import tqdm

from lowpet.metrics import nrmse
from lowpet.tracking.handler import ScoreEvents, logbook
from lowpet.training.dataset import TrainingSet
from lowpet_data.body import ruling_hot_spot

Settings = dict[str, float]


class FilterTuner(Trainer):
    """Finds the parameters, each within its `ranges`, that give a filter the lowest mean NRMSE.

    One epoch tries one setting on up to `images` images. `inferer` is the `FilterInferer` to tune:
    the search starts from its filter's own settings, and rebuilds that filter for each trial.
    """

    def __init__(
        self,
        *,
        inferer: Any,
        ranges: Mapping[str, Sequence[float]],
        dataset: TrainingSet,
        max_epochs: int = 30,
        minutes: float | None = None,
        images: int = 8,
        train_handlers: Sequence[Any] = (),
    ) -> None:
        super().__init__(
            "cpu",
            max_epochs,
            itertools.repeat(None),
            epoch_length=1,
            iteration_update=self._try_next,
            handlers=train_handlers,
            event_names=[ScoreEvents],
            decollate=False,
        )
        self.minutes = minutes
        self._filter: Callable[..., Any] = type(inferer.transform)
        self._settings = {k: v for k, v in vars(inferer.transform).items() if k[0] != "_"}
        dataset.keep_only(images)
        self._volumes = [
            {k: v.numpy() for k, v in dataset.volumes(e).items()} for e in dataset.training
        ]
        for each in self._volumes:
            # As in a study's ranking: the filter would otherwise be tuned to a bladder.
            each["mask"] &= ~ruling_hot_spot(each["label"], each["mask"])
        self._search = _compass_search({name: self._settings[name] for name in ranges}, ranges)
        self._candidate = next(self._search)
        self._best: tuple[float, Settings] = (math.inf, self._candidate)
        logbook(self).parameters |= {f"range.{name}": list(ends) for name, ends in ranges.items()}
        logbook(self).parameters["training_images"] = len(self._volumes)
        self.add_event_handler(Events.STARTED, self._start)

    def _start(self) -> None:
        self._bar = tqdm(desc="Tuning", unit=" trials", disable=None)
        self.add_event_handler(Events.COMPLETED, self._bar.close)
        self._deadline = time.monotonic() + 60 * (self.minutes or math.inf)

    def _try_next(self, *_: Any) -> list[dict[str, float]]:
        apply = self._filter(**{**self._settings, **self._candidate})
        errors = [
            nrmse(apply(each["image"][None])[0], each["label"], each["mask"])
            for each in self._volumes
        ]
        error = float(np.mean(errors))
        self._best = min(self._best, (error, self._candidate), key=lambda trial: trial[0])
        trial = {f"trial_{name}": value for name, value in self._candidate.items()}
        book, (lowest, settings) = logbook(self), self._best
        self.state.metrics = {"train_nrmse": error, "best_nrmse": lowest, **trial, **settings}
        book.record |= {"training_images": len(self._volumes), "trials": self.state.epoch}
        book.record |= {"nrmse": lowest, **settings}
        book.chosen = {f"filter#{name}": value for name, value in settings.items()}
        self.fire_event(ScoreEvents.SCORED)
        self._bar.update()
        try:
            self._candidate = self._search.send(error)
        except StopIteration:
            self.terminate()
        if time.monotonic() >= self._deadline:
            self.terminate()
        return [{"loss": error}]  # as MONAI's handlers expect it


def _compass_search(
    start: Settings, ranges: Mapping[str, Sequence[float]]
) -> Generator[Settings, float, None]:
    """Yields settings and is sent their errors. Each parameter is multiplied and divided by a
    factor, which shrinks when no move helps. A range of whole numbers keeps its parameter whole.
    """
    best, lowest = start, (yield start)
    tried, factor = [start], 1.6
    while factor > 1.02:
        before = lowest
        for (name, (low, high)), move in itertools.product(ranges.items(), (factor, 1 / factor)):
            digits = None if isinstance(low, int) and isinstance(high, int) else 3
            candidate = {**best, name: round(min(max(best[name] * move, low), high), digits)}
            if candidate not in tried:
                tried.append(candidate)
                if (error := (yield candidate)) < lowest:
                    best, lowest = candidate, error
        if lowest == before:
            factor = math.sqrt(factor)
