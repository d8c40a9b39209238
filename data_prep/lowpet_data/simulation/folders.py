"""Many subjects into one folder: as list mode, or as a cohort of images."""

import multiprocessing
import os
from collections.abc import Callable, Sequence
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from typing import Any
from unittest import mock

from tqdm import tqdm

from lowpet_data.cohort import write_cohort
from lowpet_data.errors import InputError
from lowpet_data.listmode import Shares, usual_realizations
from lowpet_data.outputs import require_new, staged
from lowpet_data.simulation.images import write_image_subject
from lowpet_data.simulation.petlink import write_listmode_subject
from lowpet_data.simulation.plan import Plan


def simulate_cohort(
    out: Path | str,
    *,
    fractions: Sequence[float] | None = None,
    realizations: int | None = None,
    workers: int = 1,
    overwrite: bool = False,
    **plan: Any,
) -> Path:
    """Simulate and reconstruct a cohort into the folder `out`, and return its table.

    The other options are the fields of `Plan`. `fractions` defaults to each protocol's own, and
    `realizations` to as many as fit, up to five; with `varied`, to one.
    """
    out, planned = Path(out), Plan(**plan)
    require_new(out, overwrite=overwrite)
    realizations = 1 if planned.varied and realizations is None else realizations
    tasks = [
        (subject, protocol, _shares(fractions or protocol.fractions, realizations))
        for subject, protocol in planned.scans(as_images=True)
    ]
    with staged(out, overwrite=overwrite) as folder:
        jobs = [(*task, folder / task[0].name) for task in tasks]
        rows = _run(write_image_subject, jobs, workers)
        table = write_cohort([scan for scans in rows for scan in scans], folder)
    return out / table.name


def simulate_listmode(
    out: Path | str, *, workers: int = 1, overwrite: bool = False, **plan: Any
) -> dict[str, int]:
    """Simulate a folder for `lowpet prepare`, and return each subject's number of prompts.

    The other options are the fields of `Plan`.
    """
    out, planned = Path(out), Plan(**plan)
    if planned.varied or planned.settings:
        raise InputError("list mode is not reconstructed yet: add --cohort")
    require_new(out, overwrite=overwrite)
    scans = planned.scans()
    with staged(out, overwrite=overwrite) as folder:
        jobs = [(*scan, folder / scan[0].name, planned.scanner) for scan in scans]
        prompts = _run(write_listmode_subject, jobs, workers)
    return {subject.name: count for (subject, _), count in zip(scans, prompts, strict=True)}


def _shares(fractions: Sequence[float], realizations: int | None) -> list[Shares]:
    return [
        Shares(fraction, usual_realizations(fraction) if realizations is None else realizations)
        for fraction in dict.fromkeys(fractions)
    ]


def _run(function: Callable[..., Any], jobs: list[tuple], workers: int) -> list[Any]:
    if workers == 1:
        return [function(*job) for job in tqdm(jobs, unit="subject", disable=None)]
    threads = {f"{name}_NUM_THREADS": "1" for name in ("NUMBA", "OMP", "OPENBLAS", "MKL")}
    spawn = multiprocessing.get_context("spawn")
    with mock.patch.dict(os.environ, threads), ProcessPoolExecutor(workers, spawn) as pool:
        results = pool.map(function, *zip(*jobs, strict=True))
        return list(tqdm(results, total=len(jobs), unit="subject", disable=None))
