"""The handler that mlflow/tracking.json adds to a bundle's trainer or evaluator."""

from contextlib import ExitStack
from dataclasses import dataclass, field
from typing import Any

from ignite.engine import EventEnum, Events

from lowpet.tracking.runs import Run, start_run


class ScoreEvents(EventEnum):
    SCORED = "scored"


@dataclass
class Logbook:
    """What an engine's handlers tell each other about the run.

    name: the bundle that it writes or scores.
    parameters: its settings, known before it starts.
    record: what training found, for models/training.json.
    chosen: the settings that tuning found, as overrides of the bundle's configs.
    run: its MLflow run, if it is tracked.
    """

    name: str = ""
    parameters: dict[str, Any] = field(default_factory=dict)
    record: dict[str, Any] = field(default_factory=dict)
    chosen: dict[str, Any] = field(default_factory=dict)
    run: Run | None = None


def logbook(engine: Any) -> Logbook:
    return vars(engine.state).setdefault("logbook", Logbook())


class RunHandler:
    """Logs the logbook's parameters at the start, and the engine's metrics each time it has scored.

    `name` is the method's, and `kind` is "train" or "evaluate".
    """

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
        book = logbook(engine)
        run = start_run(f"{self.kind} {book.name or self.name}", kind=self.kind)
        self._run = book.run = self._open.enter_context(run)
        self._run.log_parameters({"method": self.name, **book.parameters})

    def _log(self, engine: Any) -> None:
        self._run.log_metrics(engine.state.metrics, engine.state.iteration)

    def _fail(self, engine: Any, error: BaseException) -> None:
        with self._open:
            raise error
