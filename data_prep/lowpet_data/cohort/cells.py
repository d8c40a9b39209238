"""The rows of cohort.csv as a spreadsheet saves them, and the value of each cell."""

import csv
import difflib
import io
import math
import re
from collections.abc import Callable
from dataclasses import fields
from pathlib import Path
from typing import Any

from lowpet_data.cohort.scans import Scan
from lowpet_data.errors import InputError
from lowpet_data.text.numbers import parse_number, parse_truth
from lowpet_data.text.spreadsheet import cell_text

COLUMNS = tuple(field.name for field in fields(Scan) if field.name != "row")
REQUIRED = ("subject", "fraction", "image")
SURPLUS = "surplus"
MAX_TABLE_BYTES = 1 << 26
_BLANKS = ("", "-", "na", "n/a", "nan", "none", "null")


def read_rows(table: Path) -> dict[int, dict[str, str]]:
    """The filled cells below the header, by row number and column."""
    if table.stat().st_size > MAX_TABLE_BYTES:
        raise InputError(f"{table} is over {MAX_TABLE_BYTES >> 20} MB, so it is no cohort table")
    try:
        text = table.read_text("utf-8-sig")
        readings = [list(csv.reader(io.StringIO(text), delimiter=mark, skipinitialspace=True))
                    for mark in ",;\t|"]  # fmt: skip
    except (UnicodeDecodeError, csv.Error):
        raise InputError(f"{table} is not a UTF-8 text table: save it as 'CSV UTF-8'") from None
    if not text.strip():
        raise InputError(f"{table} is empty")
    rows, first = max(
        ((rows, index) for rows in readings for index in range(len(rows))),
        key=lambda place: len(set(map(column_name, place[0][place[1]])) & set(COLUMNS)),
    )
    header = list(map(column_name, rows[first]))
    _check_header(table, header)
    named = {
        number: _named(header, row)
        for number, row in enumerate(rows[first + 1 :], first + 2)
        if list(map(column_name, row)) != header
    }
    return {number: cells for number, cells in named.items() if cells and not _is_comment(cells)}


def parse_cell(column: str, text: str, folder: Path) -> Any:
    """Raises ValueError with what the column takes."""
    if column not in _PARSERS:
        return Path(folder, cell_text(text).replace("\\", "/"))
    parse, expected = _PARSERS[column]
    try:
        return parse(text)
    except (ValueError, OverflowError):
        raise ValueError(f"{column} is {text[:40]!r}: write {expected}") from None


def column_name(cell: str) -> str:
    name = re.sub(r"[\s_-]+", "_", cell.strip().lower())
    return "realization" if name == "realisation" else name


def _check_header(table: Path, header: list[str]) -> None:
    for column in COLUMNS:
        others = [name for name in header if name not in COLUMNS]
        close = difflib.get_close_matches(column, others, n=1, cutoff=0.8)
        if header.count(column) > 1:
            raise InputError(f"{table} has two '{column}' columns: remove one")
        if column not in header and close:
            raise InputError(f"{table} has a column '{close[0]}': did you mean '{column}'?")
    if missing := [column for column in REQUIRED if column not in header]:
        raise InputError(
            f"{table} has no column {', '.join(map(repr, missing))}: its header row must name "
            f"{', '.join(REQUIRED)}"
        )


def _named(header: list[str], row: list[str]) -> dict[str, str]:
    cells = {
        column: cell.strip()
        for column, cell in zip(header, row, strict=False)
        if column in COLUMNS
        and cell.strip().lower() not in (("",) if column in REQUIRED else _BLANKS)
    }
    surplus = "".join(row[len(header) :]).strip()
    return cells | ({SURPLUS: surplus} if surplus else {})


def _is_comment(cells: dict[str, str]) -> bool:
    return "image" not in cells and next(iter(cells.values())).startswith("#")


def _fraction(text: str) -> float:
    # No share is a thousand, so 1,000 is one.
    fraction = parse_number(text if "/" in text else text.replace(",", "."))
    if not 0 < fraction <= 1:
        raise ValueError(text)
    # So that 7%, 0.07 and 7/100 are one dose level.
    return float(f"{fraction:.12g}")


def _whole(text: str) -> int:
    number = parse_number(text)
    if number < 0 or number != int(number):
        raise ValueError(text)
    return int(number)


def _counts(text: str) -> float:
    # Counts are whole, so a mark before each three digits groups thousands.
    grouped = re.fullmatch(r"\d{1,3}([,.'\s]\d{3})+", text)
    counts = parse_number(re.sub(r"\D", "", text) if grouped else text)
    if not 0 <= counts < math.inf:
        raise ValueError(text)
    return counts


_PARSERS: dict[str, tuple[Callable[[str], Any], str]] = {
    "subject": (cell_text, "a name"),
    "fraction": (_fraction, "a share above 0 and up to 1, such as 0.2, 20% or 1/5"),
    "realization": (_whole, "a whole number"),
    "counts": (_counts, "a number"),
    "nested": (parse_truth, "true or false"),
}
