"""The four kinds of patch: high or low noise, on a clean or a lumpy background."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Self

import numpy as np

from lowpet_data.noise_levels.patches import Patches

BIN_NAMES = ("high noise, clean", "low noise, clean", "high noise, lumpy", "low noise, lumpy")


@dataclass(frozen=True)
class NoiseBins:
    noise_edge: float
    lumpiness_edge: float

    @classmethod
    def fit(cls, measured: Iterable[Patches]) -> Self:
        """Put each edge at the median of these patches. The paper set them by eye."""
        figures = np.hstack([[patches.noise_level, patches.lumpiness] for patches in measured])
        return cls(*np.median(figures, axis=1).tolist())

    def assign(self, patches: Patches) -> np.ndarray:
        """Each patch's place in `BIN_NAMES`."""
        quiet = patches.noise_level <= self.noise_edge
        return quiet + 2 * (patches.lumpiness > self.lumpiness_edge)
