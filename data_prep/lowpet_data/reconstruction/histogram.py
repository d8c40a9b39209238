"""Events to sinograms: the full dose and its realisations, in one pass over the file."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np
from numba import njit
from numba.extending import register_jitable

from lowpet_data.errors import InputError
from lowpet_data.listmode import ADDRESS_MASK, PROMPT_BIT, TIME_TAG, ListMode, PetlinkScan, Shares
from lowpet_data.listmode.records import Clock
from lowpet_data.listmode.shares import draw, realization_of
from lowpet_data.scanners import Scanner

register_jitable(draw)
register_jitable(realization_of)

NO_BIN = -1  # a tag, or a pair of crystals outside the sinogram

# Each record's index in its file; its place in the flattened [prompt or delayed, sinogram]; and
# where each run of records with one time begins, with that time in ms.
Places = Iterator[tuple[np.ndarray, np.ndarray, tuple[np.ndarray, np.ndarray]]]


def histogram(scan: ListMode, scanner: Scanner, shares: Sequence[Shares] = ()) -> np.ndarray:
    """Counts as [scan, prompts or delayeds, view, plane, radial].

    Scan 0 is the full dose. Each share's realisations follow, with the events that decimation
    would write to their files.
    """
    counts = _histogram(scan, scanner, shares, np.uint16)
    if counts[0].max() == np.iinfo(np.uint16).max:  # so rare that saving half the memory pays
        counts = _histogram(scan, scanner, shares, np.uint32)
    return counts.reshape(-1, 2, *scanner.sinogram_shape)


def _histogram(
    scan: ListMode, scanner: Scanner, shares: Sequence[Shares], kind: type
) -> np.ndarray:
    firsts = np.cumsum([1, *(share.realizations for share in shares)])
    counts: np.ndarray = np.zeros((firsts[-1], 2 * np.prod(scanner.sinogram_shape)), kind)
    for indices, places, _ in binned_events(scan, scanner):
        _count(places, counts[0], np.iinfo(kind).max)
        for share, first in zip(shares, firsts, strict=False):
            own = counts[first : first + share.realizations]
            _count_shares(indices, places, share.key, float(share.fraction), own)
    return counts


def binned_events(scan: ListMode, scanner: Scanner) -> Places:
    if isinstance(scan, PetlinkScan):
        return _petlink_places(scan, scanner)
    return _crystal_places(scan, scanner)


def _petlink_places(scan: PetlinkScan, scanner: Scanner) -> Places:
    binning = scan.acquisition.binning
    assert binning is not None
    stored = replace(scanner, span=binning.span, max_ring_difference=binning.max_ring_difference)
    planes = np.full(stored.planes, NO_BIN)
    pairs = tuple(stored.ring_pairs)
    planes[stored.plane_of_rings[pairs]] = scanner.plane_of_rings[pairs]
    starts = (planes[:, None] + np.arange(scanner.views) * scanner.planes) * scanner.radial_bins
    starts = np.where(planes[:, None] == NO_BIN, NO_BIN, starts).astype(np.int32).ravel()
    # Times of flight are added up. Their delayeds may be in one more bin.
    rows = len(starts) * (binning.tof_bins + (binning.tof_bins > 1))
    size, clock = int(np.prod(scanner.sinogram_shape)), Clock(scan.stream)
    for first, words in scan.chunks():
        places = np.empty(len(words), np.int32)
        if not _decode(words, starts, rows, scanner.radial_bins, size, places):
            raise InputError(
                f"{scan.path} has events beyond the sinogram that its header describes: check "
                "that the header belongs to the data, and its axial compression"
            )
        yield np.arange(first, first + len(words)), places, clock.read(words)


def _crystal_places(scan: ListMode, scanner: Scanner) -> Places:
    assert not isinstance(scan, PetlinkScan)
    numbering = scanner.numbering
    if numbering is None:  # rings and detectors are the scanner's own, and layers are added up
        numbering = np.arange(scanner.live.size).reshape(scanner.live.shape)
    for pairs in scan.pairs():
        numbers = pairs.crystals[..., : numbering.ndim]
        found = numbering[tuple(np.minimum(numbers, np.subtract(numbering.shape, 1)).T)]
        if (numbers >= numbering.shape).any() or (found < 0).any():
            raise InputError(
                f"{scan.path} has events in crystals that the scanner '{scanner.name}' lacks: "
                "give its own crystal map as --scanner"
            )
        line, plane = scanner.bins_of(*np.divmod(found, scanner.crystals))
        view, radial = np.divmod(line, scanner.radial_bins)
        row = (pairs.delayed * scanner.views + view) * scanner.planes + plane
        places = np.where((line < 0) | (plane < 0), NO_BIN, row * scanner.radial_bins + radial)
        times = np.arange(len(places)), pairs.time_ms
        yield pairs.index.astype(np.int64), places.astype(np.int32), times


@njit(cache=True, nogil=True, error_model="numpy")
def _decode(
    words: np.ndarray, starts: np.ndarray, rows: int, bins: int, size: int, places: np.ndarray
) -> bool:
    """`starts` is where each stored row of radial bins begins. False if an address is too high."""
    for position, word in enumerate(words):
        places[position] = NO_BIN
        if word < TIME_TAG:
            address = np.uint32(word & ADDRESS_MASK)
            row = address // np.uint32(bins)
            if row >= rows:
                return False
            start = starts[row] if row < len(starts) else starts[row % len(starts)]
            if start != NO_BIN:
                places[position] = start + (address - row * bins) + (word < PROMPT_BIT) * size
    return True


@njit(cache=True, nogil=True)
def _count(places: np.ndarray, counts: np.ndarray, most: int) -> None:
    for place in places:
        if place != NO_BIN:
            counts[place] += counts[place] < most


@njit(cache=True, nogil=True)
def _count_shares(
    indices: np.ndarray, places: np.ndarray, key: np.ndarray, fraction: float, counts: np.ndarray
) -> None:
    # Two loops: with little to do between its cache misses, the second overlaps many of them.
    realizations = np.empty(len(places), np.uint64)
    for position, index in enumerate(indices):
        realizations[position] = realization_of(draw(key, index), fraction)
    for position, place in enumerate(places):
        if place != NO_BIN and realizations[position] < len(counts):
            counts[realizations[position], np.uint32(place)] += 1
