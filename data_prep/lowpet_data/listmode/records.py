"""A stream of fixed-size records in which the top bit marks a tag: PETLINK and SAFIR."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import BinaryIO

import numpy as np
from tqdm import tqdm

from lowpet_data.errors import InputError
from lowpet_data.listmode.shares import Shares, Split, Windows, deal

CHUNK_RECORDS = 1 << 18


@dataclass(frozen=True)
class RecordLayout:
    """Records from `time_tags.start` up to its stop are time tags, with the ms in `time_mask`.

    Events in `prompts` are prompts; the others are delayeds.
    """

    dtype: np.dtype
    time_tags: range
    time_mask: int
    prompts: range

    def is_tag(self, records: np.ndarray) -> np.ndarray:
        return records >= 1 << (8 * self.dtype.itemsize - 1)

    def times(self, records: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Where the time tags are, and their times in ms."""
        positions = np.flatnonzero(_within(records, self.time_tags))
        return positions, (records[positions] & self.time_mask).astype(np.int64)


@dataclass(frozen=True)
class RecordStream:
    path: Path
    layout: RecordLayout
    offset: int

    def __post_init__(self) -> None:
        size = self.path.stat().st_size - self.offset
        if size <= 0:
            raise InputError(f"{self.path} holds no events: copy it again from the scanner")
        if size % self.layout.dtype.itemsize:
            raise InputError(f"{self.path} is cut off in the middle of a word: copy it again")

    def __len__(self) -> int:
        return (self.path.stat().st_size - self.offset) // self.layout.dtype.itemsize

    def chunks(
        self, size: int = CHUNK_RECORDS, *, backwards: bool = False
    ) -> Iterator[tuple[int, np.ndarray]]:
        """Each chunk's first index, and its records in an array that the next chunk reuses."""
        buffer = np.empty(min(size, len(self)), self.layout.dtype)
        firsts = range(0, len(self), size)
        with self.path.open("rb") as file:
            for first in reversed(firsts) if backwards else firsts:
                file.seek(self.offset + first * buffer.itemsize)
                yield first, buffer[: file.readinto(buffer.data) // buffer.itemsize]

    def time_ms(self, *, last: bool) -> int | None:
        """The first or the last time tag, if there is one."""
        for _, records in self.chunks(backwards=last):
            times = self.layout.times(records)[1]
            if len(times):
                return int(times[-1 if last else 0])
        return None

    def count(self) -> dict[str, int]:
        prompts = tags = time_tags = 0
        for _, records in self.chunks():
            prompts += int(np.count_nonzero(_within(records, self.layout.prompts)))
            found = records[self.layout.is_tag(records)]
            tags += len(found)
            time_tags += len(self.layout.times(found)[0])
        return {
            "prompts": prompts,
            "delayeds": len(self) - prompts - tags,
            "time_tags": time_tags,
            "other_tags": tags - time_tags,
        }

    def split_into(self, split: Split, files: Sequence[BinaryIO], origin_ms: int = 0) -> list[int]:
        """Write each realisation's records to its file, and return how many are events."""
        events = [0] * len(files)
        pieces = self._dealt(split) if isinstance(split, Shares) else self._cut(split, origin_ms)
        for realization, records in pieces:
            files[realization].write(records.data)
            events[realization] += len(records) - int(np.count_nonzero(self.layout.is_tag(records)))
        return events

    def _watched_chunks(self) -> Iterator[tuple[int, np.ndarray]]:
        with tqdm(
            total=len(self), desc="decimating", unit="word", unit_scale=True, disable=None
        ) as progress:
            for first, records in self.chunks():
                yield first, records
                progress.update(len(records))

    def _dealt(self, shares: Shares) -> Iterator[tuple[int, np.ndarray]]:
        # Rows a power of two apart would compete for the same cache sets.
        hands = np.empty((shares.realizations + 1, CHUNK_RECORDS + 80), self.layout.dtype)
        key = shares.key
        for first, records in self._watched_chunks():
            lengths = deal(records, first, key, float(shares.fraction), hands)
            for realization in range(shares.realizations):
                yield realization, hands[realization, : lengths[realization]]

    def _cut(self, windows: Windows, origin_ms: int) -> Iterator[tuple[int, np.ndarray]]:
        """A record's time is that of the last time tag. Each window's clock restarts at zero."""
        now_ms, edges_ms = 0, windows.edges_ms
        for _, records in self._watched_chunks():
            positions, stamps = self.layout.times(records)
            times = np.r_[now_ms, stamps - origin_ms]
            now_ms = times[-1]
            owners = windows.assign(times)
            restarted = np.maximum(times - edges_ms[owners], 0)[1:]
            records[positions] += (restarted - stamps).astype(records.dtype)
            runs = np.flatnonzero(np.diff(owners, prepend=-1))
            pieces = np.split(records, positions[runs[1:] - 1])
            for owner, piece in zip(owners[runs].tolist(), pieces, strict=True):
                if owner < windows.realizations:
                    yield owner, piece


def _within(records: np.ndarray, values: range) -> np.ndarray:
    return (records >= values.start) & (records <= values[-1])
