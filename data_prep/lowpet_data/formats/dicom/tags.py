"""Values of DICOM elements. Missing, empty and malformed ones all read as unknown.

Text is taken from the stored bytes, because pydicom's conversion of a slice's twenty elements
costs more than parsing its file.
"""

import math
import re
import struct
from datetime import datetime, timedelta
from functools import cache

from pydicom import Dataset
from pydicom.dataelem import RawDataElement
from pydicom.errors import BytesLengthException
from pydicom.multival import MultiValue
from pydicom.tag import BaseTag, Tag

GE_SCAN_TIME = 0x0009100D
PHILIPS_TO_SUV = 0x70531000
PHILIPS_TO_BQ_PER_ML = 0x70531009
OWN_GROUP, OWN_CREATOR = 0x0077, "lowpet"
OWN_NOTE, OWN_SLICE_ORDER = 0x01, 0x02
# What pydicom raises on damaged bytes.
MALFORMED = (OSError, EOFError, ValueError, struct.error, BytesLengthException)
DAMAGE = (*MALFORMED, NotImplementedError)


@cache
def tag(name: str | int) -> BaseTag:
    return Tag(name)


def text(dataset: Dataset, name: str | int) -> str:
    """For codes, numbers and times, which are ASCII. Several values are joined by backslashes."""
    element = dataset.get_item(tag(name))
    value = None if element is None else element.value
    if isinstance(value, bytes):
        return value.decode("latin-1").strip(" \0")
    if isinstance(value, MultiValue | list):
        return "\\".join(map(str, value))
    return "" if value is None else str(value).strip()


def numbers(dataset: Dataset, name: str | int) -> tuple[float, ...]:
    """For numbers stored as text (DS, IS)."""
    try:
        values = tuple(map(float, text(dataset, name).replace(",", ".").split("\\")))
    except ValueError:
        return ()
    return values if all(map(math.isfinite, values)) else ()


def number(dataset: Dataset, name: str | int, default: float = 0.0) -> float:
    return next(iter(numbers(dataset, name)), default)


def unsigned(dataset: Dataset, name: str) -> int:
    """For binary whole numbers (US, UL); 0 if unknown."""
    element = dataset.get_item(tag(name))
    if isinstance(element, RawDataElement):
        return int.from_bytes(element.value or b"", "little" if element.is_little_endian else "big")
    return int(element.value or 0) if element is not None else 0


def first_item(dataset: Dataset, sequence: str) -> Dataset:
    return next(iter(dataset.get(sequence) or ()), Dataset())


def own_text(dataset: Dataset, element: int) -> str:
    """One of lowpet's private elements."""
    if OWN_CREATOR not in dataset.private_creators(OWN_GROUP):
        return ""
    return text(dataset, dataset.private_block(OWN_GROUP, OWN_CREATOR).get_tag(element))


def time_of_day(value: str) -> timedelta | None:
    found = re.match(r"(\d\d):?(\d\d)?:?(\d\d(?:\.\d*)?)?", value)
    if not found:
        return None
    hours, minutes, seconds = map(float, found.groups("0"))
    return timedelta(hours=hours, minutes=minutes, seconds=seconds)


def date_and_time(moment: datetime) -> tuple[str, str]:
    return f"{moment:%Y%m%d}", f"{moment:%H%M%S.%f}"


def utc_offset(value: str) -> timedelta | None:
    """Of a DT that ends in one, or of TimezoneOffsetFromUTC."""
    found = re.search(r"([+-])(\d\d):?(\d\d)$", value)
    if not found:
        return None
    return timedelta(hours=int(found[2]), minutes=int(found[3])) * (-1 if found[1] == "-" else 1)


def scanner_zone(header: Dataset) -> timedelta | None:
    """The offset from UTC of the times that name none."""
    names = ("TimezoneOffsetFromUTC", "FrameAcquisitionDateTime", "AcquisitionDateTime",
             "DecayCorrectionDateTime")  # fmt: skip
    offsets = (utc_offset(text(header, name)) for name in names)
    return next((offset for offset in offsets if offset is not None), None)


def moment(value: str, zone: timedelta | None = None) -> datetime | None:
    """A date and a time, joined as in DT. One with its own offset is moved into `zone`."""
    found = re.match(r"((?:19|20)\d\d)\.?(\d\d)\.?(\d\d)(.*)", value)
    time = time_of_day(found[4]) if found else None
    if not found or time is None:
        return None
    if zone is not None and (offset := utc_offset(value)) is not None:
        time += zone - offset
    try:
        return datetime(int(found[1]), int(found[2]), int(found[3])) + time
    except ValueError:
        return None
