"""CASToR list mode: a .cdh header, and a .cdf of events that each carry their time."""

import logging
import os
import re
import shutil
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from datetime import datetime, timedelta
from pathlib import Path
from typing import ClassVar, Self

import numpy as np

from lowpet_data.errors import InputError
from lowpet_data.files import first_bytes, named_beside
from lowpet_data.interfile.keys import Keys
from lowpet_data.interfile.plain_keys import FRACTION, read_plain_keys, write_plain_keys
from lowpet_data.isotopes import HALF_LIVES_S, isotope_name
from lowpet_data.listmode.acquisition import BedAcquisition, CrystalPairs, read_fraction
from lowpet_data.listmode.records import Extent, RecordFile
from lowpet_data.listmode.shares import Shares, Split
from lowpet_data.listmode.splitting import Piece, event_pieces, write_pieces
from lowpet_data.volume import Injection

_DATA_FILE, _EVENTS, _CALIBRATION = "Data filename", "Number of events", "Calibration factor"
_START, _DURATION, _LINES = "Start time (s)", "Duration (s)", "Maximum number of lines per event"
_FLAGGED = {
    "attenuation": ("Attenuation correction flag", "<f4"),
    "kind": ("Coincidence kind flag", "u1"),
    "scatter": ("Scatter correction flag", "<f4"),
    "randoms": ("Random correction flag", "<f4"),
    "normalisation": ("Normalization correction flag", "<f4"),
    "tof": ("TOF information flag", "<f4"),
}
_RATES = ("scatter", "randoms")
_CORRECTIONS = ("attenuation", *_RATES, "normalisation")
_MAX_LINES, _MAX_S = 0xFFFF, 2**32 / 1000
_ROUNDED_S = 1  # converters write whole seconds
_TIME_ZERO = datetime(2000, 1, 1)  # the format has no dates, only times since a study's start

log = logging.getLogger(__name__)


def find_castor(path: Path) -> Path | None:
    """The header, given it or its data file. Histograms are found too, to be refused."""
    if _is_header(path):
        return path
    if path.suffix.lower() != ".cdf":
        return None
    headers = (entry for entry in sorted(path.parent.iterdir()) if entry.suffix.lower() == ".cdh")
    named = [h for h in filter(_is_header, headers) if _data_file(read_plain_keys(h, ":")) == path]
    return min(named, key=lambda header: header.stem != path.stem, default=None)


@dataclass(frozen=True)
class CastorScan:
    format: ClassVar[str] = "CASToR"
    keys: Keys
    records: RecordFile
    fields: np.dtype
    origin_ms: int
    acquisition: BedAcquisition

    @classmethod
    def open(cls, path: Path) -> Self:
        keys = read_plain_keys(path, ":")
        mode, kind = keys.text("Data mode"), keys.text("Data type", "PET")
        if not (mode.lower().startswith("list") or mode == "0") or kind.upper() not in ("PET", "0"):
            raise InputError(f"{path} is CASToR {kind[:20]} {mode[:20]} data, not PET list mode")
        data, fields = _data_file(keys), _fields(keys)
        if not data.is_file():
            raise InputError(f"{path} names {data.name}, which is missing: put it beside it")
        if data.stat().st_size != keys.integer(_EVENTS) * fields.itemsize:
            raise InputError(
                f"{data} has {data.stat().st_size:,} bytes, not its header's "
                f"{keys.integer(_EVENTS):,} events of {fields.itemsize} bytes: copy it again, or "
                f"check the flags in {path.name}"
            )
        records = RecordFile(Extent(data), np.dtype(f"V{fields.itemsize}"))
        start_s, duration_s = _span_s(keys, records, fields)
        isotope = isotope_name(keys.text("Isotope", ""))
        acquisition = BedAcquisition(
            duration_s,
            read_fraction(keys, FRACTION),
            Injection(half_life_s=HALF_LIVES_S.get(isotope), isotope=isotope),
            started=_TIME_ZERO + timedelta(seconds=start_s),
            bed_position_mm=keys.number("Horizontal bed relative position (mm)", 0),
            scanner=keys.text("Scanner name"),
        )
        return cls(keys, records, fields, round(1000 * start_s), acquisition)

    @property
    def path(self) -> Path:
        return self.keys.path

    @property
    def files(self) -> tuple[Path, ...]:
        return self.path, self.records.path

    @property
    def corrections(self) -> list[str]:
        """Those that each event carries."""
        return [name for name in _CORRECTIONS if name in (self.fields.names or ())]

    def scanner_files(self) -> list[Path]:
        """NAME.geom, or NAME.hscan and NAME.lut: beside the header, or where CASToR looks."""
        config, name = os.environ.get("CASTOR_CONFIG"), self.acquisition.scanner
        folders = [self.path.parent, *([Path(config, "scanner")] if config else [])]
        for folder in filter(Path.is_dir, folders):
            files = {
                f.suffix.lower(): f for f in folder.iterdir() if f.stem == name and f.is_file()
            }
            for endings in ([".geom"], [".hscan", ".lut"], [".lut"]):
                if files.keys() >= set(endings):
                    return [files[ending] for ending in endings]
        return []

    def pairs(self) -> Iterator[CrystalPairs]:
        """Crystals are CASToR's IDs. Events that each list several pairs are spread over them."""
        for first, records in self.records.chunks():
            events, rows = records.view(self.fields), np.arange(len(records))
            chosen = (first + rows) % _pairs_used(events)
            crystals = events["crystals"][rows, chosen, :, None].astype(np.int64)
            delayed = np.zeros(len(rows), bool)
            yield CrystalPairs(first + rows, delayed, crystals, self._ms(records)).by_time()

    def randoms_per_s(self, indices: np.ndarray) -> np.ndarray:
        """The rate that each of these events states, for one of its pairs of crystals."""
        events = np.memmap(self.records.path, self.fields, "r")[indices]
        rates = events["randoms"]
        if not (np.isfinite(rates) & (rates >= 0)).all():
            raise InputError(
                f"{self.records.path} has rates of randoms that are negative or not numbers: "
                f"check the flags in {self.path.name}"
            )
        return rates / _pairs_used(events)

    def count(self) -> dict[str, int]:
        return {"prompts": len(self.records), "delayeds": 0}

    def write_split(self, split: Split, outputs: Sequence[Sequence[Path]]) -> list[int]:
        events = write_pieces(self._pieces(split), [data for _, data in outputs])
        if not isinstance(split, Shares) and 0 in events and len(self.records) in events:
            raise InputError(
                f"{self.path} has all its events at one time: split it with --by share"
            )
        for realization, (header, data) in enumerate(outputs):
            part = self.acquisition.part(split, realization)
            changes: dict[str, object] = {_DATA_FILE: data.name, _EVENTS: events[realization]}
            changes |= {FRACTION: part.fraction, _DURATION: part.duration_s}
            changes[_START] = ((part.started or _TIME_ZERO) - _TIME_ZERO).total_seconds()
            if isinstance(split, Shares):
                changes[_CALIBRATION] = self.keys.number(_CALIBRATION, 1) / split.fraction
            write_plain_keys(self.keys, header, changes, ":")
        for file in self.scanner_files():
            shutil.copyfile(file, outputs[0][0].with_name(file.name))
        return events

    def _pieces(self, split: Split) -> Iterator[Piece]:
        """Scatter and randoms are counts per second, so a share has its part of them."""
        for piece in event_pieces(self.records, split, self._ms):
            if isinstance(split, Shares):
                for rate in set(_RATES).intersection(self.corrections):
                    with np.errstate(invalid="ignore"):
                        piece[1].view(self.fields)[rate] *= np.float32(split.fraction)
            yield piece

    def _ms(self, records: np.ndarray) -> np.ndarray:
        return records.view(self.fields)["time"].astype(np.int64) - self.origin_ms


