"""Positron emitters, and the decay arithmetic that SUV needs."""

import math
import re

HALF_LIVES_S = {
    "C-11": 1221.8,
    "N-13": 597.9,
    "O-15": 122.24,
    "F-18": 6586.2,
    "Na-22": 8.2107e7,
    "Sc-44": 14551.0,
    "Cu-62": 580.2,
    "Cu-64": 45723.6,
    "Ga-68": 4062.6,
    "Ge-68": 2.3410e7,
    "Br-76": 58320.0,
    "Rb-82": 75.45,
    "Y-86": 53064.0,
    "Zr-89": 282276.0,
    "Y-90": 230580.0,
    "I-124": 360806.0,
}
_SYMBOLS = {"sodium": "na", "scandium": "sc", "copper": "cu", "rubidium": "rb", "zirconium": "zr"}


def isotope_name(text: str) -> str:
    """`F-18` for `F18`, `18F` or `^18^Fluorine`; empty for anything that is not in the table."""
    element, mass = re.search("[a-z]+", text.lower()), re.search("[0-9]+", text)
    if element and mass:
        for name in HALF_LIVES_S:
            symbol, number = name.lower().split("-")
            if number == mass[0] and _SYMBOLS.get(element[0], element[0]).startswith(symbol):
                return name
    return ""


def decay_factor(half_life_s: float, start_s: float, duration_s: float = 0.0) -> float:
    """What brings the mean activity of a time window back to time zero."""
    rate = math.log(2) / half_life_s
    during = rate * duration_s / -math.expm1(-rate * duration_s) if rate * duration_s else 1.0
    return math.exp(rate * start_s) * during
