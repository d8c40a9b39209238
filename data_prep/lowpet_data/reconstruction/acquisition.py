"""What was measured: sinograms for each bed, of a full dose and of shares of its events."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from lowpet_data.scanners import Scanner
from lowpet_data.volume import Injection


@dataclass(frozen=True, eq=False)
class Bed:
    """One sinogram per scan, of counts or expected counts. The scanner's centre is at z =
    `position_mm` of the image, and `start_s` counts from the time that the image refers to."""

    prompts: Sequence[np.ndarray]
    delayeds: Sequence[np.ndarray] | None
    duration_s: float
    start_s: float = 0.0
    position_mm: float = 0.0


@dataclass(frozen=True, eq=False)
class Acquisition:
    """`fractions` has each scan's share of the full dose's events. `injection` is the full dose."""

    scanner: Scanner
    beds: tuple[Bed, ...]
    fractions: tuple[float, ...] = (1.0,)
    injection: Injection = Injection()

    def __post_init__(self) -> None:
        expected = [self.scanner.sinogram_shape] * len(self.fractions)
        for bed in self.beds:
            for sinograms in (bed.prompts, bed.delayeds):
                if sinograms is not None and [each.shape for each in sinograms] != expected:
                    raise ValueError(f"expected {len(expected)} sinograms of {expected[0]}")


def live_seconds(start_s: float, duration_s: float, half_life_s: float | None) -> float:
    """The decays in a time window, for each becquerel at time 0."""
    if half_life_s is None:
        return duration_s
    rate = math.log(2) / half_life_s
    return math.exp(-rate * start_s) * -math.expm1(-rate * duration_s) / rate
