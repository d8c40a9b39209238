"""A table as a CSV file that a spreadsheet opens safely."""

import csv
from pathlib import Path

import pandas as pd

from lowpet_data.text.spreadsheet import text_cell


def write_sheet(table: pd.DataFrame, path: Path) -> None:
    """Text stays text, and scores keep the six digits that float32 images support."""
    cells = table.map(_cell)
    if "fraction" in table:
        cells["fraction"] = table["fraction"].to_numpy()
    with path.open("w", newline="", encoding="utf-8") as file:
        file.write(",".join(table.columns) + "\n")
        cells.to_csv(
            file, header=False, index=False, quoting=csv.QUOTE_NONNUMERIC, lineterminator="\n"
        )


def _cell(value: object) -> object:
    if isinstance(value, str):
        return text_cell(value)
    return float(f"{value:.6g}") if isinstance(value, float) else value
