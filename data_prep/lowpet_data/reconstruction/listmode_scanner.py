"""The scanner on which a list-mode file's events are reconstructed."""

import logging
from dataclasses import replace

import numpy as np

from lowpet_data.errors import InputError
from lowpet_data.listmode import (
    CastorScan,
    GateScan,
    InveonScan,
    ListMode,
    PetlinkScan,
    PetsirdScan,
)
from lowpet_data.scanners import PRESETS, Scanner, find_preset, load_scanner, scanner_from_crystals

_MASHING_MODELS = dict.fromkeys(("1094", "1104", "2011"), "mCT") | {"1208": "Vision"}
_WAY_ON = (
    "split it with lowpet decimate, reconstruct each part with Siemens' software, and list the "
    "images in a cohort table"
)
# How many numbers name a crystal.
_CASTOR_PARTS, _GATE_PARTS = 1, 4

log = logging.getLogger(__name__)


def scanner_of(scan: ListMode, given: Scanner | None) -> Scanner:
    """The one given, if it can number the file's crystals, or else the file's own."""
    if isinstance(scan, PetlinkScan):
        _require_bin_addresses(scan)
        return _with_stored_layout(_named(scan, given), scan)
    if isinstance(scan, PetsirdScan):
        _ignore(given, scan)
        positions_mm = scan.crystal_positions_mm()
        return scanner_from_crystals(scan.path, np.arange(len(positions_mm))[:, None], positions_mm)
    if isinstance(scan, GateScan):
        return given if given and _parts(given) == _GATE_PARTS else _of_gate(scan, given)
    if isinstance(scan, CastorScan):
        if unused := [name for name in scan.corrections if name != "randoms"]:
            log.warning(
                f"{scan.path} carries CASToR's {', '.join(unused)}, which lowpet does not apply: "
                "it makes its own corrections"
            )
        return given if given and _parts(given) == _CASTOR_PARTS else _of_castor(scan, given)
    if given and _parts(given) in (_CASTOR_PARTS, _GATE_PARTS):
        raise InputError(
            f"'{given.name}' does not number crystals by ring and detector, as {scan.path} does: "
            "give --scanner a crystal map or a JSON file"
        )
    if isinstance(scan, InveonScan) and scan.bed_moves:
        raise InputError(f"{scan.path} has a moving bed, which lowpet cannot follow: {_WAY_ON}")
    # The preset of that name is for simulation, and has its crystals at their front faces.
    is_idealised = isinstance(scan, InveonScan) and given is PRESETS["inveon"]
    return _named(scan, None if is_idealised else given)


def _parts(scanner: Scanner) -> int:
    return (scanner.live if scanner.numbering is None else scanner.numbering).ndim


def _named(scan: ListMode, given: Scanner | None) -> Scanner:
    name = scan.acquisition.scanner
    if scanner := given or find_preset(name):
        return scanner
    cause = f"is from an unknown scanner, '{name}'" if name else "does not name its scanner"
    raise InputError(
        f"{scan.path} {cause}: give --scanner a crystal map, a JSON file or one of "
        f"{', '.join(PRESETS)}"
    )


def _of_gate(scan: GateScan, given: Scanner | None) -> Scanner:
    if not (scan.crystals or scan.hroot):
        raise InputError(
            f"{scan.path} has no hit positions that fit fixed rings of equal sectors around the z "
            "axis: give --scanner a .hroot header, as STIR takes"
        )
    _ignore(given, scan)
    if scan.crystals:
        return scanner_from_crystals(scan.path, *scan.crystals)
    return load_scanner(scan.path)


def _of_castor(scan: CastorScan, given: Scanner | None) -> Scanner:
    if not (files := scan.scanner_files()):
        name = scan.acquisition.scanner[:80]
        raise InputError(
            f"{scan.path} needs {name}.geom, or {name}.hscan and {name}.lut: put that beside it, "
            "or give it as --scanner"
        )
    _ignore(given, scan)
    return load_scanner(files[0])


def _ignore(given: Scanner | None, scan: ListMode) -> None:
    if given:
        log.warning(f"{scan.path} lists its own crystals, which are used instead")


def _require_bin_addresses(scan: PetlinkScan) -> None:
    if model := _MASHING_MODELS.get(scan.acquisition.scanner):
        raise InputError(
            f"{scan.path} is from a Siemens Biograph {model}, which lowpet cannot reconstruct: "
            + _WAY_ON
        )
    if scan.word_bits != 32:
        raise InputError(
            f"{scan.path} is 64-bit PETLINK, whose crystal numbers differ from scanner to scanner: "
            + _WAY_ON
        )


def _with_stored_layout(scanner: Scanner, scan: PetlinkScan) -> Scanner:
    """Events that were stored uncompressed take the scanner's span; others keep their own."""
    stored = scan.acquisition.binning
    if stored is None:
        raise InputError(f"{scan.path} must give its numbers of projections, views and rings")
    if (stored.rings, stored.views) != (scanner.rings, scanner.views):
        raise InputError(
            f"{scan.path} has {stored.rings} rings and {stored.views} views, but the scanner "
            f"'{scanner.name}' has {scanner.rings} and {scanner.views}: give the right --scanner"
        )
    span, difference = stored.span, stored.max_ring_difference
    if span == 1:
        span, difference = scanner.span, min(difference, scanner.max_ring_difference)
    layout = scanner.radial_bins, scanner.span, scanner.max_ring_difference
    if (stored.bins, span, difference) == layout:
        return scanner
    return replace(scanner, radial_bins=stored.bins, span=span, max_ring_difference=difference)
