"""One MLflow run. Each is created afresh, so runs never merge, whatever their names."""

import math
import time
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from numbers import Real
from pathlib import Path
from typing import Any

from lowpet.tracking.store import open_store, store_faults

_PARENT = "mlflow.parentRunId"


@dataclass(frozen=True)
class Run:
    """Log no path or subject's name: either can name a patient."""

    client: Any
    id: str

    def log_parameters(self, parameters: Mapping[str, Any]) -> None:
        from mlflow.entities import Param

        self.client.log_batch(self.id, params=[Param(k, str(v)) for k, v in parameters.items()])

    def log_metrics(self, metrics: Mapping[str, Any], step: int = 0) -> None:
        from mlflow.entities import Metric

        now_ms = int(time.time() * 1000)
        finite = {k: v for k, v in metrics.items() if isinstance(v, Real) and math.isfinite(v)}
        entries = [Metric(name, float(value), now_ms, step) for name, value in finite.items()]
        self.client.log_batch(self.id, metrics=entries)

    def log_folder(self, folder: Path, name: str | None = None) -> None:
        self.client.log_artifacts(self.id, str(folder), name)

    def adopt(self, run_id: str) -> None:
        """Make a run a child of this one, unless it has been deleted or is in another store."""
        from mlflow.exceptions import MlflowException

        with suppress(MlflowException):
            self.client.set_tag(run_id, _PARENT, self.id)


@contextmanager
def start_run(name: str, *, kind: str, parent: Run | None = None) -> Iterator[Run]:
    """A new run, tagged with its `kind`, that ends as finished, failed or killed."""
    client, experiment = open_store()
    tags = {"kind": kind} | ({_PARENT: parent.id} if parent else {})
    with store_faults():
        run = Run(client, client.create_run(experiment, run_name=name, tags=tags).info.run_id)
        status = "FAILED"
        try:
            yield run
            status = "FINISHED"
        except KeyboardInterrupt:
            status = "KILLED"
            raise
        finally:
            client.set_terminated(run.id, status)
