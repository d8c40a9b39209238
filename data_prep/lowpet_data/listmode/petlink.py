"""Siemens PETLINK: a stream of words and its Interfile header, as two files or as an export."""

import logging
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path, PureWindowsPath
from typing import ClassVar, Self

import numpy as np

from lowpet_data.errors import InputError
from lowpet_data.files import named_beside
from lowpet_data.interfile.keys import Keys, is_interfile, write_keys
from lowpet_data.listmode import petlink_header as header
from lowpet_data.listmode.acquisition import BedAcquisition
from lowpet_data.listmode.petlink_words import LAYOUTS, WORDS
from lowpet_data.listmode.records import Extent, RecordStream
from lowpet_data.listmode.shares import BLOCK, Shares, Split
from lowpet_data.listmode.siemens_export import Export
from lowpet_data.listmode.splitting import stream_pieces, write_pieces

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class PetlinkScan:
    format: ClassVar[str] = "PETLINK"
    keys: Keys
    stream: RecordStream
    acquisition: BedAcquisition

    @classmethod
    def open(cls, keys: Keys, data: Path) -> Self:
        if not data.is_file():
            raise InputError(f"{keys.path} names {data.name}, which is missing: put it beside it")
        if (offset := keys.integer(header.OFFSET, 0)) < 0:
            raise InputError(f"{keys.path}: '{header.OFFSET}' cannot be negative")
        return cls(keys, *_stream_and_acquisition(keys, Extent(data, offset)))

    @property
    def path(self) -> Path:
        return self.keys.path

    @property
    def files(self) -> tuple[Path, ...]:
        return self.keys.path, self.stream.path

    @property
    def word_bits(self) -> int:
        return 8 * self.stream.dtype.itemsize

    def chunks(self, size: int = BLOCK) -> Iterator[tuple[int, np.ndarray]]:
        """The first word's index, and the words, tags included. Addresses are not checked."""
        return self.stream.chunks(size)

    def count(self) -> dict[str, int]:
        return self.stream.count()

    def write_split(self, split: Split, outputs: Sequence[Sequence[Path]]) -> list[int]:
        """Write each realisation under its own names for `files`; return the numbers of events."""
        events = write_pieces(stream_pieces(self.stream, split), [data for _, data in outputs])
        for realization, (path, data) in enumerate(outputs):
            changes = self._changes(split, realization, data.stat().st_size)
            stored = {header.DATA_FILE: data.name, header.OFFSET: 0}
            self.keys.write_changed(path, changes | stored)
        return events

    def _changes(self, split: Split, realization: int, word_bytes: int) -> dict[str, object]:
        changes = header.changed_keys(self.keys, self.acquisition.part(split, realization))
        words = word_bytes // _counted_bytes(self.keys, self.stream)
        return changes | {header.WORD_COUNT: words}


@dataclass(frozen=True)
class ExportScan(PetlinkScan):
    export: Export

    @classmethod
    def unwrap(cls, path: Path) -> Self:
        export = Export.open(path)
        stream, acquisition = _stream_and_acquisition(export.header.keys, export.words)
        weight_kg = acquisition.injection.weight_kg or export.header.weight_kg
        injection = replace(acquisition.injection, weight_kg=weight_kg)
        return cls(export.header.keys, stream, replace(acquisition, injection=injection), export)

    @property
    def files(self) -> tuple[Path, ...]:
        return self.export.files

    def write_split(self, split: Split, outputs: Sequence[Sequence[Path]]) -> list[int]:
        # A header that comes first is written last, into the room that the whole scan's would take.
        whole = self.export.words.size
        rooms = [
            len(self._dicom(split, realization, whole)) * self.export.header_is_first
            for realization in range(len(outputs))
        ]
        paths = [files[-1] for files in outputs]
        events = write_pieces(stream_pieces(self.stream, split), paths, list(map(bytes, rooms)))
        for realization, (files, room) in enumerate(zip(outputs, rooms, strict=True)):
            dicom = self._dicom(split, realization, files[-1].stat().st_size - room, room)
            self.export.write_header(files[0], dicom)
        return events

    def _dicom(self, split: Split, realization: int, word_bytes: int, size: int = 0) -> bytes:
        changes, source = self._changes(split, realization, word_bytes), self.export.header
        dose_factor, later_s = (
            (split.fraction, 0.0)
            if isinstance(split, Shares)
            else (1.0, split.span_s(realization)[0])
        )
        copy = source.copy(changes, dose_factor, later_s, label=split.label(realization))
        return source.encoded(copy, word_bytes, size)


