"""Where the MLflow store is, and its first use."""

import logging
import os
import sqlite3
from collections.abc import Iterator
from contextlib import closing, contextmanager, nullcontext
from pathlib import Path
from typing import Any
from urllib.parse import quote

from filelock import FileLock

from lowpet_data.errors import InputError
from lowpet_data.outputs import staged

EXPERIMENT = "lowpet"
_SQLITE = "sqlite:///"


def store_uri() -> str:
    """`MLFLOW_TRACKING_URI`, or mlflow/mlflow.db under the working directory."""
    default = _sqlite_uri(Path.cwd() / "mlflow" / "mlflow.db")
    return os.environ.get("MLFLOW_TRACKING_URI") or default


def store_file(uri: str) -> Path | None:
    """The database of a SQLite store."""
    from sqlalchemy.engine import make_url

    return Path(make_url(uri).database or "").resolve() if uri.startswith(_SQLITE) else None


def open_store() -> tuple[Any, str]:
    """A client and lowpet's experiment. Made under a lock: two first uses corrupt a new store."""
    from mlflow import MlflowClient

    uri = store_uri()
    database = store_file(uri)
    if database:
        database.parent.mkdir(parents=True, exist_ok=True)
    with store_faults(), FileLock(f"{database}.lock") if database else nullcontext():
        if database and not database.exists():
            _create(database)
        client = MlflowClient(uri)
        if experiment := client.get_experiment_by_name(EXPERIMENT):
            if experiment.lifecycle_stage == "deleted":
                client.restore_experiment(experiment.experiment_id)
            if database:
                _follow_move(database, experiment.artifact_location)
            return client, experiment.experiment_id
        artifacts = (database.parent / "artifacts").as_uri() if database else None
        return client, client.create_experiment(EXPERIMENT, artifacts)


def _create(database: Path) -> None:
    from mlflow.store.tracking.sqlalchemy_store import SqlAlchemyStore

    # MLflow makes its tables one by one, and can never open a store that has only some.
    with staged(database, overwrite=False) as draft:
        store = SqlAlchemyStore(_sqlite_uri(draft), (database.parent / "artifacts").as_uri())
        store.engine.dispose()  # Windows cannot rename an open file


def _follow_move(database: Path, stored: str) -> None:
    """MLflow stores where each run's files are as an absolute address, and cannot change it."""
    from mlflow.utils.file_utils import local_file_uri_to_path

    folder = database.parent / "artifacts"
    is_ours = stored.startswith("file:") and stored.endswith("/artifacts")
    if stored == folder.as_uri() or not is_ours:
        return
    if folder.is_dir() or not Path(local_file_uri_to_path(stored)).is_dir():
        addresses = {"old": stored, "new": folder.as_uri()}
        with closing(sqlite3.connect(database, timeout=60)) as connection, connection:
            for table, column in [("experiments", "artifact_location"), ("runs", "artifact_uri")]:
                change = f"UPDATE {table} SET {column} = :new || substr({column}, length(:old) + 1)"
                connection.execute(f"{change} WHERE instr({column}, :old) = 1", addresses)


@contextmanager
def store_faults() -> Iterator[None]:
    """Report a full, damaged or unreachable store in one message."""
    from mlflow.exceptions import MlflowException
    from sqlalchemy.exc import SQLAlchemyError

    logging.getLogger("mlflow").setLevel(logging.WARNING)
    logging.getLogger("mlflow.store.db.utils").addFilter(_is_not_also_raised)
    try:
        yield
    except (MlflowException, SQLAlchemyError, sqlite3.Error) as error:
        # A server's address may hold a password, so it is not repeated.
        place = store_file(store_uri()) or "in MLFLOW_TRACKING_URI"
        cause = getattr(error.__cause__, "orig", error.__cause__) or error
        raise InputError(
            f"the MLflow store {place} cannot be used: {str(cause).splitlines()[0]}\n"
            "Mend that, set MLFLOW_TRACKING_URI to another store, or add --no-tracking"
        ) from error


def _is_not_also_raised(record: logging.LogRecord) -> bool:
    return record.levelno < logging.ERROR


def _sqlite_uri(database: Path) -> str:
    return _SQLITE + quote(database.as_posix(), safe="/:")
