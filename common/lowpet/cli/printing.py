"""A command's result as JSON values or as text."""

import math
from pathlib import Path
from textwrap import indent
from typing import Any


def plain(value: Any) -> Any:
    """`value` in JSON's types. JSON has no NaN or infinity, so those become null."""
    if hasattr(value, "tolist"):
        return plain(value.tolist())
    if isinstance(value, dict):
        return {str(key): plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [plain(item) for item in value]
    if isinstance(value, float) and not math.isfinite(value):
        return None
    return str(value) if isinstance(value, Path) else value


def as_text(result: dict[str, Any]) -> str:
    """One line per entry. A nested dict is indented, and a list of dicts is a table."""
    lines = []
    for key, value in result.items():
        if isinstance(value, list | dict) and not value:
            continue
        if isinstance(value, dict):
            lines += [f"{key}:", indent(as_text(value), "  ")]
        elif isinstance(value, list) and isinstance(value[0], dict):
            lines += [f"{key}:", indent(_table(value), "  ")]
        elif isinstance(value, list) and isinstance(value[0], str):
            lines += [f"{key}:", indent("\n".join(value), "  ")]
        else:
            lines.append(f"{key}: {_cell(value)}")
    return "\n".join(lines)


def _table(rows: list[dict[str, Any]]) -> str:
    names = list(dict.fromkeys(name for row in rows for name in row))
    cells = [names, *([_cell(row.get(name)) for name in names] for row in rows)]
    widths = [max(len(row[column]) for row in cells) for column in range(len(names))]
    return "\n".join("  ".join(map(str.ljust, row, widths)).rstrip() for row in cells)


def _cell(value: Any) -> str:
    if isinstance(value, list):
        return ", ".join(map(_cell, value))
    if isinstance(value, float):
        return f"{value:.0f}" if 1e5 <= abs(value) < 1e7 else f"{value:.5g}"
    return "-" if value is None else str(value)