def write_petlink(
    data: Path,
    chunks: Iterable[np.ndarray],
    acquisition: BedAcquisition,
    extra_keys: Mapping[str, object] | None = None,
) -> Path:
    """Write the words and then their header, `data` plus `.hdr`, whose path is returned."""
    with data.open("wb") as file:
        for words in chunks:
            file.write(np.ascontiguousarray(words, WORDS.dtype).data)
    path = data.with_name(data.name + ".hdr")
    values = header.new_header(acquisition, data.name, data.stat().st_size // 4)
    write_keys(path, {**values, **(extra_keys or {})})
    return path


def find_petlink(path: Path) -> tuple[Keys, Path] | None:
    """The header and the data file, given either."""
    if keys := read_petlink_keys(path):
        return keys, _data_file(keys)
    headers = sorted(entry for entry in path.parent.iterdir() if ".hdr" in entry.name.lower())
    namesakes = [entry for entry in headers if _without_hdr(entry) == path]
    for keys in filter(None, map(read_petlink_keys, [*namesakes, *headers])):
        if keys.path in namesakes or _data_file(keys) == path:
            return keys, path
    return None


def read_petlink_keys(path: Path) -> Keys | None:
    keys = Keys.read(path) if is_interfile(path) else None
    return keys if keys and header.is_petlink(keys) else None


def _data_file(keys: Keys) -> Path:
    """The file that the header names, beside it; after a renaming, the header's namesake."""
    name = PureWindowsPath(keys.text(header.DATA_FILE, "")).name
    namesake = _without_hdr(keys.path)
    missing = keys.path.parent / name if name else namesake.with_suffix(".l")
    return named_beside(keys.path, name) or named_beside(keys.path, namesake.name) or missing


def _without_hdr(path: Path) -> Path:
    return path.with_name(path.name[: path.name.lower().rfind(".hdr")] or path.name)


def _stream_and_acquisition(keys: Keys, words: Extent) -> tuple[RecordStream, BedAcquisition]:
    if (bits := keys.integer(header.WORD_BITS, 32)) not in LAYOUTS:
        raise InputError(f"{keys.path}: '{header.WORD_BITS}' should be 32 or 64, not {bits}")
    stream = RecordStream(words, LAYOUTS[bits])
    return stream, header.read_acquisition(keys, _duration_s(keys, stream))


def _counted_bytes(keys: Keys, stream: RecordStream) -> int:
    """A header may count a 64-bit packet as one word or as two."""
    is_double = keys.integer(header.WORD_COUNT, 0) == 2 * len(stream)
    return WORDS.dtype.itemsize if is_double else stream.dtype.itemsize


def _duration_s(keys: Keys, stream: RecordStream) -> float:
    promised, stated_s = keys.integer(header.WORD_COUNT, 0), keys.positive(header.DURATION)
    held = len(stream) * stream.dtype.itemsize // _counted_bytes(keys, stream)
    if promised == held and stated_s:
        return stated_s
    if (duration_s := stream.duration_s()) is None:
        raise InputError(
            f"{stream.path} has no time tags and does not match its header's word count and "
            "duration: check that the two files belong together"
        )
    if promised not in (0, held):
        log.warning(
            f"{stream.path} holds {held:,} words, but its header says {promised:,}: "
            f"reading the {duration_s:g} s that its time tags cover"
        )
    return duration_s
