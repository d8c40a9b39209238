"""Scanners as data: presets, JSON files, crystal maps, and the files of CASToR and STIR."""

from pathlib import Path

from lowpet_data.errors import InputError
from lowpet_data.scanners import castor
from lowpet_data.scanners.crystal_map import read_crystal_map, scanner_from_crystals
from lowpet_data.scanners.description import PRESETS, Description, read_description
from lowpet_data.scanners.hroot import read_hroot
from lowpet_data.scanners.scanner import ByView, Scanner

__all__ = [
    "PRESETS",
    "ByView",
    "Description",
    "Scanner",
    "find_preset",
    "load_scanner",
    "scanner_from_crystals",
]

MAX_FILE_BYTES = 2**26
_MODEL_NUMBERS = {"2008": "mmr"}
_READERS = {".json": read_description, ".hroot": read_hroot} | dict.fromkeys(
    castor.ENDINGS, castor.read_castor_scanner
)


def find_preset(name: str) -> Scanner | None:
    """By its name, in any letter case, or by the model number in a Siemens header."""
    key = name.strip().lower().replace("_", "-").replace(" ", "-")
    return PRESETS.get(_MODEL_NUMBERS.get(key, key))


def load_scanner(name_or_path: str | Path) -> Scanner:
    """A preset, a JSON file, a crystal map, CASToR's .geom, .hscan or .lut, or STIR's .hroot."""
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
    return _READERS.get(path.suffix.lower(), read_crystal_map)(path)
