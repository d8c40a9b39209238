"""Many subjects into one folder: as list mode, or as a cohort of images."""

from collections.abc import Callable, Sequence
from functools import partial
from operator import call
from pathlib import Path
from typing import Any

from tqdm import tqdm

from lowpet_data.cohort import write_cohort
from lowpet_data.cohort.table import TABLE_NAME
from lowpet_data.listmode import Shares
from lowpet_data.outputs import require_new_folder, staged
from lowpet_data.parallel.jobs import run_jobs
from lowpet_data.phantoms import PHANTOMS
from lowpet_data.simulation.images import write_image_subject
from lowpet_data.simulation.petlink import write_listmode_subject
from lowpet_data.simulation.plan import SimulationPlan

# Left from an earlier run, these would join the new subjects in `prepare`.
_SUBJECT_FOLDERS = [f"{name}-[0-9]*-[0-9][0-9][0-9]*" for name in (*PHANTOMS, "image")]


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

    The other options are the fields of `SimulationPlan`. `fractions` defaults to each protocol's
    own, and `realizations` to as many as fit, up to five; with `varied`, to one. With `frames`
    the images are 4D, which a table does not list, and the folder is returned.
    """
    out, planned = Path(out), SimulationPlan(**plan)
    require_new_folder(out, overwrite=overwrite, writes=[TABLE_NAME])
    realizations = 1 if planned.varied and realizations is None else realizations
    tasks = [
        (
            subject,
            protocol,
            [Shares.of(f, realizations) for f in dict.fromkeys(fractions or protocol.fractions)],
        )
        for subject, protocol in planned.scans(as_images=True)
    ]
    with staged(out, overwrite=overwrite, stale=_SUBJECT_FOLDERS) as folder:
        jobs = [partial(write_image_subject, *task, folder / task[0].name) for task in tasks]
        rows = _results(jobs, workers)
        if planned.frames:
            return out
        table = write_cohort([scan for scans in rows for scan in scans], folder)
    return out / table.name


def simulate_listmode(
    out: Path | str, *, workers: int = 1, overwrite: bool = False, **plan: Any
) -> dict[str, int]:
    """Simulate a folder for `lowpet prepare`, and return each subject's number of prompts.

    The other options are the fields of `SimulationPlan`, but for `varied` and `settings`: the
    noise-free image is made with the settings that `prepare` uses by default.
    """
    out, planned = Path(out), SimulationPlan(**plan, varied=False, settings={})
    require_new_folder(out, overwrite=overwrite)
    scans = planned.scans()
    with staged(out, overwrite=overwrite, stale=_SUBJECT_FOLDERS) as folder:
        jobs = [
            partial(write_listmode_subject, *scan, folder / scan[0].name, planned.scanner)
            for scan in scans
        ]
        prompts = _results(jobs, workers)
    return {subject.name: count for (subject, _), count in zip(scans, prompts, strict=True)}


def _results(jobs: Sequence[Callable[[], Any]], workers: int) -> list[Any]:
    finishing = run_jobs(call, jobs, workers=workers)
    results = dict(iter(tqdm(finishing, total=len(jobs), unit="subject", disable=None)))
    return [results[job] for job in jobs]
