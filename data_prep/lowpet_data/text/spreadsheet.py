"""Users' text in a CSV file that a spreadsheet will open."""

import re

_FORMULA = re.compile(r"'*[=+\-@\t\r]")


def text_cell(text: str) -> str:
    """`text` behind an apostrophe if a spreadsheet would run it as a formula.

    Write the file with `csv.QUOTE_NONNUMERIC`: the quotes are what marks `007` as text.
    """
    return "'" + text if _FORMULA.match(text) else text


def cell_text(cell: str) -> str:
    """The inverse of `text_cell`."""
    return cell[1:] if cell.startswith("'") and _FORMULA.match(cell) else cell
