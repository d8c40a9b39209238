"""Independent jobs, run here or on a Dask cluster."""

import logging
from collections.abc import Callable, Iterable, Iterator
from typing import TypeVar

from lowpet_data.errors import InputError, import_extra

Item = TypeVar("Item")
Result = TypeVar("Result")

CONNECT_TIMEOUT_S = 10

logger = logging.getLogger(__name__)


def run_jobs(
    function: Callable[[Item], Result], items: Iterable[Item], scheduler: str | None = None
) -> Iterator[tuple[Item, Result]]:
    """Yield each item with `function(item)` as it finishes. A job's exception is raised here.

    With no scheduler the jobs run in order in this process, each free to use every core. Workers
    need lowpet, the same file system and absolute paths. A job whose worker dies runs again
    elsewhere, so it must be safe to repeat.
    """
    if scheduler is None:
        yield from ((item, function(item)) for item in items)
        return
    distributed = import_extra("distributed", "dask")
    try:
        client = distributed.Client(scheduler, timeout=CONNECT_TIMEOUT_S, set_as_default=False)
    except (OSError, ValueError) as error:
        raise InputError(
            f"no Dask scheduler answers at '{scheduler}': start one with `dask scheduler`, "
            "and give the address that it prints"
        ) from error
    with client:
        if not client.nthreads():
            logger.info(f"waiting for a worker: start one with `dask worker {scheduler}`")
        pending = {client.submit(_Job(function, item), pure=False): item for item in items}
        for future in distributed.as_completed(pending, loop=client.loop):
            try:
                result = future.result()
            except distributed.KilledWorker as error:
                raise InputError(
                    "one job ended every worker that tried it: give the workers more memory"
                ) from error
            yield pending.pop(future), result
            future.release()


class _Job:
    """Hides the item from Dask, which would take its tuples and strings for parts of a graph."""

    def __init__(self, function: Callable[[Item], object], item: Item) -> None:
        self.function, self.item = function, item

    def __call__(self) -> object:
        return self.function(self.item)
