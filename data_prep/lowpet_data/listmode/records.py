"""Files of fixed-size records, and streams in which tags between the events tell the time."""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import cycle, islice
from pathlib import Path

import numpy as np

from lowpet_data.errors import InputError
from lowpet_data.listmode.shares import BLOCK

CHUNKS_AT_ONCE = 8
_CHUNK_RECORDS, _CHUNK_BYTES = BLOCK // 2, 1 << 21  # so that a chunk stays in the cache
# Sorters may swap neighbouring records. A longer step back is a clock that was reset.
JITTER_MS = 10


class RecordLayout(ABC):
    """How a format tells tags from events. Its clock counts ticks, in `clock_bits` bits."""

    dtype: np.dtype
    clock_bits: int
    ticks_per_ms = 1

    @abstractmethod
    def is_tag(self, records: np.ndarray) -> np.ndarray: ...

    @abstractmethod
    def is_prompt(self, records: np.ndarray) -> np.ndarray: ...

    @abstractmethod
    def is_time(self, tags: np.ndarray) -> np.ndarray: ...

    @abstractmethod
    def ticks(self, time_tags: np.ndarray) -> np.ndarray: ...

    @abstractmethod
    def with_ticks(self, time_tags: np.ndarray, ticks: np.ndarray) -> np.ndarray: ...

    def is_in_step(self, records: np.ndarray) -> bool:
        """False if bytes were lost, for a format that can tell."""
        return True

    def times(self, records: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Where the time tags are, and their ticks."""
        tags = np.flatnonzero(self.is_tag(records))
        positions = tags[self.is_time(records[tags])]
        return positions, self.ticks(records[positions]).astype(np.int64)

    def since(self, origin: int, ticks: np.ndarray) -> np.ndarray:
        """A clock that was already running may overflow, and go on from zero."""
        elapsed, period = ticks - origin, 1 << self.clock_bits
        return elapsed + period * (elapsed < -period // 2)


@dataclass(frozen=True)
class WordLayout(RecordLayout):
    """Whole numbers whose top bit marks a tag, with the clock in a time tag's lowest bits."""

    dtype: np.dtype
    clock_bits: int
    time_tags: range
    prompts: range

    def is_tag(self, records: np.ndarray) -> np.ndarray:
        return records >= 1 << (8 * self.dtype.itemsize - 1)

    def is_prompt(self, records: np.ndarray) -> np.ndarray:
        return _within(records, self.prompts)

    def is_time(self, tags: np.ndarray) -> np.ndarray:
        return _within(tags, self.time_tags)

    def ticks(self, time_tags: np.ndarray) -> np.ndarray:
        return time_tags & (1 << self.clock_bits) - 1

    def with_ticks(self, time_tags: np.ndarray, ticks: np.ndarray) -> np.ndarray:
        return time_tags - self.ticks(time_tags) + self.ticks(ticks.astype(self.dtype))


@dataclass(frozen=True)
class Extent:
    """The bytes of a file from `start` to `stop`, or to its end."""

    path: Path
    start: int = 0
    stop: int | None = None

    @property
    def size(self) -> int:
        return (self.path.stat().st_size if self.stop is None else self.stop) - self.start


class RecordFile:
    def __init__(self, extent: Extent, dtype: np.dtype) -> None:
        self.path, self.offset, self.dtype = extent.path, extent.start, dtype
        self._count, rest = divmod(extent.size, dtype.itemsize)
        if extent.size <= 0:
            raise InputError(f"{self.path} holds no events: copy it again from the scanner")
        if rest:
            raise InputError(
                f"{self.path} is cut off in the middle of a word, if its words are "
                f"{8 * dtype.itemsize}-bit: copy it again"
            )
        # A power of two, so that no chunk straddles two of the random draw's blocks.
        self.chunk_size = min(
            _CHUNK_RECORDS, 1 << (_CHUNK_BYTES // dtype.itemsize).bit_length() - 1
        )

    def __len__(self) -> int:
        return self._count

    def chunks(
        self, size: int | None = None, *, backwards: bool = False
    ) -> Iterator[tuple[int, np.ndarray]]:
        """Each chunk's first index, and its records in an array that later chunks reuse."""
        size = size or self.chunk_size
        buffers = np.empty((CHUNKS_AT_ONCE, min(size, len(self))), self.dtype)
        firsts = range(0, len(self), size)
        with self.path.open("rb") as file:
            for first, buffer in zip(reversed(firsts) if backwards else firsts, cycle(buffers)):
                file.seek(self.offset + first * buffer.itemsize)
                read = file.readinto(buffer[: len(self) - first].view(np.uint8).data)
                yield first, self._checked(first, buffer[: read // buffer.itemsize])

    def _checked(self, first: int, records: np.ndarray) -> np.ndarray:
        return records


class RecordStream(RecordFile):
    def __init__(self, extent: Extent, layout: RecordLayout) -> None:
        super().__init__(extent, layout.dtype)
        self.layout = layout

    def duration_s(self) -> float | None:
        """The time that the tags cover. None without tags."""
        if (origin := self.origin()) is None:
            return None
        last = int(self.layout.since(origin, np.array(next(self._ticks(backwards=True)))))
        if last < 0:
            raise runs_backwards(self.path)
        return (last + 1) / (1000 * self.layout.ticks_per_ms)

    def origin(self) -> int | None:
        """Zero, unless the first tag comes later than the step to the second. None without tags."""
        firsts = list(islice(self._ticks(backwards=False), 2))
        if not firsts:
            return None
        return firsts[0] if firsts[0] > firsts[-1] - firsts[0] else 0

    def events(self) -> Iterator[tuple[np.ndarray, np.ndarray, np.ndarray]]:
        """Each chunk's events: their indices in the file, their records and their times in ms."""
        clock = Clock(self)
        for first, records in self.chunks():
            starts, times_ms = clock.read(records)
            positions = np.flatnonzero(~self.layout.is_tag(records))
            time_ms = np.repeat(times_ms, np.diff(starts, append=len(records)))
            yield first + positions, records[positions], time_ms[positions]

    def count(self) -> dict[str, int]:
        prompts = tags = time_tags = 0
        for _, records in self.chunks():
            prompts += int(np.count_nonzero(self.layout.is_prompt(records)))
            found = records[self.layout.is_tag(records)]
            tags += len(found)
            time_tags += int(np.count_nonzero(self.layout.is_time(found)))
        return {
            "prompts": prompts,
            "delayeds": len(self) - prompts - tags,
            "time_tags": time_tags,
            "other_tags": tags - time_tags,
        }

    def _ticks(self, *, backwards: bool) -> Iterator[int]:
        for _, records in self.chunks(backwards=backwards):
            yield from self.layout.times(records)[1][:: -1 if backwards else 1].tolist()

    def _checked(self, first: int, records: np.ndarray) -> np.ndarray:
        if not self.layout.is_in_step(records):
            raise InputError(
                f"{self.path} has packets that are out of step, after packet {first:,}: check "
                "its header's word size, or copy it again"
            )
        return records


class Clock:
    """Follows a stream's time tags from chunk to chunk."""

    def __init__(self, stream: RecordStream) -> None:
        self._layout, self._origin, self._now = stream.layout, stream.origin() or 0, 0

    def read(self, records: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Where each run of records with one time begins, and its ms since the scan's start."""
        starts, ticks = self.read_ticks(records)
        return starts, ticks // self._layout.ticks_per_ms

    def read_ticks(self, records: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        positions, stamps = self._layout.times(records)
        ticks = np.r_[self._now, self._layout.since(self._origin, stamps)]
        self._now = ticks[-1]
        return np.r_[0, positions], ticks


def runs_backwards(path: Path) -> InputError:
    return InputError(f"{path} has time tags that run backwards, so its timing is unknown")


def _within(records: np.ndarray, values: range) -> np.ndarray:
    return (records >= values.start) & (records <= values[-1])
