"""Events to one sinogram for each time frame, in one pass over the file."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numba import njit

from lowpet_data.errors import InputError
from lowpet_data.listmode import ListMode, PetsirdScan, Shares, doses_of
from lowpet_data.listmode.records import JITTER_MS, runs_backwards
from lowpet_data.reconstruction.histogram import NO_BIN, binned_events
from lowpet_data.scanners import Scanner
from lowpet_data.volume import Frame

# A scanner stops a little before or after the time that it was given.
SLACK_MS = 1000

log = logging.getLogger(__name__)


def consecutive_frames(lengths_ms: Sequence[int]) -> tuple[Frame, ...]:
    starts_ms = np.cumsum([0, *lengths_ms[:-1]]).tolist()
    return tuple(Frame(s / 1000, n / 1000) for s, n in zip(starts_ms, lengths_ms, strict=True))


def frames_within(scan: ListMode, lengths_ms: Sequence[int]) -> tuple[Frame, ...]:
    """From the scan's start. The last ends with the scan, if that is only a moment sooner."""
    scan_s, asked_s = scan.acquisition.duration_s, sum(lengths_ms) / 1000
    over_ms = sum(lengths_ms) - round(1000 * scan_s)
    if over_ms > min(SLACK_MS, lengths_ms[-1] / 2):
        raise InputError(
            f"--frames adds up to {asked_s:g} s, but {scan.path} lasts {scan_s:g} s: "
            "ask for fewer or shorter frames"
        )
    if isinstance(scan, PetsirdScan):
        block_ms = 1000 * scan_s / scan.count()["time_blocks"]
        if min(lengths_ms) < round(block_ms):
            raise InputError(
                f"{scan.path} times its events in blocks of {block_ms / 1000:.3g} s: "
                "ask for frames that long or longer"
            )
    if over_ms < -SLACK_MS:
        log.warning(f"--frames covers the first {asked_s:g} s of the {scan_s:g} s in {scan.path}")
    return consecutive_frames([*lengths_ms[:-1], lengths_ms[-1] - max(over_ms, 0)])


class _Tally:
    """One sinogram's events: a list while that is smaller, then counts as narrow as they can be."""

    def __init__(self, bins: int) -> None:
        self._bins, self._listed_bytes = bins, 0
        self._listed: list[np.ndarray] = []
        self._counts: np.ndarray | None = None

    def add(self, places: np.ndarray) -> None:
        self._listed.append(places)
        self._listed_bytes += places.nbytes
        if self._counts is not None or self._listed_bytes > self._bins:
            self._counts, self._listed = self.counts(), []

    def counts(self) -> np.ndarray:
        counts = np.zeros(self._bins, np.uint8) if self._counts is None else self._counts
        for places in self._listed:
            while len(places := places[_count_until_full(places, counts) :]):
                counts = counts.astype(f"u{2 * counts.itemsize}")
        return counts


@njit(cache=True, nogil=True)
def _count_until_full(places: np.ndarray, counts: np.ndarray) -> int:
    most = np.iinfo(counts.dtype).max
    for position, place in enumerate(places):
        if counts[place] == most:
            return position
        counts[place] += 1
    return len(places)


@dataclass(frozen=True, eq=False)
class FramedEvents:
    """A scan's events by frame and dose, in no more room than the file or the sinograms take."""

    shape: tuple[int, ...]
    tallies: list[list[_Tally]]

    def counts(self, frame: int) -> list[np.ndarray]:
        """For each dose, [prompts or delayeds, view, plane, radial]."""
        return [dose.counts().reshape(self.shape) for dose in self.tallies[frame]]

    def total(self) -> np.ndarray:
        """The same for the full dose, over all frames."""
        total = np.zeros(self.shape, np.uint32)
        for full_dose, *_ in self.tallies:
            total += full_dose.counts().reshape(self.shape)
        return total


def frame_events(
    scan: ListMode, scanner: Scanner, frames: Sequence[Frame], shares: Sequence[Shares] = ()
) -> FramedEvents:
    """`frames` follow each other from time 0. The doses are `doses_of(shares)`."""
    shape = 2, *scanner.sinogram_shape
    tallies = [[_Tally(int(np.prod(shape))) for _ in doses_of(shares)] for _ in frames]
    ends_ms = np.rint([1000 * (frame.start_s + frame.duration_s) for frame in frames])
    last_ms, is_timed = round(1000 * scan.acquisition.duration_s) - 1, False
    for indices, places, (starts, times_ms) in binned_events(scan, scanner):
        if np.diff(times_ms).min(initial=0) < -JITTER_MS:
            raise runs_backwards(scan.path)
        is_timed |= bool(times_ms.any())
        owners = np.searchsorted(ends_ms, np.minimum(times_ms, last_ms), side="right")
        runs = np.flatnonzero(np.diff(owners, prepend=-1))
        bounds = [*starts[runs].tolist(), len(places)]
        for owner, start, stop in zip(owners[runs].tolist(), bounds, bounds[1:], strict=False):
            if owner < len(frames):
                _deal(indices[start:stop], places[start:stop], shares, tallies[owner])
    if not is_timed:
        raise InputError(f"{scan.path} has no time tags, so it cannot be cut into --frames")
    return FramedEvents(shape, tallies)


def _deal(
    indices: np.ndarray, places: np.ndarray, shares: Sequence[Shares], doses: list[_Tally]
) -> None:
    seen = places != NO_BIN
    places, tallies = places[seen], iter(doses)
    next(tallies).add(places)
    for share in shares:
        owners = share.assign(indices[seen])
        for realization in range(share.realizations):
            next(tallies).add(places[owners == realization])
