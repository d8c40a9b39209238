"""Which realisation an event belongs to: by a seeded draw, or by its time."""

import functools
import math
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any, NamedTuple, Self

import numpy as np

from lowpet_data.errors import InputError

BLOCK = 1 << 18
MAX_REALIZATIONS = 100
USUAL_REALIZATIONS = 5
_ROUNDING = 1e-9


def draw(key: np.ndarray, index: Any) -> Any:
    """32 random bits that depend on nothing but the key and the record's index in its file.

    This is tabulation hashing: one random number for the place in a block, plus one for the block.
    Any three draws are independent, and a whole block costs one vector addition. It works on
    arrays, and on numbers once compiled by Numba; so does `realization_of`.
    """
    return (key[0][index % BLOCK] + key[1][index // BLOCK % BLOCK]) & 0xFFFFFFFF


def realization_of(drawn: Any, fraction: float) -> Any:
    """Counted from 0. An event whose number is past the last realisation's is in none.

    An array is changed in place.
    """
    drawn //= min(math.ceil(fraction * 2**32), 0xFFFFFFFF)
    return drawn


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
    def key(self) -> np.ndarray:
        return _key(self.seed)

    def label(self, realization: int) -> str:
        return f"share {realization + 1} of {self.fraction:.10g} each, seed {self.seed}"

    def assign(self, indices: np.ndarray) -> np.ndarray:
        """`realization_of` for the records at these indices."""
        return realization_of(draw(self.key, indices), self.fraction)

    def assign_block(self, block: int, out: np.ndarray, start: int = 0) -> np.ndarray:
        """The same for a block's records from its `start` on, in place and without look-ups."""
        np.add(self.key[0, start : start + len(out)], self.key[1, block % BLOCK], out=out)
        return realization_of(out, self.fraction)


class Dose(NamedTuple):
    """One image of a scan. Realisations count from 1, and the full dose has 0."""

    fraction: float
    realization: int

    @property
    def name(self) -> str:
        share = f"{self.fraction:.6f}".rstrip("0")
        return f"f{share}_r{self.realization}" if self.realization else "full"


def doses_of(shares: Iterable[Shares]) -> list[Dose]:
    """The full dose, then each share's realisations: the order of sinograms and images."""
    lower = [Dose(each.fraction, n + 1) for each in shares for n in range(each.realizations)]
    return [Dose(1.0, 0), *lower]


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

    def label(self, realization: int) -> str:
        return "window from {:.10g} s, for {:.10g} s".format(*self.span_s(realization))

    def assign(self, times_ms: np.ndarray) -> np.ndarray:
        """Each time's window, or `realizations` for none. The scan's ends count as inside it."""
        if times_ms.size > 2:  # a chunk of a file seldom spans two windows
            low, high = self._search(np.array([times_ms.min(), times_ms.max()]))
            if low == high < self.realizations:
                return np.full(times_ms.shape, low, np.uint8)
        return self._search(times_ms)

    def _search(self, times_ms: np.ndarray) -> np.ndarray:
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


@functools.lru_cache(maxsize=1)
def _key(seed: int) -> np.ndarray:
    """From PCG64's raw output, which NumPy keeps the same in every version."""
    return np.random.PCG64(seed).random_raw(BLOCK).view(np.uint32).reshape(2, BLOCK)


def _require_fraction(fraction: float) -> None:
    if not 1e-6 <= fraction < 1:
        raise InputError(
            f"a fraction lies between 0.000001 and 1, such as 0.2 or 20%: found {fraction:g}"
        )
