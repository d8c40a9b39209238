"""The handler that mlflow/tracking.json adds to a bundle's trainer or evaluator."""

from contextlib import ExitStack
from typing import Any

from ignite.engine import EventEnum, Events

from lowpet.tracking.runs import start_run


class ScoreEvents(EventEnum):
    SCORED = "scored"


class RunHandler:
    """Logs `engine.parameters` at the start, and `engine.state.metrics` each time it has scored."""

    def __init__(self, name: str, kind: str) -> None:
        self.name = name
        self.kind = kind
        self._open = ExitStack()

    def attach(self, engine: Any) -> None:
        if engine.state.rank == 0:
            engine.add_event_handler(Events.STARTED, self._start)
            engine.add_event_handler(ScoreEvents.SCORED, self._log)
            engine.add_event_handler(Events.COMPLETED, self._open.close)
            engine.add_event_handler(Events.EXCEPTION_RAISED, self._fail)

    def _start(self, engine: Any) -> None:
        self._run = self._open.enter_context(start_run(f"{self.kind} {self.name}", kind=self.kind))
        self._run.log_parameters({"method": self.name, **engine.parameters})

    def _log(self, engine: Any) -> None:
        self._run.log_metrics(engine.state.metrics, engine.state.iteration)

    def _fail(self, engine: Any, error: BaseException) -> None:
        with self._open:
            raise error
