"""Recognising list mode by its content."""

from collections.abc import Callable
from dataclasses import asdict
from functools import partial
from pathlib import Path
from typing import Any, NoReturn

from lowpet_data.errors import InputError
from lowpet_data.files import first_bytes
from lowpet_data.listmode import petsird_file, safir
from lowpet_data.listmode.castor import CastorScan, find_castor
from lowpet_data.listmode.gate import GateScan, find_gate, root_file_of
from lowpet_data.listmode.inveon import InveonScan, find_inveon
from lowpet_data.listmode.petlink import ExportScan, PetlinkScan, find_petlink, read_petlink_keys
from lowpet_data.listmode.petsird_scan import PetsirdScan
from lowpet_data.listmode.safir import SafirScan
from lowpet_data.listmode.siemens_export import find_export, is_other_export

ListMode = PetlinkScan | SafirScan | PetsirdScan | InveonScan | CastorScan | GateScan

# What a file with this ending lacks, if it is not recognised.
_FAULTS = {
    ".bf": "needs the DICOM file of the same name beside it",
    ".ptd": "is cut off, or is not list mode but a sinogram or a normalisation",
    ".lst": "does not hold an Inveon's packets, with time marks and crystals below 25,600",
    ".cdf": "needs its CASToR header, the .cdh, beside it",
    ".root": "is not a whole ROOT file",
}
_ENDINGS = (".l", ".safir", ".petsird", *_FAULTS)
_HDF5, _OLD_RDF, _GE_RAW_CLASS = b"\x89HDF", b"\xff\xfe\0\0", b"1.2.840.113619.4.30"


def open_listmode(path: Path) -> ListMode:
    """Where a format has a header and a data file, `path` is either."""
    if not path.is_file():
        cause = "is a folder: name a list-mode file in it" if path.is_dir() else "does not exist"
        raise InputError(f"{path} {cause}")
    if found := _recognised(path):
        return found[1]()
    if petlink := find_petlink(path):
        return PetlinkScan.open(*petlink)
    if not path.stat().st_size:
        raise InputError(f"{path} is empty: copy it again")
    fault = _FAULTS.get(path.suffix.lower()) or (
        "is not PETLINK, Inveon, GATE, CASToR, SAFIR or PETSIRD list mode. "
        "A PETLINK data file needs its .hdr header in the same folder"
    )
    raise InputError(f"{path} {fault}")


def is_listmode(path: Path) -> bool:
    return path.is_file() and bool(_recognised(path) or find_petlink(path))


def find_listmode(folder: Path) -> list[Path]:
    """One path for each scan that lies directly in `folder`. Hidden files are left out."""
    files = [path for path in folder.iterdir() if path.is_file() and not path.name.startswith(".")]
    scans = {found[0] for found in map(_recognised, files) if found}
    described = {root for path in scans if find_gate(path) and (root := root_file_of(path)) != path}
    return sorted(scans - described | set(filter(read_petlink_keys, files)))


def is_unreadable(path: Path) -> bool:
    """Whether a file is named as list mode, and is neither that nor plainly something else."""
    if path.suffix.lower() not in _ENDINGS or not path.is_file() or is_listmode(path):
        return False
    start = first_bytes(path, 1024)
    is_text_list = path.suffix.lower() == ".lst" and start and b"\0" not in start
    return not (is_text_list or is_other_export(path))


def scan_file(path: Path) -> Path:
    """One name for a scan, whichever of its files is given."""
    if not path.is_file():
        return path
    if found := _recognised(path):
        return root_file_of(path) if find_gate(path) else found[0]
    petlink = find_petlink(path)
    return petlink[1] if petlink else path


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


def _recognised(path: Path) -> tuple[Path, Callable[[], ListMode]] | None:
    """The file that stands for the scan, and how to open it. Bare PETLINK is not looked for."""
    formats: list[tuple[Callable[[Path], Path | None], Callable[[Path], ListMode]]] = [
        (partial(_with_signature, safir.SIGNATURES), SafirScan.open),
        (partial(_with_signature, (petsird_file.SIGNATURE,)), PetsirdScan.open),
        (find_export, ExportScan.unwrap),
        (find_gate, GateScan.open),
        (find_castor, CastorScan.open),
        (find_inveon, InveonScan.open),
        (_find_rdf, _refuse_rdf),
    ]
    for find, open_scan in formats:
        if main := find(path):
            return main, partial(open_scan, main)
    return None


def _with_signature(signatures: tuple[bytes, ...], path: Path) -> Path | None:
    return path if first_bytes(path, 32).startswith(signatures) else None


def _find_rdf(path: Path) -> Path | None:
    start = first_bytes(path, 1 << 14)
    is_named = path.suffix.lower() in (".blf", ".rdf") and start.startswith((_HDF5, _OLD_RDF))
    is_wrapped = start[128:132] == b"DICM" and _GE_RAW_CLASS in start[:512]
    return (
        path if is_named or is_wrapped or (start[:4] == _HDF5 and b"HeaderData" in start) else None
    )


def _refuse_rdf(path: Path) -> NoReturn:
    raise InputError(
        f"{path} is GE's RDF, which lowpet does not read: reconstruct the scan as short frames "
        "with GE's software, and let lowpet prepare make pairs from those frames"
    )
