"""Scanners as data: presets, JSON files and crystal maps."""

from pathlib import Path

from lowpet_data.errors import InputError
from lowpet_data.scanners.crystal_map import read_crystal_map, scanner_from_crystals
from lowpet_data.scanners.description import PRESETS, Description, read_description
from lowpet_data.scanners.scanner import Scanner

__all__ = [
    "PRESETS",
    "Description",
    "Scanner",
    "find_preset",
    "load_scanner",
    "scanner_from_crystals",
]

MAX_FILE_BYTES = 2**26
_MODEL_NUMBERS = {"2008": "mmr"}


def find_preset(name: str) -> Scanner | None:
    """By its name, in any letter case, or by the model number in a Siemens header."""
    key = name.strip().lower().replace("_", "-").replace(" ", "-")
    return PRESETS.get(_MODEL_NUMBERS.get(key, key))


def load_scanner(name_or_path: str | Path) -> Scanner:
    """A preset, a JSON file or a crystal map."""
    if preset := find_preset(str(name_or_path)):
        return preset
    path = Path(name_or_path)
    if not path.is_file():
        raise InputError(
            f"unknown scanner '{path}': give one of {', '.join(PRESETS)}, a JSON file or a "
            "crystal map"
        )
    if path.stat().st_size > MAX_FILE_BYTES:
        raise InputError(f"{path} is over 64 MB, so it is neither a JSON scanner nor a crystal map")
    return read_description(path) if path.suffix.lower() == ".json" else read_crystal_map(path)
