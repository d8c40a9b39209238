"""Where a study keeps finished jobs, so that the same command resumes after a kill."""

import hashlib
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import astuple
from importlib import metadata
from pathlib import Path

from filelock import FileLock, Timeout

from lowpet.bundles import Bundle
from lowpet_data.cohort import Cohort
from lowpet_data.errors import InputError


@contextmanager
def workspace(out: Path) -> Iterator[Path]:
    """A hidden folder beside `out`. It outlives only a study that stops with work to resume."""
    folder = out.resolve().with_name(f".{out.resolve().name}.unfinished")
    folder.mkdir(parents=True, exist_ok=True)
    try:
        lock = FileLock(folder / "lock").acquire(blocking=False)
    except Timeout:
        raise InputError(
            f"another study is writing {out}: wait, or choose another output"
        ) from None
    finished = False
    try:
        with lock:
            yield folder
        finished = True
    finally:
        if finished or not any(entry.is_dir() for entry in folder.iterdir()):
            shutil.rmtree(folder)


def job_name(cohort: Cohort, bundles: list[Bundle], *settings: object) -> str:
    """A hash of all that a job's result depends on, so that a stale result is never taken up."""
    digest = hashlib.sha256(repr((metadata.version("lowpet"), cohort.scans, settings)).encode())
    for scan in cohort.scans:
        for path in (value for value in astuple(scan) if isinstance(value, Path)):
            digest.update(repr((path.stat().st_size, path.stat().st_mtime_ns)).encode())
    for bundle in bundles:
        digest.update(bundle.digest().encode())
    return digest.hexdigest()[:20]
