"""A stream of fixed-size records in which the top bit marks a tag: PETLINK and SAFIR."""

import threading
from collections import deque
from collections.abc import Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass
from itertools import cycle, islice
from pathlib import Path
from typing import BinaryIO

import numpy as np
from tqdm import tqdm

from lowpet_data.errors import InputError
from lowpet_data.listmode.shares import BLOCK, Shares, Split, Windows

_DEALERS, _CHUNKS_AT_ONCE = 2, 8
# Sorters may swap neighbouring records. A longer step back is a clock that was reset.
JITTER_MS = 10

# A realisation's number, some of its records, and how many of those are events.
Piece = tuple[int, np.ndarray, int]


@dataclass(frozen=True)
class RecordLayout:
    """Records from `time_tags.start` up to its stop are time tags, with the ms in `time_mask`.

    Events in `prompts` are prompts; the others are delayeds.
    """

    dtype: np.dtype
    time_tags: range
    time_mask: int
    prompts: range

    def is_tag(self, records: np.ndarray, out: np.ndarray | None = None) -> np.ndarray:
        return np.greater_equal(records, 1 << (8 * self.dtype.itemsize - 1), out=out)

    def times(self, records: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Where the time tags are, and their times in ms."""
        tags = np.flatnonzero(self.is_tag(records))
        positions = tags[_within(records[tags], self.time_tags)]
        return positions, (records[positions] & self.time_mask).astype(np.int64)

    def since(self, origin_ms: int, times_ms: np.ndarray) -> np.ndarray:
        """A clock that was already running may overflow, and go on from zero."""
        elapsed = times_ms - origin_ms
        return elapsed + (self.time_mask + 1) * (elapsed < -self.time_mask // 2)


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
        self, size: int = BLOCK, *, backwards: bool = False
    ) -> Iterator[tuple[int, np.ndarray]]:
        """Each chunk's first index, and its records in an array that later chunks reuse."""
        buffers = np.empty((_CHUNKS_AT_ONCE, min(size, len(self))), self.layout.dtype)
        firsts = range(0, len(self), size)
        with self.path.open("rb") as file:
            for first, buffer in zip(reversed(firsts) if backwards else firsts, cycle(buffers)):
                file.seek(self.offset + first * buffer.itemsize)
                yield first, buffer[: file.readinto(buffer.data) // buffer.itemsize]

    def clock_ms(self) -> tuple[int, int] | None:
        """The clock's reading at the start, and the time from then on that the tags cover."""
        if (origin_ms := self.origin_ms()) is None:
            return None
        last_ms = self.layout.since(origin_ms, np.array(next(self._times_ms(backwards=True))))
        if last_ms < 0:
            raise runs_backwards(self.path)
        return origin_ms, int(last_ms) + 1

    def origin_ms(self) -> int | None:
        """Zero, unless the first tag comes later than the step to the second. None without tags."""
        firsts = list(islice(self._times_ms(backwards=False), 2))
        if not firsts:
            return None
        return firsts[0] if firsts[0] > firsts[-1] - firsts[0] else 0

    def _times_ms(self, *, backwards: bool) -> Iterator[int]:
        for _, records in self.chunks(backwards=backwards):
            yield from self.layout.times(records)[1][:: -1 if backwards else 1].tolist()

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

    def split_into(self, split: Split, files: Sequence[BinaryIO]) -> list[int]:
        """Write each realisation's records to its file, and return how many are events."""
        events = [0] * len(files)
        pieces = self._dealt(split) if isinstance(split, Shares) else self._cut(split)
        for realization, records, count in pieces:
            files[realization].write(records.data)
            events[realization] += count
        return events

    def _watched_chunks(self) -> Iterator[np.ndarray]:
        with tqdm(
            total=len(self), desc="decimating", unit="word", unit_scale=True, disable=None
        ) as progress:
            for _, records in self.chunks():
                yield records
                progress.update(len(records))

    def _dealt(self, shares: Shares) -> Iterator[Piece]:
        """Threads deal the next chunks while this one's pieces are written.

        Plain NumPy, since loading Numba takes longer than copying a gigabyte does.
        """
        hands = np.empty((_CHUNKS_AT_ONCE, shares.realizations, BLOCK), self.layout.dtype)

        # Fresh arrays for each chunk would cost a quarter of the time in page faults.
        scratch = threading.local()

        def allocate() -> None:
            scratch.owners, scratch.flags = np.empty(BLOCK, np.uint32), np.empty((2, BLOCK), bool)

        def deal(block: int, records: np.ndarray) -> list[Piece]:
            owners = shares.assign_block(block, scratch.owners[: len(records)])
            tags, wanted = scratch.flags[:, : len(records)]
            tag_count, pieces = np.count_nonzero(self.layout.is_tag(records, tags)), []
            for realization, hand in enumerate(hands[block % _CHUNKS_AT_ONCE]):
                np.equal(owners, realization, out=wanted)
                piece = _compressed(records, np.logical_or(wanted, tags, out=wanted), hand)
                pieces.append((realization, piece, len(piece) - int(tag_count)))
            return pieces

        dealing: deque[Future[list[Piece]]] = deque()
        with ThreadPoolExecutor(_DEALERS, initializer=allocate) as pool:
            for block, records in enumerate(self._watched_chunks()):
                dealing.append(pool.submit(deal, block, records))
                if len(dealing) == _CHUNKS_AT_ONCE:
                    yield from dealing.popleft().result()
            for future in dealing:
                yield from future.result()

    def _cut(self, windows: Windows) -> Iterator[Piece]:
        """A record's time is that of the last time tag. Each window's clock restarts at zero."""
        if self.clock_ms() is None:
            raise InputError(f"{self.path} has no time tags: split it with --by share")
        clock, edges_ms = Clock(self), windows.edges_ms
        for records in self._watched_chunks():
            starts, times = clock.read(records)
            positions = starts[1:]
            stamps = (records[positions] & self.layout.time_mask).astype(np.int64)
            if np.diff(times).min(initial=0) < -JITTER_MS:
                raise runs_backwards(self.path)
            owners = windows.assign(times)
            restarted = np.maximum(times - edges_ms[owners], 0)[1:]
            records[positions] += (restarted - stamps).astype(records.dtype)
            runs = np.flatnonzero(np.diff(owners, prepend=-1))
            pieces = np.split(records, positions[runs[1:] - 1])
            for owner, piece in zip(owners[runs].tolist(), pieces, strict=True):
                if owner < windows.realizations:
                    yield (
                        owner,
                        piece,
                        len(piece) - int(np.count_nonzero(self.layout.is_tag(piece))),
                    )


class Clock:
    """Follows a stream's time tags from chunk to chunk."""

    def __init__(self, stream: RecordStream) -> None:
        self._layout, self._origin_ms, self._now_ms = stream.layout, stream.origin_ms() or 0, 0

    def read(self, records: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Where each run of records with one time begins, and that time since the scan's start."""
        positions, stamps = self._layout.times(records)
        times_ms = np.r_[self._now_ms, self._layout.since(self._origin_ms, stamps)]
        self._now_ms = times_ms[-1]
        return np.r_[0, positions], times_ms


def runs_backwards(path: Path) -> InputError:
    return InputError(f"{path} has time tags that run backwards, so its timing is unknown")


def _compressed(records: np.ndarray, wanted: np.ndarray, out: np.ndarray) -> np.ndarray:
    (kept,) = wanted.nonzero()
    return records.take(kept, out=out[: len(kept)], mode="wrap")  # "raise" would copy twice


def _within(records: np.ndarray, values: range) -> np.ndarray:
    return (records >= values.start) & (records <= values[-1])
