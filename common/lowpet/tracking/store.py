"""Where the MLflow store is, and its first use."""

import logging
import os
from contextlib import nullcontext
from pathlib import Path
from typing import Any
from urllib.parse import quote

from filelock import FileLock

EXPERIMENT = "lowpet"
_SQLITE = "sqlite:///"


def store_uri() -> str:
    """`MLFLOW_TRACKING_URI`, or mlflow/mlflow.db under the working directory."""
    default = _SQLITE + quote((Path.cwd() / "mlflow" / "mlflow.db").as_posix(), safe="/:")
    return os.environ.get("MLFLOW_TRACKING_URI") or default


def store_file(uri: str) -> Path | None:
    """The database of a SQLite store."""
    from sqlalchemy.engine import make_url

    return Path(make_url(uri).database or "").resolve() if uri.startswith(_SQLITE) else None


def open_store() -> tuple[Any, str]:
    """A client and lowpet's experiment. Made under a lock: two first uses corrupt a new store."""
    from mlflow import MlflowClient

    logging.getLogger("mlflow").setLevel(logging.WARNING)
    uri = store_uri()
    database = store_file(uri)
    if database:
        database.parent.mkdir(parents=True, exist_ok=True)
    with FileLock(f"{database}.lock") if database else nullcontext():
        client = MlflowClient(uri)
        if experiment := client.get_experiment_by_name(EXPERIMENT):
            if experiment.lifecycle_stage == "deleted":
                client.restore_experiment(experiment.experiment_id)
            return client, experiment.experiment_id
        artifacts = (database.parent / "artifacts").as_uri() if database else None
        return client, client.create_experiment(EXPERIMENT, artifacts)
