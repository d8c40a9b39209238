"""Independent jobs: in this process, in several, or on a Dask cluster."""

import logging
import multiprocessing
import os
import threading
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import BrokenExecutor, ProcessPoolExecutor, as_completed
from contextlib import contextmanager
from dataclasses import dataclass
from multiprocessing.connection import Connection
from typing import Generic, TypeVar

from lowpet_data.errors import InputError, import_extra

Item = TypeVar("Item")
Result = TypeVar("Result")

CONNECT_TIMEOUT_S = 10
_THREAD_LIMITS = [f"{name}_NUM_THREADS" for name in ("NUMBA", "OMP", "OPENBLAS", "MKL")]

log = logging.getLogger(__name__)


def run_jobs(
    function: Callable[[Item], Result],
    items: Iterable[Item],
    scheduler: str | None = None,
    *,
    workers: int = 1,
) -> Iterator[tuple[Item, Result]]:
    """Yield each item with `function(item)` as it finishes. A job's exception is raised here.

    With no scheduler, `workers` processes share this machine's cores; one worker is this process.
    A cluster's workers need lowpet, the same file system and absolute paths. There, a job whose
    worker dies runs again elsewhere, so it must be safe to repeat.
    """
    if workers < 1:
        raise InputError(f"--workers must be 1 or more: found {workers}")
    jobs = [_Job(function, item) for item in items]
    if scheduler is not None:
        return _on_cluster(jobs, scheduler)
    if min(workers, len(jobs)) > 1:
        return _in_processes(jobs, min(workers, len(jobs)))
    return ((job.item, job()) for job in jobs)


@dataclass(frozen=True, eq=False)
class _Job(Generic[Item, Result]):
    """Also hides the item from Dask, which would take its tuples for parts of a graph."""

    function: Callable[[Item], Result]
    item: Item

    def __call__(self) -> Result:
        return self.function(self.item)


def _in_processes(jobs: list[_Job[Item, Result]], workers: int) -> Iterator[tuple[Item, Result]]:
    threads = str(max(1, (os.cpu_count() or 1) // workers))
    lifeline, held = multiprocessing.Pipe(duplex=False)
    pool = ProcessPoolExecutor(
        workers, multiprocessing.get_context("spawn"), _end_with, (lifeline,)
    )
    try:
        # Libraries read these as they load. Submitting is what starts the processes.
        with _environment(dict.fromkeys(_THREAD_LIMITS, threads)):
            pending = {pool.submit(job): job.item for job in jobs}
        for future in as_completed(pending):
            yield pending.pop(future), future.result()
    except BrokenExecutor as error:
        raise InputError("a worker died, most likely for memory: use fewer --workers") from error
    except KeyboardInterrupt:
        held.close()
        raise
    finally:
        pool.shutdown(cancel_futures=True)


@contextmanager
def _environment(variables: dict[str, str]) -> Iterator[None]:
    before = {name: os.environ[name] for name in variables if name in os.environ}
    os.environ.update(variables)
    try:
        yield
    finally:
        for name in variables:
            del os.environ[name]
        os.environ.update(before)


def _end_with(lifeline: Connection) -> None:
    """End this worker once its parent lets go or is killed; it would otherwise wait for ever."""

    def watch() -> None:
        lifeline.poll(None)
        os._exit(1)

    threading.Thread(target=watch, daemon=True).start()


def _on_cluster(jobs: list[_Job[Item, Result]], scheduler: str) -> Iterator[tuple[Item, Result]]:
    distributed = import_extra("distributed", "dask")
    try:
        client = distributed.Client(scheduler, timeout=CONNECT_TIMEOUT_S, set_as_default=False)
    except (OSError, ValueError) as error:
        raise InputError(
            f"no Dask scheduler answers at '{scheduler}': start one with `dask scheduler`, "
            "and give the address that it prints"
        ) from error
    with client:
        if jobs and not client.nthreads():
            log.info(f"waiting for a worker: start one with `dask worker {scheduler}`")
        pending = {client.submit(job, pure=False): job.item for job in jobs}
        for future in distributed.as_completed(pending, loop=client.loop):
            try:
                result = future.result()
            except distributed.KilledWorker as error:
                raise InputError(
                    "one job ended every worker that tried it: give the workers more memory"
                ) from error
            yield pending.pop(future), result
            future.release()
