"""Dealing fixed-size records out to realisations, at nearly the speed of the disk."""

import threading
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import ExitStack
from pathlib import Path

import numpy as np
from tqdm import tqdm

from lowpet_data.errors import InputError
from lowpet_data.listmode.records import (
    CHUNKS_AT_ONCE,
    JITTER_MS,
    Clock,
    RecordFile,
    RecordStream,
    runs_backwards,
)
from lowpet_data.listmode.shares import BLOCK, Shares, Split, Windows

_DEALERS = 2

# A realisation's number, some of its records, and how many of those are events.
Piece = tuple[int, np.ndarray, int]
# From a chunk's first index, its records and a scratch array, to each record's realisation.
Assign = Callable[[int, np.ndarray, np.ndarray], np.ndarray]


def write_pieces(
    pieces: Iterable[Piece], paths: Sequence[Path], starts: Sequence[bytes] = ()
) -> list[int]:
    """Write each realisation's start and records to its file, and return how many are events."""
    events = [0] * len(paths)
    with ExitStack() as stack:
        files = [stack.enter_context(path.open("wb")) for path in paths]
        for file, start in zip(files, starts, strict=False):
            file.write(start)
        for realization, records, count in pieces:
            files[realization].write(records.view(np.uint8).data)
            events[realization] += count
    return events


def stream_pieces(stream: RecordStream, split: Split) -> Iterator[Piece]:
    """A share has every tag, and a window its own.

    The singles in the tags stay whole. Siemens' scanners correct dead time by them, and the events
    that are kept met the full dose's dead time. Their randoms come from the delayeds.
    """
    if isinstance(split, Windows):
        return _cut(stream, split)
    return _dealt(stream, split.realizations, _by_share(split), stream.layout.is_tag)


def event_pieces(
    file: RecordFile, split: Split, times_ms: Callable[[np.ndarray], np.ndarray]
) -> Iterator[Piece]:
    """For records that are all events, each with a time of its own, in any order."""
    if isinstance(split, Shares):
        return _dealt(file, split.realizations, _by_share(split))
    return _dealt(file, split.realizations, lambda _, records, __: split.assign(times_ms(records)))


def progress_bar(total: int) -> tqdm:
    return tqdm(total=total, desc="decimating", unit="record", unit_scale=True, disable=None)


def _by_share(shares: Shares) -> Assign:
    return lambda first, _, scratch: shares.assign_block(first // BLOCK, scratch, first % BLOCK)


def _watched_chunks(file: RecordFile) -> Iterator[tuple[int, np.ndarray]]:
    with progress_bar(len(file)) as progress:
        for first, records in file.chunks():
            yield first, records
            progress.update(len(records))


def _dealt(
    file: RecordFile,
    realizations: int,
    assign: Assign,
    is_tag: Callable[[np.ndarray], np.ndarray] | None = None,
) -> Iterator[Piece]:
    """Threads deal the next chunks while this one's pieces are written.

    Plain NumPy, since loading Numba takes longer than copying a gigabyte does.
    """
    size = file.chunk_size
    hands = np.empty((CHUNKS_AT_ONCE, realizations, size), file.dtype)

    # Fresh arrays for each chunk would cost a quarter of the time in page faults.
    scratch = threading.local()

    def allocate() -> None:
        scratch.owners, scratch.wanted = np.empty(size, np.uint32), np.empty(size, bool)

    def deal(first: int, records: np.ndarray) -> list[Piece]:
        owners = assign(first, records, scratch.owners[: len(records)])
        tags = is_tag(records) if is_tag else None
        tag_count, pieces = 0 if tags is None else int(np.count_nonzero(tags)), []
        for realization, hand in enumerate(hands[first // size % CHUNKS_AT_ONCE]):
            wanted = np.equal(owners, realization, out=scratch.wanted[: len(records)])
            if tags is not None:
                wanted |= tags
            piece = _compressed(records, wanted, hand)
            pieces.append((realization, piece, len(piece) - tag_count))
        return pieces

    dealing: deque[Future[list[Piece]]] = deque()
    with ThreadPoolExecutor(_DEALERS, initializer=allocate) as pool:
        for chunk in _watched_chunks(file):
            dealing.append(pool.submit(deal, *chunk))
            if len(dealing) == CHUNKS_AT_ONCE:
                yield from dealing.popleft().result()
        for future in dealing:
            yield from future.result()


def _cut(stream: RecordStream, windows: Windows) -> Iterator[Piece]:
    """A record's time is that of the last time tag. Each window's clock restarts at zero."""
    if stream.duration_s() is None:
        raise InputError(f"{stream.path} has no time tags: split it with --by share")
    layout, clock = stream.layout, Clock(stream)
    edges = windows.edges_ms * layout.ticks_per_ms
    for _, records in _watched_chunks(stream):
        starts, ticks = clock.read_ticks(records)
        if np.diff(ticks).min(initial=0) < -JITTER_MS * layout.ticks_per_ms:
            raise runs_backwards(stream.path)
        owners, tags = windows.assign(ticks // layout.ticks_per_ms), starts[1:]
        records[tags] = layout.with_ticks(records[tags], np.maximum(ticks - edges[owners], 0)[1:])
        runs = np.flatnonzero(np.diff(owners.astype(int), prepend=-1))
        pieces = np.split(records, starts[runs[1:]])
        for owner, piece in zip(owners[runs].tolist(), pieces, strict=True):
            if owner < windows.realizations:
                yield owner, piece, len(piece) - int(np.count_nonzero(layout.is_tag(piece)))


def _compressed(records: np.ndarray, wanted: np.ndarray, out: np.ndarray) -> np.ndarray:
    (kept,) = wanted.nonzero()
    return records.take(kept, out=out[: len(kept)], mode="wrap")  # "raise" would copy twice
