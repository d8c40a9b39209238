"""Expected randoms, from the delayed coincidences."""

import numpy as np

from lowpet_data.scanners import Scanner

FAN_ITERATIONS = 12


def estimate_randoms(scanner: Scanner, delayeds: np.ndarray, efficiency: np.ndarray) -> np.ndarray:
    """Fit efficiency x (one crystal's rate x the other's) x a factor for each plane.

    Each number rests on a whole fan or plane of delayeds, so the estimate adds almost no noise.
    """
    ends = scanner.line_crystals

    def fan_sums(lines: np.ndarray) -> np.ndarray:
        return np.bincount(ends.ravel(), np.tile(lines.ravel(), 2), scanner.crystals)

    measured, exposure = fan_sums(delayeds.sum(axis=1)), efficiency.sum(axis=1)
    rates = np.ones(scanner.crystals)
    for _ in range(FAN_ITERATIONS):
        rates *= np.sqrt(ratio(measured, fan_sums(exposure * rates[ends].prod(axis=0))))
    randoms = efficiency * rates[ends].prod(axis=0).astype(np.float32)[:, None]
    by_plane = ratio(delayeds.sum(axis=(0, 2)), randoms.sum(axis=(0, 2)))
    randoms *= by_plane.astype(np.float32)[:, None]
    return randoms


def ratio(top: np.ndarray, bottom: np.ndarray) -> np.ndarray:
    """top / bottom, and 0 where nothing could have been counted."""
    return top / np.where(bottom > 0, bottom, np.inf)
