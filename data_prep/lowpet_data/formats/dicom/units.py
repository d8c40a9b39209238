"""DICOM's units, and the body sizes that its kinds of SUV are normalised by."""

import re

from pydicom import Dataset

from lowpet_data.formats.dicom.tags import first_item, number, text
from lowpet_data.suv import unit_name
from lowpet_data.volume import SUV

_SUV_KINDS = {"LBM(JAMES128)": "LBMJAMES128", "LBM(JANMA)": "LBMJANMA"}


def series_units(header: Dataset) -> str:
    """`Bq/mL`, `SUV`, another kind such as `SUVlbm`, or DICOM's own word."""
    word = (text(header, "Units") or mapped_units(header) or text(header, "RescaleType")).upper()
    coded = re.search(r"\{SUV(.+)\}", word)
    if coded or word in ("GML", "CM2ML"):
        kind = coded[1] if coded else "BSA" if word == "CM2ML" else text(header, "SUVType").upper()
        return SUV + ("" if kind == "BW" else _SUV_KINDS.get(kind, kind).lower())
    return {"NONE": "", "US": "", "1CM": "1/cm"}.get(word, unit_name(word))


def mapped_units(header: Dataset) -> str:
    """The units of an enhanced file's real-world mapping, unless its rescaling has its own."""
    if text(header, "Units") or text(header, "RescaleType") not in ("", "US"):
        return ""
    return text(first_item(header, "MeasurementUnitsCodeSequence"), "CodeValue")


def weight_kg(header: Dataset) -> float | None:
    weight = number(header, "PatientWeight")
    return (weight / 1000 if weight > 1000 else weight) if weight > 0 else None


def to_body_weight_suv(header: Dataset, units: str) -> float:
    """From another kind of SUV; 0 if unknown. For a sex other than M or F, sizes are averaged."""
    kg, height = weight_kg(header), number(header, "PatientSize")
    if not kg or height <= 0:
        return 0.0
    cm = height if height > 3 else 100 * height
    squared, bmi = (kg / cm) ** 2, kg / (cm / 100) ** 2
    surface_cm2 = 71.84 * cm**0.725 * kg**0.425
    sizes = {
        "SUVlbm": (1.10 * kg - 120 * squared, 1.07 * kg - 148 * squared),
        "SUVlbmjames128": (1.10 * kg - 128 * squared, 1.07 * kg - 148 * squared),
        "SUVlbmjanma": (9270 * kg / (6680 + 216 * bmi), 9270 * kg / (8780 + 244 * bmi)),
        "SUVibw": (48.0 + 1.06 * (cm - 152), 45.5 + 0.91 * (cm - 152)),
        "SUVbsa": (surface_cm2 / 1000,) * 2,
    }
    male, female = sizes.get(units, (0.0, 0.0))
    size = {"M": male, "F": female}.get(text(header, "PatientSex").upper(), (male + female) / 2)
    return kg / size if size > 0 else 0.0
