"""The words, colours and type that the figures and the page share."""

import itertools
import textwrap
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

import matplotlib
from matplotlib.figure import Figure

from lowpet.study.results import FULL_DOSE, LOW_DOSE, NOISE_FREE

GREY = "#6b7280"
# Half a page. On a phone it fills the screen, and its type can still be read.
WIDTH_INCHES = 5.0
MATPLOTLIB_SETTINGS: dict[Any, Any] = {
    "font.size": 10,
    "axes.titlesize": 10,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.axisbelow": True,
    "grid.color": "#e5e7eb",
    "legend.frameon": False,
    "savefig.dpi": 170,
    # A bundle's folder name is the user's text, not a formula.
    "text.parse_math": False,
}
# Okabe and Ito's colours for colour-blind readers first, then Paul Tol's.
_COLOURS = [
    *("#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9"),
    *("#332288", "#882255", "#999933", "#44aa99", "#aa4499", "#663300"),
]
_NAMES = {LOW_DOSE: "Low dose", FULL_DOSE: "Full dose", NOISE_FREE: "Noise-free"}


def display_name(name: str) -> str:
    return _NAMES.get(name, name)


def label(name: str, *, letters: int = 26, lines: int = 3) -> str:
    """A method's name in lines of so many letters. One that is longer still loses its middle."""
    name, half = display_name(name), letters * lines // 2
    if len(name) > 2 * half:
        name = f"{name[: half - 1]}\N{HORIZONTAL ELLIPSIS}{name[-half:]}"
    # Lines break after an underscore, where that takes no more of them.
    parts = textwrap.wrap(name.replace("_", "_ "), letters + 1)
    parts = [part.replace("_ ", "_") for part in parts]
    return "\n".join(parts if len(parts) <= lines else textwrap.wrap(name, letters))


def percent(fraction: float) -> str:
    return f"{100 * fraction:.4g}%"


def method_colours(methods: Sequence[str]) -> dict[str, str]:
    colours = itertools.cycle(_COLOURS)
    return {method: GREY if method == LOW_DOSE else next(colours) for method in methods}


def new_figure(height_inches: float) -> Figure:
    return Figure(figsize=(WIDTH_INCHES, height_inches), layout="constrained")


def add_legend(figure: Figure) -> None:
    """Below the chart. The figure grows to hold it, so the chart keeps its size."""
    legend = figure.legend(loc="outside lower center", ncols=2, fontsize=9, columnspacing=1)
    figure.set_figheight(figure.get_figheight() + legend.get_window_extent().height / figure.dpi)


def figure_file(folder: Path, name: str, part: int) -> Path:
    return folder / (f"{name}.png" if part == 1 else f"{name}_{part}.png")


def save_figures(figures: Iterable[tuple[str, Sequence[Figure]]], folder: Path) -> None:
    """Save the parts of each named figure. A generator draws them in the report's style."""
    with matplotlib.rc_context(MATPLOTLIB_SETTINGS):
        for name, parts in figures:
            for part, figure in enumerate(parts, start=1):
                path = figure_file(folder, name, part)
                path.parent.mkdir(parents=True, exist_ok=True)
                figure.savefig(path, metadata={"Software": None})
