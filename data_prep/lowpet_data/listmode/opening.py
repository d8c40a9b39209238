"""Recognising list mode by its content."""

from dataclasses import asdict
from pathlib import Path
from typing import Any

from lowpet_data.errors import InputError
from lowpet_data.listmode import petsird_file, safir
from lowpet_data.listmode.petlink import PetlinkScan, find_petlink, read_petlink_keys
from lowpet_data.listmode.petsird_scan import PetsirdScan
from lowpet_data.listmode.safir import SafirScan

ListMode = PetlinkScan | SafirScan | PetsirdScan


def open_listmode(path: Path) -> ListMode:
    """For PETLINK, `path` is the header or the data file."""
    if not path.is_file():
        cause = "is a folder: name a list-mode file in it" if path.is_dir() else "does not exist"
        raise InputError(f"{path} {cause}")
    if single_file_format := _by_signature(path):
        return single_file_format.open(path)
    if petlink := find_petlink(path):
        return PetlinkScan.open(*petlink)
    if not path.stat().st_size:
        raise InputError(f"{path} is empty: copy it again")
    raise InputError(
        f"{path} is not PETLINK, SAFIR or PETSIRD list mode. "
        "A PETLINK data file needs its .hdr header in the same folder"
    )


def is_listmode(path: Path) -> bool:
    return path.is_file() and bool(_by_signature(path) or find_petlink(path))


def find_listmode(folder: Path) -> list[Path]:
    """One path for each scan that lies directly in `folder`. Hidden files are left out."""
    files = [path for path in folder.iterdir() if path.is_file() and not path.name.startswith(".")]
    return sorted(path for path in files if _by_signature(path) or read_petlink_keys(path))


def describe(scan: ListMode) -> dict[str, Any]:
    """The events, counted, and the acquisition. The injection is the full dose's."""
    acquisition, binning = scan.acquisition, scan.acquisition.binning
    facts = {
        "format": scan.format,
        "scanner": acquisition.scanner,
        **scan.count(),
        "duration_s": acquisition.duration_s,
        "fraction": acquisition.fraction,
        "bed_position_mm": acquisition.bed_position_mm,
        "injection": _known(asdict(acquisition.injection)),
        "sinogram": binning and {**asdict(binning), "sinograms": binning.sinograms},
    }
    return _known(facts)


def _known(facts: dict[str, Any]) -> dict[str, Any]:
    return {name: value for name, value in facts.items() if value not in (None, "")}


def _by_signature(path: Path) -> type[SafirScan] | type[PetsirdScan] | None:
    with path.open("rb") as file:
        start = file.read(32)
    if start.startswith(safir.SIGNATURES):
        return SafirScan
    return PetsirdScan if start.startswith(petsird_file.SIGNATURE) else None
