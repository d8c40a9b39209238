"""Plain threads for kernels that release the GIL.

Numba's own thread pool would compile more slowly, and would share OpenMP with torch.
"""

from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

import numba
import numpy as np

Result = TypeVar("Result")


def in_threads(task: Callable[[np.ndarray], Result], items: np.ndarray) -> list[Result]:
    """Call `task` on consecutive shares of `items`, in up to NUMBA_NUM_THREADS threads."""
    threads = min(numba.config.NUMBA_NUM_THREADS, len(items))  # type: ignore[attr-defined]
    own, *others = np.array_split(items, threads)
    with ThreadPoolExecutor(threads) as pool:
        waiting = [pool.submit(task, share) for share in others]
        return [task(own), *(future.result() for future in waiting)]
