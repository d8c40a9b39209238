"""The units that headers and people write, and their sizes. An unknown one has no size."""

import re
from collections.abc import Mapping

from lowpet_data.volume import SUV

# Each table takes a unit's spellings, in lower case, to its size in the table's own unit.
Sizes = Mapping[str, float]


def _spelled(sizes: Mapping[str, float]) -> Sizes:
    return {word: size for words, size in sizes.items() for word in words.lower().split()}


_ACTIVITIES = {
    **{"Bq": 1.0, "kBq": 1e3, "MBq": 1e6, "GBq": 1e9},
    **{"nCi": 37.0, "uCi": 37e3, "mCi": 37e6, "Ci": 37e9},
}
BECQUERELS = _spelled(_ACTIVITIES)
KILOGRAMS = _spelled(
    {
        "kg kgs kilogram kilograms": 1.0,
        "g gram grams gramme grammes": 0.001,
        "lb lbs pound pounds": 0.45359237,
        "oz ounce ounces": 0.028349523125,
    }
)
SECONDS = _spelled(
    {
        "ms msec millisecond milliseconds": 0.001,
        "s sec secs second seconds": 1.0,
        "min mins minute minutes": 60.0,
        "h hr hour hours": 3600.0,
        "d day days": 86400.0,
    }
)
# DICOM's word for any SUV by a mass. Without the SUVType beside it, the mass is not known.
ANY_SUV = "GML"


def size_of(unit: str, sizes: Sizes) -> float | None:
    return sizes.get(_plain(unit))


def unit_name(text: str) -> str:
    """One spelling for each unit of an image: `Bq/mL` for `BQML`, `SUVlbm` for `g/ml{SUVlbm}`."""
    spelled = _plain(text)
    if kind := re.fullmatch(r"(?:.*\{)?suv_?(bw|lbm[()\w]*|ibw|bsa|)(?:\}.*)?", spelled):
        return suv_name(kind[1])
    if spelled in ("g/ml", "g/cc"):
        return SUV
    for name in _ACTIVITIES:
        if re.fullmatch(name.lower() + r"/?(ml|cc|cm\^?3|cm³)", spelled):
            return f"{name}/mL"
    return {"n/a": "", "na": "", "unknown": "", "gml": ANY_SUV}.get(spelled, text.strip())


def suv_name(kind: str) -> str:
    """For one of DICOM's SUV types, such as `BW` or `LBM`."""
    return SUV + re.sub(r"^bw$|\W", "", kind.strip().lower())


def _plain(unit: str) -> str:
    return "".join(unit.casefold().split()).replace("\N{GREEK SMALL LETTER MU}", "u")
