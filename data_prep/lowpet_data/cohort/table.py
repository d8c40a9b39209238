"""Reading and writing cohort.csv."""

import csv
import os
from collections.abc import Iterable
from dataclasses import asdict, fields
from pathlib import Path
from typing import Any

from lowpet_data.cohort.scans import Cohort, Scan


def read_cohort(path: Path) -> Cohort:
    table = (path / "cohort.csv" if path.is_dir() else path).resolve()
    parse: dict[str, Any] = {
        "subject": str,
        "fraction": float,
        "realization": int,
        "counts": float,
        "nested": lambda text: text.lower() == "true",
    }
    with table.open() as file:
        rows = list(csv.DictReader(file))
    scans = [
        Scan(**{k: parse.get(k, table.parent.joinpath)(v) for k, v in row.items() if v})
        for row in rows
    ]
    return Cohort(table, tuple(scans))


def write_cohort(scans: Iterable[Scan], folder: Path) -> Path:
    table = folder / "cohort.csv"
    with table.open("w", newline="") as file:
        writer = csv.DictWriter(file, [field.name for field in fields(Scan)])
        writer.writeheader()
        for scan in scans:
            writer.writerow(
                {
                    key: os.path.relpath(value, folder) if isinstance(value, Path) else value
                    for key, value in asdict(scan).items()
                }
            )
    return table
