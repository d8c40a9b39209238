"""The words, colours and type that the figures and the page share."""

import itertools
from collections.abc import Sequence
from typing import Any

from lowpet.study.results import FULL_DOSE, LOW_DOSE, NOISE_FREE

TRUTH_NAMES = {"noise_free": "the noise-free image", "independent": "the counts the input lacks"}
GREY = "#6b7280"
WIDTH_INCHES = 10.5
MATPLOTLIB_SETTINGS: dict[Any, Any] = {
    "font.size": 9.5,
    "axes.titlesize": 10,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.axisbelow": True,
    "grid.color": "#e5e7eb",
    "legend.frameon": False,
    "savefig.dpi": 150,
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


def percent(fraction: float) -> str:
    return f"{100 * fraction:.4g}%"


def method_colours(methods: Sequence[str]) -> dict[str, str]:
    colours = itertools.cycle(_COLOURS)
    return {method: GREY if method == LOW_DOSE else next(colours) for method in methods}
