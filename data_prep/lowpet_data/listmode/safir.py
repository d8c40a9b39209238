"""SAFIR list mode: a 32-byte signature, then 64-bit records that name two crystals or a time."""

import struct
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import ClassVar, Self

import numpy as np

from lowpet_data.errors import InputError
from lowpet_data.files import first_bytes
from lowpet_data.listmode.acquisition import LEAST_FRACTION, BedAcquisition, CrystalPairs
from lowpet_data.listmode.records import Extent, RecordStream, WordLayout
from lowpet_data.listmode.shares import Split
from lowpet_data.listmode.splitting import stream_pieces, write_pieces

SIGNATURES = (b"SAFIR CListModeData\0", b"MUPET CListModeData\0")
# Readers ignore what follows the signature's NUL, so the fraction travels there, after a mark.
_HEADER = struct.Struct("<20s4sd")
_FRACTION_MARK = b"frac"
_DELAYED_BIT = 1 << 62
_LAYOUT = WordLayout(
    np.dtype("<u8"),
    time_tags=range(1 << 63, 1 << 64),
    clock_bits=48,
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
        stream = RecordStream(Extent(path, _HEADER.size), _LAYOUT)
        signature, mark, fraction = _HEADER.unpack(first_bytes(path, _HEADER.size))
        if mark != _FRACTION_MARK or not LEAST_FRACTION <= fraction <= 1:
            fraction = 1.0
        if (duration_s := stream.duration_s()) is None:
            raise InputError(f"{path} has no time records, so no duration")
        return cls(signature, stream, BedAcquisition(duration_s, fraction))

    @property
    def path(self) -> Path:
        return self.stream.path

    @property
    def files(self) -> tuple[Path, ...]:
        return (self.path,)

    def pairs(self) -> Iterator[CrystalPairs]:
        """Crystals are (ring, detector, layer), not checked against any map."""
        for indices, events, time_ms in self.stream.events():
            crystals = (events[:, None, None] >> _SHIFTS & _MASKS).astype(np.int32)
            yield CrystalPairs(indices, events >= _DELAYED_BIT, crystals, time_ms)

    def count(self) -> dict[str, int]:
        return self.stream.count()

    def write_split(self, split: Split, outputs: Sequence[Sequence[Path]]) -> list[int]:
        fraction = self.acquisition.part(split, 0).fraction
        starts = [_HEADER.pack(self.signature, _FRACTION_MARK, fraction)] * len(outputs)
        return write_pieces(
            stream_pieces(self.stream, split), [path for (path,) in outputs], starts
        )
