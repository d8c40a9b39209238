"""Numbers as people type them."""


def parse_number(text: str) -> float:
    """Read `0.2`, `0,2`, `20%`, `1/5` or `2e-1`; raise ValueError for anything else."""
    text = text.strip().replace(",", ".")
    if text.endswith("%"):
        return float(text[:-1]) / 100
    numerator, slash, denominator = text.partition("/")
    if slash and float(denominator) == 0:
        raise ValueError(f"{text} divides by zero")
    return float(numerator) / float(denominator) if slash else float(text)
