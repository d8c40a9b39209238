"""Expected delayeds for a CASToR file, whose events each state their line's rate of randoms.

A line without events states nothing, and the scatter fit needs those lines too. So the rates are
fitted as randoms arise: one crystal's singles x the other's x a level that follows the activity.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np

from lowpet_data.listmode import CastorScan, ListMode, Shares, doses_of
from lowpet_data.reconstruction.acquisition import Bed
from lowpet_data.reconstruction.histogram import NO_BIN, binned_events
from lowpet_data.reconstruction.normalization import fit_efficiencies
from lowpet_data.reconstruction.randoms import ratio
from lowpet_data.scanners import Scanner

_TIME_STEPS = 4096


@dataclass(frozen=True, eq=False)
class StatedRandoms:
    """The randoms up to each of `times_s` are `sinogram` x the same entry of `totals`."""

    sinogram: np.ndarray
    times_s: np.ndarray
    totals: np.ndarray

    def given_to(self, bed: Bed, shares: Sequence[Shares], start_s: float) -> Bed:
        """The bed, which begins `start_s` into the file, with each dose's expected delayeds."""
        before, after = np.interp([start_s, start_s + bed.duration_s], self.times_s, self.totals)
        # Realisations of one fraction expect the same, and a sinogram is large.
        fractions = [dose.fraction for dose in doses_of(shares)]
        expected = {f: self.sinogram * np.float32(f * (after - before)) for f in set(fractions)}
        return replace(bed, delayeds=[expected[fraction] for fraction in fractions])


def stated_randoms(scan: ListMode, scanner: Scanner) -> StatedRandoms | None:
    """None if the file's events state no rates."""
    if not (isinstance(scan, CastorScan) and "randoms" in scan.corrections):
        return None
    assert scanner.numbering is not None
    rates, events = np.zeros((2, *scanner.sinogram_shape), np.float32)
    for places, event_rates, _ in _events(scan, scanner):
        np.add.at(rates.reshape(-1), places, event_rates.astype(np.float32))
        np.add.at(events.reshape(-1), places, np.float32(1))
    if not rates.any():
        return None
    singles = fit_efficiencies(scanner, rates, ratio(events, scanner.efficiency_sinogram()))
    # A bin adds up the pairs of all layers, and an event's rate is that of one pair.
    layers = np.bincount(scanner.numbering[scanner.numbering >= 0], minlength=singles.size)
    layers = layers.reshape(singles.shape)
    sinogram = scanner.efficiency_sinogram(singles * layers)
    # The scanner may keep fewer ring differences, or a narrower fan, than the sinogram has.
    sinogram *= np.outer(events.any(axis=(0, 2)), events.any(axis=(0, 1)))
    per_pair = ratio(sinogram, scanner.efficiency_sinogram(layers))
    times_s = np.linspace(0, scan.acquisition.duration_s, _TIME_STEPS + 1)
    levels = _levels(scan, scanner, per_pair.ravel(), times_s[1])
    return StatedRandoms(sinogram, times_s, np.r_[0, np.cumsum(levels) * times_s[1]])


def _levels(scan: CastorScan, scanner: Scanner, fitted: np.ndarray, step_s: float) -> np.ndarray:
    """In each step of time, the events' rates over the `fitted` ones of their bins."""
    stated, expected = np.zeros((2, _TIME_STEPS))
    for places, rates, times_ms in _events(scan, scanner):
        steps = (times_ms / (1000 * step_s)).astype(int).clip(0, _TIME_STEPS - 1)
        stated += np.bincount(steps, rates, _TIME_STEPS)
        expected += np.bincount(steps, fitted[places], _TIME_STEPS)
    (seen,) = expected.nonzero()
    return np.interp(np.arange(_TIME_STEPS), seen, stated[seen] / expected[seen])


def _events(scan: CastorScan, scanner: Scanner) -> Iterator[tuple[np.ndarray, ...]]:
    """Each chunk's prompts inside the sinogram: their bins, rates and times in ms."""
    for indices, places, (_, times_ms) in binned_events(scan, scanner):
        inside = places != NO_BIN
        yield places[inside], scan.randoms_per_s(indices[inside]), times_ms[inside]
