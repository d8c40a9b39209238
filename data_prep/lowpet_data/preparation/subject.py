"""One subject's raw files, as its `subject.json` names them."""

import math
import re
from dataclasses import dataclass, fields, replace
from pathlib import Path
from typing import Any

from lowpet_data.errors import InputError, did_you_mean
from lowpet_data.listmode import find_listmode
from lowpet_data.scanners import find_preset
from lowpet_data.suv import MAX_WEIGHT_KG
from lowpet_data.text.json_files import read_json
from lowpet_data.text.numbers import parse_number

DESCRIPTION_NAME = "subject.json"
_NUMBERS = ("calibration", "cylinder_bq_ml", "weight_kg")
# In place of list mode: an image of short frames, and which of them to use.
FRAME_KEYS = ("image", "first_frame", "last_frame")


@dataclass(frozen=True)
class Subject:
    """Paths are absolute. Every field but `name` is a key of `subject.json`."""

    name: str
    beds: tuple[Path, ...] = ()
    scanner: str | Path | None = None
    mu_map: Path | None = None
    normalization: Path | None = None
    calibration: float | None = None
    cylinder_bq_ml: float | None = None
    weight_kg: float | None = None
    mask: Path | None = None
    lesions: Path | None = None
    anatomy: Path | None = None
    noise_free: Path | None = None
    image: Path | None = None
    first_frame: int | None = None
    last_frame: int | None = None


KEYS = [field.name for field in fields(Subject)][1:]


def read_subject(folder: Path) -> Subject:
    """Unless they or an image are named, the beds are the folder's list-mode files."""
    path = description_in(folder)
    subject = Subject(folder.name, **(_read_description(path) if path else {}))
    if subject.beds and subject.image:
        raise InputError(f"{path} gives both 'beds' and 'image': keep one")
    return (
        subject
        if subject.beds or subject.image
        else replace(subject, beds=tuple(find_listmode(folder)))
    )


def description_in(folder: Path) -> Path | None:
    return next((path for path in folder.iterdir() if path.name.lower() == DESCRIPTION_NAME), None)


def _read_description(path: Path) -> dict[str, Any]:
    values: dict[str, Any] = {}
    for typed, value in read_json(path, tuple):
        key = typed.strip().lower().replace("-", "_").replace(" ", "_").replace("isat", "izat")
        if key not in KEYS:
            hint = did_you_mean(key, KEYS) or f"the keys are {', '.join(KEYS)}"
            raise InputError(f"{path} has an unknown key, {typed[:40]!r}: {hint}")
        if key in values:
            raise InputError(f"{path} gives '{key}' twice: keep one")
        try:
            values[key] = None if value in (None, "") else _value(key, value, path.parent)
        except ValueError as error:
            raise InputError(f"{path}: '{key}' {error}") from None
    return values


def _value(key: str, value: Any, folder: Path) -> Any:
    if key in _NUMBERS:
        return _number(value, MAX_WEIGHT_KG if key == "weight_kg" else math.inf)
    if key in FRAME_KEYS[1:]:
        if not re.fullmatch(r"0*[1-9]\d{0,5}(\.0*)?", str(value).strip()):
            raise ValueError(f"should be a frame's number, counted from 1, not {str(value)[:40]!r}")
        return int(float(value))
    if key == "beds":
        return tuple(_file(name, folder) for name in (value if type(value) is list else [value]))
    return value if key == "scanner" and find_preset(str(value)) else _file(value, folder)


def _number(value: Any, limit: float) -> float:
    try:
        number = parse_number(str(value))
    except ValueError:
        number = math.nan
    if not 0 < number < limit or "," in str(value):  # 1,250 could be either number
        wanted = "above 0" + (f" and below {limit}" if limit < math.inf else "")
        raise ValueError(f"should be a number {wanted}, such as 0.025, not {str(value)[:40]!r}")
    return number


def _file(name: Any, folder: Path) -> Path:
    if not isinstance(name, str):
        raise ValueError("should be a file's name, in quotes")
    path = folder / name.strip().replace("\\", "/")
    if not name.isprintable() or len(name) > 255 or not path.exists():
        raise ValueError(f"names {name[:80]!r}, which is not there: paths start at this file")
    return path
