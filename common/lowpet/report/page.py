"""A report's page: one HTML file that needs no network, and fits a phone and a sheet of A4.

A template extends `base.html`, and takes its tables and figures from the macros of `parts.html`.
"""

import base64
import datetime
import itertools
import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from importlib import metadata
from pathlib import Path
from typing import Any

import jinja2

from lowpet.report import style

MISSING = "\N{EN DASH}"


@dataclass(frozen=True)
class Table:
    """Cells of text. `bold` holds the (row, column) of those to stress."""

    header: Sequence[str]
    rows: Sequence[Sequence[str]]
    bold: set[tuple[int, int]] = field(default_factory=set)


def number(value: float, spec: str) -> str:
    return MISSING if math.isnan(value) else format(value, spec).replace("-", "\N{MINUS SIGN}")


def write_page(template: str, path: Path, figures: Path, **values: Any) -> None:
    """Fill a template with `values`, and with the pictures that `save_figures` put in `figures`."""

    def pictures(name: str) -> list[str]:
        more = (style.figure_file(figures, name, part) for part in itertools.count(2))
        files = [style.figure_file(figures, name, 1), *itertools.takewhile(Path.exists, more)]
        return [f"data:image/png;base64,{base64.b64encode(f.read_bytes()).decode()}" for f in files]

    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("lowpet.report"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters.update(
        percent=style.percent, name=style.display_name, number=number, pictures=pictures
    )
    page = environment.get_template(template).render(
        version=metadata.version("lowpet"), date=datetime.date.today().isoformat(), **values
    )
    path.write_text(page, encoding="utf-8")
