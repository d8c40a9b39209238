"""The Interfile-style header of a PETLINK stream.

A sinogram's layout comes from the rings, the axial compression and the maximum ring difference,
since the header's segment table can be for another span.
"""

from datetime import datetime, timedelta

from lowpet_data.errors import InputError
from lowpet_data.interfile.injection import (
    INJECTED,
    STUDY,
    injection_keys,
    moment_keys,
    read_injection,
    read_moment,
    scaled_activity_keys,
)
from lowpet_data.interfile.keys import Keys
from lowpet_data.listmode.acquisition import BedAcquisition, Binning, read_fraction, scaled

DATA_FILE = "name of data file"
OFFSET = "!data offset in bytes"
WORD_BITS = "%LM event and tag words format (bits)"
WORD_COUNT = "%total listmode word counts"
DURATION = "image duration (sec)"
FRACTION = "%lowpet fraction of events"
_BRANCHING = "isotope branching factor"
_BED = "start horizontal bed position (mm)"
_ORIENTATION = "%patient orientation"
_SCANNER = "!originating system"
_BINNING = {
    "bins": "%number of projections",
    "views": "%number of views",
    "rings": "number of rings",
    "max_ring_difference": "%maximum ring difference",
    "span": "%axial compression",
    "tof_bins": "%number of TOF time bins",
}
MAX_BINNING = 4096
MAX_DURATION_S = (1 << 29) / 1000  # as far as a time tag can count


def is_petlink(keys: Keys) -> bool:
    in_name_space = "petlink" in keys.text("%SMS-MI header name space", "").lower()
    return in_name_space or WORD_BITS in keys or WORD_COUNT in keys


def read_acquisition(keys: Keys, duration_s: float) -> BedAcquisition:
    fraction = read_fraction(keys, FRACTION)
    if duration_s > MAX_DURATION_S:
        raise InputError(f"{keys.path}: '{DURATION}' is past PETLINK's {MAX_DURATION_S:.0f} s")
    injection = read_injection(keys)
    return BedAcquisition(
        duration_s=duration_s,
        fraction=fraction,
        injection=scaled(injection, 1 / fraction),
        started=read_moment(keys, STUDY),
        branching=keys.positive(_BRANCHING),
        bed_position_mm=keys.number(_BED, 0),
        scanner=keys.text(_SCANNER, ""),
        binning=_read_binning(keys),
        orientation=keys.text(_ORIENTATION, "").upper(),
    )


def new_header(acquisition: BedAcquisition, data_name: str, words: int) -> dict[str, object]:
    injection = acquisition.injection
    started = acquisition.started or datetime(2000, 1, 1, 12)
    values: dict[str, object] = {
        "!INTERFILE": "",
        _SCANNER: acquisition.scanner,
        "%SMS-MI header name space": "PETLINK bin address",
        "%SMS-MI version number": "3.4",
        OFFSET: 0,
        DATA_FILE: data_name,
        "!type of data": "PET",
        **moment_keys(STUDY, started),
        **injection_keys(scaled(injection, acquisition.fraction)),
        _BRANCHING: acquisition.branching,
        "PET data type": "Emission",
        "data format": "CoincidenceList",
        _BED: acquisition.bed_position_mm,
        _ORIENTATION: acquisition.orientation or None,
        DURATION: acquisition.duration_s,
        WORD_COUNT: words,
        WORD_BITS: 32,
        FRACTION: acquisition.fraction,
    }
    if injection.delay_s is not None:
        values |= moment_keys(INJECTED, started - timedelta(seconds=injection.delay_s))
    if binning := acquisition.binning:
        values |= {key: getattr(binning, field) for field, key in _BINNING.items()}
        values["%number of segments"] = len(binning.segment_table)
        values["%segment table"] = "{" + ", ".join(map(str, binning.segment_table)) + "}"
    return values


def changed_keys(keys: Keys, acquisition: BedAcquisition) -> dict[str, object]:
    """The values that decimation changes. The activity is scaled, so that any SUV stays right."""
    changes: dict[str, object] = {DURATION: acquisition.duration_s, FRACTION: acquisition.fraction}
    changes |= scaled_activity_keys(keys, acquisition.fraction / keys.number(FRACTION, 1.0))
    if acquisition.started and acquisition.started != read_moment(keys, STUDY):
        changes |= moment_keys(STUDY, acquisition.started)
    return changes


def _read_binning(keys: Keys) -> Binning | None:
    if not all(_BINNING[field] in keys for field in ("bins", "views", "rings")):
        return None
    rings = keys.integer(_BINNING["rings"])
    defaults = {"max_ring_difference": rings - 1, "span": 1, "tof_bins": 1}
    sizes = {field: keys.integer(key, defaults.get(field)) for field, key in _BINNING.items()}
    for field, size in sizes.items():
        low, high = (0, rings - 1) if field == "max_ring_difference" else (1, MAX_BINNING)
        if not low <= size <= high:
            raise InputError(
                f"{keys.path}: '{_BINNING[field]}' should be from {low} to {high}, not {size}"
            )
    return Binning(**sizes)
