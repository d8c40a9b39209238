"""Changing some rows of a cohort table, and leaving the rest as its user saved it."""

import codecs
import csv
import io
import re
from collections.abc import Mapping
from dataclasses import dataclass
from decimal import Decimal
from pathlib import Path
from typing import Any

from lowpet_data.cohort.cells import COLUMNS, REQUIRED, column_name, read_rows
from lowpet_data.cohort.table import as_cell

_PLAIN_NUMBER = re.compile(r"(0|[1-9]\d*)(\.\d+)?")


@dataclass
class _Row:
    cells: list[str]
    # As it was saved, until a cell changes.
    text: str | None = None


class TableEditor:
    """`rows` has the filled cells of lowpet's columns, by row number, as they were read."""

    def __init__(self, table: Path) -> None:
        self.rows, self._folder = read_rows(table), table.parent
        saved = table.read_bytes()
        self._encoding = "utf-8-sig" if saved.startswith(codecs.BOM_UTF8) else "utf-8"
        self._line_end = "\r\n" if b"\r\n" in saved else "\n"
        lines = io.StringIO(saved.decode(self._encoding), newline="").readlines()
        self._mark, self._all, self._header = next(
            (mark, rows, row)
            for mark in ",;\t|"
            for rows in [_split(lines, mark)]
            for row in rows.values()
            if set(REQUIRED) <= set(map(column_name, row.cells))
        )

    def has_own_cells(self, number: int) -> bool:
        """Whether the row has text in a column that is not lowpet's."""
        columns = [*map(column_name, self._header.cells)]
        cells = enumerate(self._all[number].cells)
        return any(cell.strip() for i, cell in cells if not set(columns[i : i + 1]) & set(COLUMNS))

    def change(self, number: int, values: Mapping[str, Any]) -> None:
        row = self._all[number]
        for column, value in values.items():
            cell = "" if value is None else str(as_cell(value, self._folder))
            columns = [*map(column_name, self._header.cells)]
            if column not in columns and (not cell or column == "nested"):
                continue
            if column not in columns:
                self._header.cells, self._header.text = [*self._header.cells, column], None
                columns.append(column)
            row.cells += [""] * (len(columns) - len(row.cells))
            if row.cells[index := columns.index(column)] != cell:
                row.cells[index], row.text = cell, None

    def add(self, values: Mapping[str, Any]) -> None:
        number = max(self._all) + 1
        self._all[number] = _Row([])
        self.change(number, values)

    def remove(self, number: int) -> None:
        del self._all[number]

    def content(self) -> bytes:
        text = io.StringIO(newline="")
        style: dict[str, Any] = {"delimiter": self._mark, "lineterminator": self._line_end}
        writer = csv.writer(text, quoting=csv.QUOTE_NONNUMERIC, **style)
        subject = [*map(column_name, self._header.cells)].index("subject")
        for row in self._all.values():
            if row.text is None:
                writer.writerow(
                    Decimal(cell) if index != subject and _PLAIN_NUMBER.fullmatch(cell) else cell
                    for index, cell in enumerate(row.cells)
                )
            else:
                text.write(
                    row.text if row.text.endswith(("\n", "\r")) else row.text + self._line_end
                )
        return text.getvalue().encode(self._encoding)


def _split(lines: list[str], mark: str) -> dict[int, _Row]:
    reader = csv.reader(lines, delimiter=mark, skipinitialspace=True)
    rows, start = {}, 0
    for number, cells in enumerate(reader, 1):
        rows[number], start = _Row(cells, "".join(lines[start : reader.line_num])), reader.line_num
    return rows
