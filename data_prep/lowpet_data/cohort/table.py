"""Reading and writing cohort.csv."""

import csv
import os
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path
from typing import Any

from lowpet_data.cohort.cells import COLUMNS, REQUIRED, SURPLUS, parse_cell, read_rows
from lowpet_data.cohort.scans import SUBJECT_IMAGES, Cohort, Scan, raise_faults
from lowpet_data.errors import InputError
from lowpet_data.text.spreadsheet import text_cell

TABLE_NAME = "cohort.csv"
_UNNUMBERED = -1
Faults = list[tuple[int, str]]


def read_cohort(path: Path | str) -> Cohort:
    """Read a table, or the cohort.csv in a folder. Names every faulty row; opens no image."""
    table = (table_in(Path(path)) if Path(path).is_dir() else Path(path)).resolve()
    if not table.is_file():
        raise InputError(f"{table} does not exist: give a cohort table, or the folder that has it")
    rows = read_rows(table)
    if not rows:
        raise InputError(f"{table} has no rows below its header")
    faults: Faults = []
    parsed = {number: _scan(number, cells, table.parent, faults) for number, cells in rows.items()}
    # A subject's reference may be in a row that could not be read.
    doubtful = {rows[number].get("subject") for number, scan in parsed.items() if scan is None}
    scans = []
    for subject, own in _by_subject([scan for scan in parsed.values() if scan]).items():
        references = [scan for scan in own if scan.fraction == 1]
        if not references and subject not in doubtful:
            faults.append((own[0].row, f"subject {subject!r} has no reference: add its fraction 1"))
        for extra in references[1:]:
            first = references[0].row
            faults.append((extra.row, f"subject {subject!r} has its fraction 1 in row {first} too"))
        scans += _numbered(_completed(own), faults)
    raise_faults(table, faults)
    return Cohort(table, tuple(sorted(scans, key=lambda scan: scan.row)))


def table_in(folder: Path) -> Path:
    """The folder's cohort.csv, which a spreadsheet may have saved in another letter case."""
    tables = [file for file in folder.iterdir() if file.name.lower() == TABLE_NAME]
    return tables[0] if len(tables) == 1 else folder / TABLE_NAME


def write_cohort(scans: Iterable[Scan], folder: Path) -> Path:
    """Write `folder`/cohort.csv, with paths relative to it."""
    table = folder / TABLE_NAME
    with table.open("w", newline="", encoding="utf-8") as file:
        file.write(",".join(COLUMNS) + "\n")
        writer = csv.writer(file, quoting=csv.QUOTE_NONNUMERIC, lineterminator="\n")
        writer.writerows([as_cell(getattr(scan, key), folder) for key in COLUMNS] for scan in scans)
    return table


def as_cell(value: Any, folder: Path) -> Any:
    if isinstance(value, Path):
        relative = os.path.relpath(value.parent.resolve() / value.name, folder.resolve())
        return text_cell(Path(relative).as_posix())
    if isinstance(value, bool):
        return str(value).lower()
    if isinstance(value, float) and value.is_integer():
        return int(value)
    return text_cell(value) if isinstance(value, str) else value


def _scan(row: int, cells: dict[str, str], folder: Path, faults: Faults) -> Scan | None:
    if SURPLUS in cells:
        faults.append((row, "more cells than the header has: quote a cell that holds a comma"))
        return None
    found = [f"no {column}" for column in REQUIRED if column not in cells]
    values: dict[str, Any] = {"realization": _UNNUMBERED}
    for column, text in cells.items():
        try:
            values[column] = parse_cell(column, text, folder)
        except ValueError as error:
            found.append(str(error))
    faults += [(row, "; ".join(found))] if found else []
    return None if found else Scan(**values, row=row)


def _by_subject(scans: list[Scan]) -> dict[str, list[Scan]]:
    """A name with no reference of its own joins one that differs from it only in case or spaces."""
    referenced = {scan.subject for scan in scans if scan.fraction == 1}
    spelling = {_loosely(subject): subject for subject in sorted(referenced)}
    groups = defaultdict(list)
    for scan in scans:
        name = scan.subject
        name = name if name in referenced else spelling.get(_loosely(name), name)
        groups[name].append(replace(scan, subject=name))
    return groups


def _loosely(name: str) -> str:
    return "".join(name.casefold().split())


def _completed(scans: list[Scan]) -> list[Scan]:
    reference_first = sorted(scans, key=lambda scan: -scan.fraction)
    shared: dict[str, Any] = {
        column: next(filter(None, (getattr(scan, column) for scan in reference_first)), None)
        for column in SUBJECT_IMAGES
    }
    return [
        replace(scan, **{column: getattr(scan, column) or shared[column] for column in shared})
        for scan in scans
    ]


def _numbered(scans: list[Scan], faults: Faults) -> list[Scan]:
    """Give the low-dose rows without a realization the next free numbers, from 1."""
    last: dict[float, int] = defaultdict(int)
    for scan in scans:
        last[scan.fraction] = max(last[scan.fraction], scan.realization)
    numbered: dict[tuple[float, int], Scan] = {}
    for scan in scans:
        if scan.realization == _UNNUMBERED:
            last[scan.fraction] += scan.fraction < 1
            scan = replace(scan, realization=last[scan.fraction])
        first = numbered.setdefault((scan.fraction, scan.realization), scan)
        if first is not scan and scan.fraction < 1:
            faults.append((scan.row, f"the subject, fraction and realization of row {first.row}"))
    return list(numbered.values())
