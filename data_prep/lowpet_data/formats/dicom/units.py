"""DICOM's units."""

from pydicom import Dataset

from lowpet_data.formats.dicom.tags import first_item, number, text
from lowpet_data.units import ANY_SUV, suv_name, unit_name
from lowpet_data.volume import SUV


def series_units(header: Dataset) -> str:
    """`Bq/mL`, `SUV`, another kind such as `SUVlbm`, or DICOM's own word."""
    word = (text(header, "Units") or mapped_units(header) or text(header, "RescaleType")).upper()
    if word == "CM2ML":
        return suv_name("BSA")
    if unit_name(word) in (ANY_SUV, SUV) and "BW" not in word:
        return suv_name(text(header, "SUVType"))
    return {"NONE": "", "US": "", "1CM": "1/cm"}.get(word, unit_name(word))


def mapped_units(header: Dataset) -> str:
    """The units of an enhanced file's real-world mapping, unless its rescaling has its own."""
    if text(header, "Units") or text(header, "RescaleType") not in ("", "US"):
        return ""
    return text(first_item(header, "MeasurementUnitsCodeSequence"), "CodeValue")


def weight_kg(header: Dataset) -> float | None:
    weight = number(header, "PatientWeight")
    return (weight / 1000 if weight > 1000 else weight) if weight > 0 else None
