"""Numbers, and yes or no, as people type them."""

import re

_TRUE = ("true", "yes", "y", "1", "wahr", "vrai", "verdadero")
_FALSE = ("false", "no", "n", "0", "falsch", "faux", "falso")


def parse_number(text: str) -> float:
    """Read `0.2`, `0,2`, `20%`, `1/5` or `2e-1`; raise ValueError for anything else.

    `10,000` is refused too: it is ten in some countries, and ten thousand in others.
    """
    if re.search(r"(?<![\d.,])[1-9]\d{0,2},\d{3}\s*(/|$)", text):
        raise ValueError(f"the comma in {text} could mark thousands or decimals")
    text = text.strip().replace(",", ".")
    if text.endswith("%"):
        return float(text[:-1]) / 100
    numerator, slash, denominator = text.partition("/")
    if slash and float(denominator) == 0:
        raise ValueError(f"{text} divides by zero")
    return float(numerator) / float(denominator) if slash else float(text)


def parse_truth(text: str) -> bool:
    word = text.strip().lower()
    if word not in _TRUE + _FALSE:
        raise ValueError(f"{text} is neither true nor false")
    return word in _TRUE
