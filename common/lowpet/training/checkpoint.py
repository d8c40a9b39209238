"""What a killed training needs in order to go on."""

import logging
from collections.abc import Mapping
from contextlib import ExitStack
from typing import Any

import torch
from ignite.engine import Events
from monai.engines import Trainer

from lowpet.bundles.weights import save_tensors
from lowpet.tracking.handler import ScoreEvents
from lowpet.training.patches import PatchSampler
from lowpet.training.processes import from_first_process
from lowpet.training.validation import DivergedError
from lowpet.training.writing import BundleWriter
from lowpet_data.outputs import staged
from lowpet_data.unfinished import Unfinished

log = logging.getLogger(__name__)


class Checkpoint:
    """Saves the state of `parts` at each validation, until `writer` has written its bundle.

    It is taken up only by a training with the same images, first weights and recipe. The minutes
    may differ. List it after `writer`.
    """

    def __init__(
        self, parts: Mapping[str, Any], sampler: PatchSampler, writer: BundleWriter
    ) -> None:
        self.parts, self.sampler = parts, sampler
        self._work, self._open = Unfinished(writer.folder), ExitStack()
        settings = writer.recipe.config | writer.recipe.parameters | {"minutes": None}
        pairs = [each.pair for each in [*writer.dataset.training, *writer.dataset.validation]]
        self.file = self._work.place(pairs, settings, writer.init and writer.init.digest())

    def attach(self, engine: Trainer) -> None:
        engine.add_event_handler(Events.STARTED, self._start)
        if engine.state.rank == 0:
            engine.add_event_handler(ScoreEvents.SCORED, self._save)
            engine.add_event_handler(Events.COMPLETED, self._open.close)
            engine.add_event_handler(Events.EXCEPTION_RAISED, self._fail)

    def _start(self, engine: Trainer) -> None:
        state = engine.state
        if saved := from_first_process(self._load() if state.rank == 0 else None):
            for name, part in self.parts.items():
                part.load_state_dict(saved["parts"][name])
            state.iteration, state.epoch = saved["step"], saved["step"] // state.epoch_length
        self.sampler.restart(step=state.iteration, rank=state.rank)

    def _load(self) -> dict[str, Any] | None:
        self._open.enter_context(self._work)
        if not self.file.is_file():
            return None
        saved = torch.load(self.file, map_location="cpu", weights_only=True)
        log.info("Resuming from step %d", saved["step"])
        return saved

    def _save(self, engine: Trainer) -> None:
        parts = {name: part.state_dict() for name, part in self.parts.items()}
        with staged(self.file, overwrite=True) as draft:
            save_tensors({"step": engine.state.iteration, "parts": parts}, draft)

    def _fail(self, engine: Trainer, error: BaseException) -> None:
        if isinstance(error, DivergedError):
            self.file.unlink(missing_ok=True)
        self._open.__exit__(type(error), error, error.__traceback__)
        # Once an engine has a handler for errors, the last of them must raise it.
        engine.add_event_handler(Events.EXCEPTION_RAISED, _raise)


def _raise(_: Trainer, error: BaseException) -> None:
    raise error
