"""MLflow runs in one store. MLflow is imported only when a run starts."""

from lowpet.tracking.runs import Run, start_run
from lowpet.tracking.store import store_uri

__all__ = ["Run", "start_run", "store_uri"]