def _is_header(path: Path) -> bool:
    if not path.is_file():
        return False
    start = first_bytes(path, 1 << 14)
    return all(
        re.search(rb"(?i)(^|[\r\n]|\xef\xbb\xbf)[ \t]*data %s\s*:" % key, start)
        for key in (b"filename", b"mode")
    )


def _data_file(keys: Keys) -> Path:
    """The file that the header names, beside it; after a renaming, the header's namesake."""
    usual = keys.path.with_suffix(".cdf")
    namesakes = (e for e in usual.parent.iterdir() if e.name.lower() == usual.name.lower())
    return named_beside(keys.path, keys.text(_DATA_FILE, "")) or next(namesakes, usual)


def _fields(keys: Keys) -> np.dtype:
    if not 1 <= (lines := keys.integer(_LINES, 1)) <= _MAX_LINES:
        raise InputError(f"{keys.path}: '{_LINES}' should be from 1 to {_MAX_LINES}")
    fields: list[tuple] = [("time", "<u4")]
    fields += [(name, kind) for name, (key, kind) in _FLAGGED.items() if keys.integer(key, 0)]
    directions = re.findall("[1-9]", keys.text("POI correction flag", ""))[:3]
    fields += [("points", "<f4", (2 * len(directions),))] * bool(directions)
    fields += [("lines", "<u2")] * (lines > 1)
    return np.dtype([*fields, ("crystals", "<u4", (lines, 2))])


def _pairs_used(events: np.ndarray) -> np.ndarray:
    most = events["crystals"].shape[1]
    return events["lines"].clip(1, most) if most > 1 else np.ones(len(events), int)


def _span_s(keys: Keys, records: RecordFile, fields: np.dtype) -> tuple[float, float]:
    """The header's start and duration, unless the first or the last event lies outside them."""
    start_s, duration_s = keys.number(_START), keys.number(_DURATION)
    if not (0 <= start_s < _MAX_S and 0 < duration_s < _MAX_S):
        raise InputError(f"{keys.path}: '{_START}' and '{_DURATION}' run from 0 to {_MAX_S:.0f}")
    ends = (next(records.chunks(1, backwards=backwards))[1] for backwards in (False, True))
    low_s, high_s = sorted(int(end.view(fields)["time"][0]) / 1000 for end in ends)
    if low_s == high_s or start_s - _ROUNDED_S < low_s < high_s < start_s + duration_s + _ROUNDED_S:
        return start_s, duration_s
    log.warning(
        f"{keys.path} gives {duration_s:g} s from {start_s:g} s on, but its events run from "
        f"{low_s:g} to {high_s:g} s: reading those"
    )
    return low_s, round(high_s - low_s + 0.001, 3)
