"""Bringing cohort.csv up to date with the prepared subjects, and keeping what its user typed."""

import csv
import logging
import os
import re
import shutil
from collections import defaultdict
from collections.abc import Collection
from contextlib import suppress
from dataclasses import replace
from itertools import count
from pathlib import Path
from typing import Any

from lowpet_data.cohort import Scan, write_cohort
from lowpet_data.cohort.cells import COLUMNS, parse_cell
from lowpet_data.cohort.editing import TableEditor
from lowpet_data.cohort.scans import SUBJECT_IMAGES
from lowpet_data.cohort.table import table_in
from lowpet_data.outputs import staged

INDEX_NAME = "patches.csv"
_IMAGE_NAME = re.compile(r"(full|f0\.\d+_r\d+)\.nii")
log = logging.getLogger(__name__)


def update_table(
    out: Path, scans: list[Scan], *, redone: Collection[Path], retired: Collection[Path]
) -> Path:
    """List `scans`. `redone` are the folders of this run's, and `retired` images are left out.

    A row that the user has deleted comes back only if its subject is redone.
    """
    table = table_in(out)
    if not table.exists():
        with staged(table, overwrite=True) as draft:
            write_cohort([_moved(scan, out, draft.parent) for scan in scans], draft.parent)
        return table
    editor = TableEditor(table)
    rows = {number: _values(cells, out) for number, cells in editor.rows.items()}
    typed = _typed_for_subjects(rows.values())
    unlisted, loses_typing = {scan.image: scan for scan in scans}, False
    for number, row in list(rows.items()):
        image = row.get("image", out)
        if image in retired or _is_gone(image, out):
            loses_typing |= editor.has_own_cells(number) or _typed_images(row) != {}
            editor.remove(number)
            del rows[number]
        elif (scan := unlisted.pop(image, None)) and image.parent in redone:
            editor.change(number, _renewed(row, scan, typed[image.parent]))
    earlier, taken = indexed_images(out), set(map(_key, rows.values()))
    for image, scan in unlisted.items():
        row = {column: getattr(scan, column) for column in COLUMNS} | typed[image.parent]
        if (image.parent in redone or image not in earlier) and _key(row) not in taken:
            editor.add(row)
    if loses_typing:
        _keep_a_copy(table)
    if (content := editor.content()) != table.read_bytes():
        with staged(table, overwrite=True) as draft:
            draft.write_bytes(content)
    return table


def indexed_images(out: Path) -> set[Path]:
    """Those of the last run that finished: its patch index's, and their references."""
    if not (out / INDEX_NAME).is_file():
        return set()
    with (out / INDEX_NAME).open(newline="", encoding="utf-8", errors="replace") as file:
        images = {out / name for name in {row[0] for row in csv.reader(file) if row} - {"image"}}
    return images | {image.parent / "full.nii" for image in images}


def _values(cells: dict[str, str], out: Path) -> dict[str, Any]:
    """A faulty cell is left for the table's reader to name."""
    values = {}
    for column in cells.keys() & set(COLUMNS):
        with suppress(ValueError):
            value = parse_cell(column, cells[column], out)
            values[column] = Path(os.path.normpath(value)) if isinstance(value, Path) else value
    return values


def _key(row: dict[str, Any]) -> tuple[Any, ...]:
    fraction = row.get("fraction")
    return row.get("subject"), fraction, fraction == 1 or row.get("realization")


def _is_gone(image: Path, out: Path) -> bool:
    is_prepared = image.parent.parent == out and _IMAGE_NAME.fullmatch(image.name)
    return bool(is_prepared) and not image.exists()


def _typed_images(row: dict[str, Any]) -> dict[str, Path]:
    """The masks and the like that are not where `prepare` puts its own."""
    given = {column: row[column] for column in SUBJECT_IMAGES if column in row}
    return {key: path for key, path in given.items() if path != row["image"].parent / f"{key}.nii"}


def _typed_for_subjects(rows: Collection[dict[str, Any]]) -> dict[Path, dict[str, Any]]:
    """By subject's folder, the name and images that its new rows take from its others."""
    typed: dict[Path, dict[str, Any]] = defaultdict(dict)
    for row in rows:
        if "image" in row and "subject" in row and _IMAGE_NAME.fullmatch(row["image"].name):
            folder = row["image"].parent
            typed[folder] = {"subject": row["subject"], **_typed_images(row), **typed[folder]}
    return typed


def _renewed(row: dict[str, Any], scan: Scan, typed: dict[str, Any]) -> dict[str, Any]:
    own = _typed_images(row)
    unset = [c for c in SUBJECT_IMAGES if c not in row or (c not in own and not row[c].exists())]
    return {"counts": scan.counts} | {key: typed.get(key, getattr(scan, key)) for key in unset}


def _keep_a_copy(table: Path) -> None:
    names = (table.with_name(f"cohort_before_{number}.csv") for number in count(1))
    copy = next(name for name in names if not name.exists())
    with staged(copy, overwrite=False) as draft:
        shutil.copyfile(table, draft)
    log.warning("Rows with your own cells have lost their images: %s still has them", copy)


def _moved(scan: Scan, old: Path, new: Path) -> Scan:
    """The table's paths are relative, so they hold when it moves from `new` to `old`."""
    paths = {key: path for key, path in vars(scan).items() if isinstance(path, Path)}
    moved: dict[str, Any] = {key: new / path.relative_to(old) for key, path in paths.items()}
    return replace(scan, **moved)
