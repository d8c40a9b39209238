"""Siemens Inveon list mode: 48-bit packets in a .lst, and its .lst.hdr where there is one.

Crystal 0 is taken to be at the top, with the numbers running clockwise as seen from the feet, and
ring 0 at the head's end; no real file has confirmed this. Packets are copied unchanged, so a share
has breaks in their Gray code, and it is not known whether Siemens' software accepts those.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from datetime import timedelta
from pathlib import Path
from typing import ClassVar, Self

import numpy as np

from lowpet_data.errors import InputError
from lowpet_data.files import first_bytes
from lowpet_data.interfile.keys import Keys
from lowpet_data.interfile.micropet_exam import read_injection, read_moment, read_position
from lowpet_data.interfile.plain_keys import FRACTION, read_plain_keys, write_plain_keys
from lowpet_data.listmode.acquisition import BedAcquisition, CrystalPairs, read_fraction, scaled
from lowpet_data.listmode.records import Extent, RecordLayout, RecordStream
from lowpet_data.listmode.shares import Split
from lowpet_data.listmode.splitting import stream_pieces, write_pieces

SCANNER = "inveon-lst"
_PER_RING, _CRYSTALS = 320, 25_600
_HALVES = np.dtype([("low", "<u4"), ("high", "<u2")])
# Of bits 47 to 32. The top four are a Gray code, which is copied and not read.
_TAG_BIT, _PROMPT_BIT, _KIND_MASK, _TIME_MARK = 1 << 11, 1 << 10, 0x0FF0, 0x0A00
_OTHER_MODELS = {2000: "P4", 2001: "R4", 2002: "II", 2500: "Focus 220", 2501: "Focus 120"}
_CONTINUOUS_BED_MODE = 5
_SNIFFED_PACKETS, _LEAST_SOUND_SHARE = 1 << 14, 0.9


class _Packets(RecordLayout):
    dtype, clock_bits, ticks_per_ms = np.dtype("V6"), 32, 5

    def is_tag(self, records: np.ndarray) -> np.ndarray:
        return _high(records) & _TAG_BIT != 0

    def is_prompt(self, records: np.ndarray) -> np.ndarray:
        return _high(records) & (_TAG_BIT | _PROMPT_BIT) == _PROMPT_BIT

    def is_time(self, tags: np.ndarray) -> np.ndarray:
        return _high(tags) & _KIND_MASK == _TIME_MARK

    def ticks(self, time_tags: np.ndarray) -> np.ndarray:
        return time_tags.view(_HALVES)["low"]

    def with_ticks(self, time_tags: np.ndarray, ticks: np.ndarray) -> np.ndarray:
        changed = time_tags.copy()
        self.ticks(changed)[:] = ticks
        return changed


_LAYOUT = _Packets()


def find_inveon(path: Path) -> Path | None:
    """The .lst, given it or its header. It has no signature, so its first packets must make sense.

    Another microPET's file is found by its header, to be refused by name.
    """
    data = path.with_suffix("") if path.suffix.lower() == ".hdr" else path
    if data.suffix.lower() != ".lst" or not data.is_file():
        return None
    start = first_bytes(data, _SNIFFED_PACKETS * _LAYOUT.dtype.itemsize)
    packets = np.frombuffer(start, _LAYOUT.dtype, len(start) // _LAYOUT.dtype.itemsize)
    sound = (_crystals(packets[~_LAYOUT.is_tag(packets)]) < _CRYSTALS).all(axis=1)
    is_timed = len(_LAYOUT.times(packets)[0]) > 0
    if is_timed and sound.sum() >= _LEAST_SOUND_SHARE * sound.size and not start.isascii():
        return data
    return data if _other_model(_read_header(data)) else None


@dataclass(frozen=True)
class InveonScan:
    format: ClassVar[str] = "Inveon"
    keys: Keys
    stream: RecordStream
    acquisition: BedAcquisition

    @classmethod
    def open(cls, path: Path) -> Self:
        keys = _read_header(path)
        if model := _other_model(keys):
            raise InputError(
                f"{path} is from a microPET {model}, and only the Inveon's packets are known: "
                "make pairs from frames that the scanner's software has reconstructed"
            )
        stream, fraction = RecordStream(Extent(path), _LAYOUT), read_fraction(keys, FRACTION)
        if (duration_s := stream.duration_s()) is None:
            raise InputError(f"{path} has no time marks, so no duration")
        acquisition = BedAcquisition(
            duration_s,
            fraction,
            scaled(read_injection(keys), 1 / fraction),
            started=read_moment(keys, "scan_time"),
            branching=keys.positive("isotope_branching_fraction"),
            scanner=SCANNER,
            orientation=read_position(keys),
        )
        return cls(keys, stream, acquisition)

    @property
    def path(self) -> Path:
        return self.stream.path

    @property
    def files(self) -> tuple[Path, ...]:
        """The header may be missing. A realisation always gets one, which holds its fraction."""
        return self.path, self.keys.path

    @property
    def bed_moves(self) -> bool:
        is_continuous = self.keys.integer("acquisition_mode", 0) == _CONTINUOUS_BED_MODE
        return is_continuous or self.keys.integer("bed_motion", 0) > 0

    def pairs(self) -> Iterator[CrystalPairs]:
        """Crystals are (ring, detector, 0). Events in a crystal that no Inveon has are dropped."""
        for indices, events, time_ms in self.stream.events():
            numbers = _crystals(events)
            ring, detector = np.divmod(numbers, _PER_RING)
            crystals = np.stack([ring, detector, np.zeros_like(ring)], axis=-1)
            pairs = CrystalPairs(indices, ~_LAYOUT.is_prompt(events), crystals, time_ms)
            yield pairs.picked(np.maximum(*numbers.T) < _CRYSTALS)

    def count(self) -> dict[str, int]:
        return self.stream.count()

    def write_split(self, split: Split, outputs: Sequence[Sequence[Path]]) -> list[int]:
        events = write_pieces(stream_pieces(self.stream, split), [data for data, _ in outputs])
        for realization, (data, header) in enumerate(outputs):
            part = self.acquisition.part(split, realization)
            changes: dict[str, object] = {FRACTION: part.fraction, "file_name": data.name}
            if dose := self.keys.positive("dose"):
                changes["dose"] = dose * part.fraction / self.acquisition.fraction
            if part.started and part.started != self.acquisition.started:
                changes["scan_time"] = (part.started + timedelta(seconds=0.5)).ctime()
            write_plain_keys(self.keys, header, changes, " ")
        return events


def _read_header(data: Path) -> Keys:
    names = [data.with_name(data.name + ending) for ending in (".hdr", ".HDR")]
    header = next(filter(Path.is_file, names), None)
    return read_plain_keys(header, " ") if header else Keys(names[0], (), {})


def _other_model(keys: Keys) -> str | None:
    return next(
        (name for n, name in _OTHER_MODELS.items() if keys.text("model", "") == str(n)), None
    )


def _high(packets: np.ndarray) -> np.ndarray:
    return packets.view(_HALVES)["high"].copy()  # NumPy is several times as fast without strides


def _crystals(events: np.ndarray) -> np.ndarray:
    """[event, side], from bits 35 to 19 and 16 to 0."""
    low, high = events.view(_HALVES)["low"], _high(events).astype(np.uint32)
    return np.stack([(high & 0xF) << 13 | low >> 19, low & 0x1FFFF], axis=1).astype(np.int32)
