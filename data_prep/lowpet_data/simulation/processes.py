"""Subjects side by side, each in a process with one thread."""

import multiprocessing
import os
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ProcessPoolExecutor, as_completed
from concurrent.futures.process import BrokenProcessPool
from contextlib import contextmanager
from typing import Any, TypeVar

from tqdm import tqdm

from lowpet_data.errors import InputError

Result = TypeVar("Result")

_THREAD_LIMITS = [f"{library}_NUM_THREADS" for library in ("NUMBA", "OMP", "OPENBLAS", "MKL")]


def in_processes(
    function: Callable[..., Result], jobs: Sequence[tuple[Any, ...]], workers: int
) -> list[Result]:
    """`function(*job)` for each job, in order. One worker is this process, with all its threads."""
    if workers < 1:
        raise InputError("--workers must be 1 or more")
    workers = min(workers, len(jobs), os.cpu_count() or 1)
    if workers == 1:
        return [function(*job) for job in tqdm(jobs, unit="subject", disable=None)]
    pool = ProcessPoolExecutor(workers, multiprocessing.get_context("spawn"))
    try:
        with _one_thread_each():
            futures = [pool.submit(function, *job) for job in jobs]
        for future in tqdm(as_completed(futures), total=len(jobs), unit="subject", disable=None):
            future.result()
        return [future.result() for future in futures]
    except BrokenProcessPool:
        raise InputError("a worker was killed, perhaps for memory: use fewer --workers") from None
    finally:
        pool.shutdown(cancel_futures=True)


@contextmanager
def _one_thread_each() -> Iterator[None]:
    """Libraries read these as they load, so a process must start with them set."""
    before = {name: os.environ[name] for name in _THREAD_LIMITS if name in os.environ}
    os.environ.update(dict.fromkeys(_THREAD_LIMITS, "1"))
    try:
        yield
    finally:
        for name in _THREAD_LIMITS:
            del os.environ[name]
        os.environ.update(before)
