"""What is known of a scan's counts, and how that compares with the noise that it shows.

An image is as noisy as so many Poisson counts. Each of those takes several detected events, and
far more decays. How many depends on the scanner and the reconstruction, so a cohort must tell.
"""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from statistics import median
from typing import Any, Self

import numpy as np

from lowpet_data.errors import InputError
from lowpet_data.isotopes import decay_factor
from lowpet_data.suv import unit_factor
from lowpet_data.volume import BQ_PER_ML, Volume, finite_or_zero

# In the order of preference.
KINDS = ("events", "decays")
TOLERANCE = 2.0
_THINNED = re.compile(r"scaled to the full dose from a fraction of (\d[\d.e-]*)")


def decays(scan: Volume) -> list[float]:
    """The decays inside the image during each frame; zero where the header cannot tell."""
    unknown = [0.0] * scan.frame_count
    if len(scan.frames) != scan.frame_count or scan.gates:
        return unknown
    try:
        factors = unit_factor(scan, BQ_PER_ML)
    except InputError:
        return unknown
    factors = np.broadcast_to(factors, (scan.data.shape[2], scan.frame_count))
    voxel_ml = abs(np.linalg.det(scan.affine[:3, :3])) / 1000
    # A thinned image keeps the full dose's header.
    share = np.prod([float(found[1]) for step in scan.history if (found := _THINNED.match(step))])
    half_life_s, result = scan.injection.half_life_s, []
    for index, frame in enumerate(scan.frames):
        slices = finite_or_zero(scan.frame(index)).sum(axis=(0, 1), dtype=np.float64)
        seconds = frame.duration_s / decay_factor(
            half_life_s or np.inf, frame.start_s, frame.duration_s
        )
        result.append(float(slices @ factors[:, index] * voxel_ml * seconds * share))
    return result


@dataclass(frozen=True)
class CountScale:
    """For each of `KINDS` that a cohort knew, how many of them make one count."""

    per_count: Mapping[str, float]

    @classmethod
    def fit(cls, stated: Sequence[Mapping[str, float]], apparent: Sequence[float]) -> Self:
        """From each image's events and decays, and the counts that its noise shows."""
        images = [(own, shown) for own, shown in zip(stated, apparent, strict=True) if shown]
        ratios = {k: [own[k] / shown for own, shown in images if own[k] > 0] for k in KINDS}
        return cls({kind: median(found) for kind, found in ratios.items() if found})

    @classmethod
    def of_record(cls, record: Mapping[str, Any]) -> Self:
        return cls({k: record[f"{k}_per_count"] for k in KINDS if record.get(f"{k}_per_count")})

    def as_record(self) -> dict[str, float]:
        return {f"{kind}_per_count": value for kind, value in self.per_count.items()}

    def counts(self, stated: Mapping[str, float]) -> tuple[str, float]:
        """The best kind that is known, and the counts that it gives. With none, "" and 0."""
        usable = (kind for kind in self.per_count if stated[kind] > 0)
        return next(((kind, stated[kind] / self.per_count[kind]) for kind in usable), ("", 0.0))


def agree(known: float, apparent: float, tolerance: float = TOLERANCE) -> bool:
    """They do not for another scanner or reconstruction, or for a wrong header or unit."""
    return apparent / tolerance < known < apparent * tolerance
