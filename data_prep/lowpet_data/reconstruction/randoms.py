"""Expected randoms, from the delayed coincidences."""

import numpy as np

from lowpet_data.reconstruction.counts import each_view
from lowpet_data.scanners import ByView, Scanner

FAN_ITERATIONS = 12


def estimate_randoms(
    scanner: Scanner, delayeds: np.ndarray, efficiency: ByView
) -> tuple[np.ndarray, np.ndarray]:
    """Fit efficiency x (one crystal's rate x the other's) x a factor for each plane.

    Each number rests on a whole fan or plane of delayeds, so the estimate adds almost no noise.
    Returns the [view, radial] products of the rates, and the planes' factors.
    """
    ends = scanner.line_crystals

    def fan_sums(lines: np.ndarray) -> np.ndarray:
        return np.bincount(ends.ravel(), np.tile(lines.ravel(), 2), scanner.crystals)

    measured = fan_sums(np.array(each_view(scanner, lambda view: delayeds[view].sum(axis=0))))
    exposure = np.array(each_view(scanner, lambda view: efficiency(view).sum(axis=0)))
    rates = np.ones(scanner.crystals)
    for _ in range(FAN_ITERATIONS):
        rates *= np.sqrt(ratio(measured, fan_sums(exposure * rates[ends].prod(axis=0))))
    by_line = rates[ends].prod(axis=0).astype(np.float32)

    def plane_sums(view: int) -> list[np.ndarray]:
        return [delayeds[view].sum(axis=1), (efficiency(view) * by_line[view]).sum(axis=1)]

    found, fitted = np.sum(each_view(scanner, plane_sums), axis=0, dtype=float)
    return by_line, ratio(found, fitted).astype(np.float32)


def ratio(top: np.ndarray, bottom: np.ndarray) -> np.ndarray:
    """top / bottom, and 0 where nothing could have been counted."""
    return top / np.where(bottom > 0, bottom, np.inf)
