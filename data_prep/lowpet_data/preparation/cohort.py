"""A folder of subjects to a cohort, without redoing finished subjects or mixing settings."""

import shutil
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
from tqdm import tqdm

from lowpet_data.cohort import Scan
from lowpet_data.cohort.cells import read_rows
from lowpet_data.cohort.table import TABLE_NAME, table_in
from lowpet_data.errors import InputError
from lowpet_data.noise_levels import PatchIndex
from lowpet_data.outputs import Ledger, added_to, require_new_folder, scratch_folders
from lowpet_data.parallel.jobs import run_jobs
from lowpet_data.preparation.discovery import find_subjects, refuse_together
from lowpet_data.preparation.images import Task
from lowpet_data.preparation.listing import INDEX_NAME, indexed_images, update_table
from lowpet_data.preparation.recipe import Recipe
from lowpet_data.preparation.record import RECORD_NAME, Record
from lowpet_data.scanners import find_preset, load_scanner
from lowpet_data.unfinished import Unfinished

_SUMMARIES = (INDEX_NAME, "noise_bins.json", "noise_bins.png")


def prepare_cohort(
    raw: Path,
    out: Path,
    recipe: Recipe,
    *,
    scanner: str | Path | None = None,
    scheduler: str | None = None,
    overwrite: bool = False,
) -> dict[str, Any]:
    """`scanner` is for the subjects that name none. The table is written last."""
    raw, out = raw.resolve(), out.resolve()
    begun = any(out.glob(f"*/{RECORD_NAME}"))
    require_new_folder(out, overwrite=overwrite or begun, inputs=[raw], writes=_SUMMARIES)
    if out.is_dir() and table_in(out).exists():
        read_rows(table_in(out))  # a table that cannot be updated stops the run now
    tasks = _tasks(raw, out, recipe, scanner)
    records = {} if overwrite else _finished(out)
    _require_alike(records, tasks, out)
    pending = [task for task in tasks if task.folder not in records]
    for task in pending:
        task.require_room()
    out.mkdir(parents=True, exist_ok=True)
    with Unfinished(out) as work:
        failures = _run(pending, work, scheduler)
        if len(failures) == len(tasks):
            refuse_together(failures.values())
        scans, retired = [], set()
        for folder, record in _finished(out).items():
            wanted = not overwrite or any(task.folder == folder for task in tasks)
            if wanted and record.options == recipe.options() and folder not in failures:
                scans += record.scans(folder)
            else:
                retired |= {scan.image for scan in record.scans(folder)}
        redone = {task.folder for task in pending}
        table = update_table(out, scans, redone=redone, retired=retired)
        if pending or indexed_images(out) != {scan.image for scan in scans}:
            _summarise(scans, out)
        for leftover in scratch_folders(out):
            shutil.rmtree(leftover, ignore_errors=True)
    return {
        "cohort": table,
        "subjects": len({scan.subject for scan in scans}),
        "already_done": len(tasks) - len(pending),
        "images": len(scans),
        "noise_bins": out / "noise_bins.png",
        "failures": [f"{folder.name}: {reason}" for folder, reason in sorted(failures.items())],
    }


def _run(tasks: list[Task], work: Unfinished, scheduler: str | None) -> dict[Path, str]:
    """Returns why each failed subject did, by its folder.

    A subject that replaces an earlier one waits in `work` until all are done. Otherwise the table
    of a stopped run would list old and new images together.
    """
    places = {
        task.folder: work.place(task.subject.name, task.recipe.options(), task.inputs)
        for task in tasks
        if (task.folder / RECORD_NAME).exists()
    }
    jobs = [replace(task, folder=places.get(task.folder, task.folder)) for task in tasks]
    waiting = [job for job in jobs if not Record.read(job.folder)]
    outcomes = run_jobs(Task.run, waiting, scheduler)
    progress = tqdm(outcomes, "preparing", len(waiting), unit="subject", disable=None)
    reasons = {job.subject.name: reason for job, reason in progress if reason}
    for task in tasks:
        if task.folder in places and task.subject.name not in reasons:
            task.take_from(places[task.folder])
    return {
        task.folder: reasons[task.subject.name] for task in tasks if task.subject.name in reasons
    }


def _tasks(raw: Path, out: Path, recipe: Recipe, scanner: str | Path | None) -> list[Task]:
    if scanner and not find_preset(str(scanner)):
        load_scanner(scanner)
        scanner = Path(scanner).resolve()
    tasks, faults = [], []
    for subject in find_subjects(raw):
        folder = out / subject.name
        if subject.name in (TABLE_NAME, *_SUMMARIES) or any(
            path and folder in (path, path.parent) for path in (*subject.beds, subject.image)
        ):
            faults.append(f"{folder} cannot take the images: rename the subject, or change OUT")
        try:
            named = replace(subject, scanner=subject.scanner or scanner)
            tasks.append(Task.checked(named, recipe, out))
        except InputError as error:
            faults.append(str(error))
    refuse_together(faults)
    return tasks


def _finished(out: Path) -> dict[Path, Record]:
    folders = sorted(path.parent for path in out.glob(f"*/{RECORD_NAME}"))
    return {folder: record for folder in folders if (record := Record.read(folder))}


def _require_alike(records: dict[Path, Record], tasks: list[Task], out: Path) -> None:
    """Earlier subjects that RAW no longer has matter only if none shows these settings in use."""
    options, inputs = tasks[0].recipe.options(), {task.folder: task.inputs for task in tasks}
    in_use = any(record.options == options for record in records.values())
    for folder, record in records.items():
        changed = [name for name in options if record.options.get(name) != options[name]]
        if changed and (folder in inputs or not in_use):
            name = changed[0]
            raise InputError(
                f"{folder} was prepared with {name} {record.options.get(name)}, not "
                f"{options[name]}: use the same options, another output, or --overwrite"
            )
        if inputs.get(folder, record.inputs) != record.inputs:
            raise InputError(
                f"{folder} was prepared from other files or another scanner: delete it to redo "
                f"this subject, or add --overwrite to redo all of {out}"
            )


def _summarise(scans: list[Scan], out: Path) -> None:
    # Here, so that `lowpet reconstruct` does not wait for Matplotlib.
    from lowpet_data.noise_levels.picture import draw_samples

    index = PatchIndex.build([scan for scan in scans if scan.fraction < 1])
    with added_to(Ledger(out)) as folder:
        index.write(folder)
        draw_samples(index, folder / "noise_bins.png", generator=np.random.default_rng(0))
