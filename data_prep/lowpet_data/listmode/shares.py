"""Which realisation an event belongs to: by a seeded draw, or by its time."""

import math
from dataclasses import dataclass
from typing import Self

import numba
import numpy as np

from lowpet_data.errors import InputError

MAX_REALIZATIONS = 100
USUAL_REALIZATIONS = 5
_ROUNDING = 1e-9


@numba.njit(cache=True, inline="always")
def draw(key: np.uint64, index: int) -> float:
    """A number in [0, 1) that depends on nothing but the key and the record's index in its file.

    It is SplitMix64's output at that index, so reading in other chunks changes nothing.
    """
    state = key + np.uint64(index) * np.uint64(0x9E3779B97F4A7C15)
    state = (state ^ (state >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    state = (state ^ (state >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return float(np.int64(state >> np.uint64(32))) * 2.0**-32


@numba.njit(cache=True, inline="always")
def realization_of(drawn: float, fraction: float) -> int:
    """Counted from 0. An event whose number is past the last realisation's is in none."""
    return int(drawn * (1 / fraction))


@numba.njit(cache=True)
def _assign(indices: np.ndarray, key: np.uint64, fraction: float) -> np.ndarray:
    realizations = np.empty(len(indices), np.int64)
    for position, index in enumerate(indices):
        realizations[position] = realization_of(draw(key, index), fraction)
    return realizations


@numba.njit(cache=True, nogil=True)
def deal(
    records: np.ndarray, first: int, key: np.uint64, fraction: float, hands: np.ndarray
) -> np.ndarray:
    """Copy each event to its row of `hands` and each tag to every row; return the rows' lengths.

    A tag has its top bit set. The last row takes the events that are in no realisation.
    """
    spare = len(hands) - 1
    top_bit = np.uint64(8 * records.itemsize - 1)
    lengths = np.zeros(len(hands), np.uint64)
    for position in range(len(records)):
        record = records[position]
        if np.uint64(record) >> top_bit:
            for hand in range(len(hands)):
                hands[hand, lengths[hand]] = record
                lengths[hand] += np.uint64(1)
        else:
            row = np.uint64(min(realization_of(draw(key, first + position), fraction), spare))
            hands[row, lengths[row]] = record
            lengths[row] += np.uint64(1)
    return lengths


def usual_realizations(fraction: float, available: float = 1.0) -> int:
    """As many as can be disjoint, up to five."""
    _require_fraction(fraction)
    return max(1, min(USUAL_REALIZATIONS, math.floor(available / fraction + _ROUNDING)))


@dataclass(frozen=True)
class Shares:
    """Disjoint random shares of a scan's events. Each is itself a Poisson sample."""

    fraction: float
    realizations: int
    seed: int = 0

    def __post_init__(self) -> None:
        require_disjoint(self.fraction, self.realizations)
        if self.seed < 0:
            raise InputError(f"the seed cannot be negative: found {self.seed}")

    @classmethod
    def of(cls, fraction: float, realizations: int | None = None, seed: int = 0) -> Self:
        """With no number of realisations, the usual one."""
        number = usual_realizations(fraction) if realizations is None else realizations
        return cls(fraction, number, seed)

    @property
    def key(self) -> np.uint64:
        return np.random.SeedSequence(self.seed).generate_state(1, np.uint64)[0]

    def assign(self, indices: np.ndarray) -> np.ndarray:
        """`realization_of` for the records at these indices."""
        return _assign(np.asarray(indices, np.int64), self.key, float(self.fraction))


@dataclass(frozen=True)
class Windows:
    """Consecutive time windows, each `fraction` of a scan that lasts `scan_s`."""

    fraction: float
    realizations: int
    scan_s: float
    start_s: float = 0.0

    def __post_init__(self) -> None:
        require_disjoint(self.fraction, self.realizations)
        length_s = self.fraction * self.scan_s
        if length_s < 1e-3:
            raise InputError(f"a window of {length_s:g} s is shorter than a time tag's 1 ms")
        if not 0 <= self.start_s <= self.scan_s * (1 + _ROUNDING) - self.realizations * length_s:
            raise InputError(
                f"{self.realizations} x {length_s:g} s from {self.start_s:g} s on does not fit in "
                f"a scan of {self.scan_s:g} s: change --start-s, --fraction or --realizations"
            )

    @property
    def edges_ms(self) -> np.ndarray:
        steps = np.arange(self.realizations + 1) * self.fraction * self.scan_s
        return np.rint(1000 * (self.start_s + steps)).astype(np.int64)

    def span_s(self, realization: int) -> tuple[float, float]:
        """The start and the duration."""
        start, stop = self.edges_ms[realization : realization + 2].tolist()
        return start / 1000, (stop - start) / 1000

    def assign(self, times_ms: np.ndarray) -> np.ndarray:
        """Each time's window, or `realizations` for none. The scan's ends count as inside it."""
        inside = np.clip(times_ms, 0, round(1000 * self.scan_s) - 1)
        windows = np.searchsorted(self.edges_ms, inside, side="right") - 1
        return np.where(windows < 0, self.realizations, windows)


Split = Shares | Windows


def require_disjoint(fraction: float, realizations: int) -> None:
    _require_fraction(fraction)
    if not 1 <= realizations <= MAX_REALIZATIONS:
        raise InputError(f"realizations run from 1 to {MAX_REALIZATIONS}: found {realizations}")
    if realizations * fraction > 1 + _ROUNDING:
        raise InputError(
            f"{realizations} realisations of {100 * fraction:g}% cannot be disjoint: ask for "
            f"{math.floor(1 / fraction + _ROUNDING)} or fewer, or for a smaller fraction"
        )


def _require_fraction(fraction: float) -> None:
    if not 1e-6 <= fraction < 1:
        raise InputError(
            f"a fraction lies between 0.000001 and 1, such as 0.2 or 20%: found {fraction:g}"
        )
