"""Siemens PETLINK: 32-bit words in one file, and a header beside it."""

import logging
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, replace
from pathlib import Path, PureWindowsPath
from typing import ClassVar, Self

import numpy as np

from lowpet_data.errors import InputError
from lowpet_data.interfile.keys import Keys, is_interfile, write_keys
from lowpet_data.listmode import petlink_header as header
from lowpet_data.listmode.acquisition import BedAcquisition
from lowpet_data.listmode.records import RecordLayout, RecordStream
from lowpet_data.listmode.shares import BLOCK, Shares, Split

PROMPT_BIT = 1 << 30
ADDRESS_MASK = PROMPT_BIT - 1
TIME_TAG = 1 << 31
_LAYOUT = RecordLayout(
    np.dtype("<u4"),
    time_tags=range(TIME_TAG, TIME_TAG + (1 << 29)),
    time_mask=(1 << 29) - 1,
    prompts=range(PROMPT_BIT, TIME_TAG),
)

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class PetlinkScan:
    format: ClassVar[str] = "PETLINK"
    keys: Keys
    stream: RecordStream
    acquisition: BedAcquisition

    @classmethod
    def open(cls, keys: Keys, data: Path) -> Self:
        if (bits := keys.integer(header.WORD_BITS, 32)) != 32:
            raise InputError(
                f"{keys.path} describes {bits}-bit PETLINK, and only 32-bit can be read: "
                "convert it with the scanner's software"
            )
        if not data.is_file():
            raise InputError(f"{keys.path} names {data.name}, which is missing: put it beside it")
        if (offset := keys.integer(header.OFFSET, 0)) < 0:
            raise InputError(f"{keys.path}: '{header.OFFSET}' cannot be negative")
        stream = RecordStream(data, _LAYOUT, offset)
        return cls(keys, stream, header.read_acquisition(keys, _duration_s(keys, stream)))

    @property
    def path(self) -> Path:
        return self.keys.path

    @property
    def files(self) -> tuple[Path, ...]:
        return self.keys.path, self.stream.path

    def chunks(self, size: int = BLOCK) -> Iterator[tuple[int, np.ndarray]]:
        """The first word's index, and the words, tags included. Addresses are not checked."""
        return self.stream.chunks(size)

    def count(self) -> dict[str, int]:
        return self.stream.count()

    def write_split(self, split: Split, outputs: Sequence[Sequence[Path]]) -> list[int]:
        """Write each realisation under its own names for `files`; return the numbers of events."""
        with ExitStack() as stack:
            files = [stack.enter_context(data.open("wb")) for _, data in outputs]
            events = self.stream.split_into(split, files)
        for realization, (path, data) in enumerate(outputs):
            if isinstance(split, Shares):
                part = replace(
                    self.acquisition, fraction=self.acquisition.fraction * split.fraction
                )
            else:
                part = self.acquisition.window(*split.span_s(realization))
            stored = {
                header.DATA_FILE: data.name,
                header.OFFSET: 0,
                header.WORD_COUNT: data.stat().st_size // 4,
            }
            self.keys.write_changed(path, header.changed_keys(self.keys, part) | stored)
        return events


def write_petlink(
    data: Path,
    chunks: Iterable[np.ndarray],
    acquisition: BedAcquisition,
    extra_keys: Mapping[str, object] | None = None,
) -> Path:
    """Write the words and then their header, `data` plus `.hdr`, whose path is returned."""
    with data.open("wb") as file:
        for words in chunks:
            file.write(np.ascontiguousarray(words, _LAYOUT.dtype).data)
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
    beside = {entry.name: entry for entry in keys.path.parent.iterdir() if entry != keys.path}
    namesake = _without_hdr(keys.path)
    missing = keys.path.parent / name if name else namesake.with_suffix(".l")
    return beside.get(name) or beside.get(namesake.name, missing)


def _without_hdr(path: Path) -> Path:
    return path.with_name(path.name[: path.name.lower().rfind(".hdr")] or path.name)


def _duration_s(keys: Keys, stream: RecordStream) -> float:
    promised = keys.integer(header.WORD_COUNT, 0)
    stated_s = keys.positive(header.DURATION)
    if promised == len(stream) and stated_s:
        return stated_s
    if (clock := stream.clock_ms()) is None:
        raise InputError(
            f"{stream.path} has no time tags and does not match its header's word count and "
            "duration: check that the two files belong together"
        )
    duration_s = clock[1] / 1000
    if promised not in (0, len(stream)):
        log.warning(
            f"{stream.path} holds {len(stream):,} words, but its header says {promised:,}: "
            f"reading the {duration_s:g} s that its time tags cover"
        )
    return duration_s
