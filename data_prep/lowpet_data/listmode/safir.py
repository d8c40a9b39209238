"""SAFIR list mode: a 32-byte signature, then 64-bit records that name two crystals or a time."""

import struct
from collections.abc import Iterator, Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path
from typing import ClassVar, Self

import numpy as np

from lowpet_data.errors import InputError
from lowpet_data.listmode.acquisition import LEAST_FRACTION, BedAcquisition, CrystalPairs
from lowpet_data.listmode.records import Clock, RecordLayout, RecordStream
from lowpet_data.listmode.shares import Shares, Split

SIGNATURES = (b"SAFIR CListModeData\0", b"MUPET CListModeData\0")
# Readers ignore what follows the signature's NUL, so the fraction travels there, after a mark.
_HEADER = struct.Struct("<20s4sd")
_FRACTION_MARK = b"frac"
_DELAYED_BIT = 1 << 62
_LAYOUT = RecordLayout(
    np.dtype("<u8"),
    time_tags=range(1 << 63, 1 << 64),
    time_mask=(1 << 48) - 1,
    prompts=range(_DELAYED_BIT),
)
# Ring, detector and layer of each side.
_SHIFTS = np.array([[0, 16, 48], [8, 32, 52]], np.uint64)
_MASKS = np.array([0xFF, 0xFFFF, 0xF], np.uint64)


@dataclass(frozen=True)
class SafirScan:
    format: ClassVar[str] = "SAFIR"
    signature: bytes
    stream: RecordStream
    acquisition: BedAcquisition

    @classmethod
    def open(cls, path: Path) -> Self:
        stream = RecordStream(path, _LAYOUT, _HEADER.size)
        with path.open("rb") as file:
            signature, mark, fraction = _HEADER.unpack(file.read(_HEADER.size))
        if mark != _FRACTION_MARK or not LEAST_FRACTION <= fraction <= 1:
            fraction = 1.0
        if (clock := stream.clock_ms()) is None:
            raise InputError(f"{path} has no time records, so no duration")
        return cls(signature, stream, BedAcquisition(clock[1] / 1000, fraction))

    @property
    def path(self) -> Path:
        return self.stream.path

    @property
    def files(self) -> tuple[Path, ...]:
        return (self.path,)

    def pairs(self) -> Iterator[CrystalPairs]:
        """Crystals are (ring, detector, layer), not checked against any map."""
        clock = Clock(self.stream)
        for first, records in self.stream.chunks():
            starts, times_ms = clock.read(records)
            positions = np.flatnonzero(~_LAYOUT.is_tag(records))
            events = records[positions]
            crystals = (events[:, None, None] >> _SHIFTS & _MASKS).astype(np.int32)
            time_ms = np.repeat(times_ms, np.diff(starts, append=len(records)))[positions]
            yield CrystalPairs(first + positions, events >= _DELAYED_BIT, crystals, time_ms)

    def count(self) -> dict[str, int]:
        return self.stream.count()

    def write_split(self, split: Split, outputs: Sequence[Sequence[Path]]) -> list[int]:
        fraction = self.acquisition.fraction * (split.fraction if isinstance(split, Shares) else 1)
        with ExitStack() as stack:
            files = [stack.enter_context(path.open("wb")) for (path,) in outputs]
            for file in files:
                file.write(_HEADER.pack(self.signature, _FRACTION_MARK, fraction))
            return self.stream.split_into(split, files)
