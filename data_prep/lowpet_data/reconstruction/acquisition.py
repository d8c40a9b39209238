"""What was measured: sinograms for each bed, of a full dose and of shares of its events."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from lowpet_data.isotopes import decay_factor
from lowpet_data.scanners import Scanner
from lowpet_data.volume import Injection

# DICOM's patient positions: which way the subject's RAS+ axes point in the scanner.
_INWARDS = {"HF": (0, 0, 1), "FF": (0, 0, -1)}
_UP = {"S": (0, 1, 0), "P": (0, -1, 0), "DR": (-1, 0, 0), "DL": (1, 0, 0)}
ORIENTATIONS = tuple(inwards + up for inwards in _INWARDS for up in _UP)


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
    injection: Injection = field(default_factory=Injection)
    orientation: str = "HFS"

    def __post_init__(self) -> None:
        expected = [self.scanner.sinogram_shape] * len(self.fractions)
        for bed in self.beds:
            for sinograms in (bed.prompts, bed.delayeds):
                if sinograms is not None and [each.shape for each in sinograms] != expected:
                    raise ValueError(f"expected {len(expected)} sinograms of {expected[0]}")

    @cached_property
    def prompt_counts(self) -> list[int]:
        """For each scan, over all beds."""
        scans = zip(*(bed.prompts for bed in self.beds), strict=True)
        return [round(sum(each.sum(dtype=float) for each in beds)) for beds in scans]

    @property
    def to_patient(self) -> np.ndarray:
        """The rotation from the scanner's coordinates, those of HFS, to the subject's RAS+."""
        up, inwards = _UP[self.orientation[2:]], _INWARDS[self.orientation[:2]]
        rotation = np.eye(4)
        rotation[:3, :3] = np.transpose([np.cross(up, inwards), up, inwards])
        return rotation


def live_seconds(start_s: float, duration_s: float, half_life_s: float | None) -> float:
    """The decays in a time window, for each becquerel at time 0."""
    return duration_s / (decay_factor(half_life_s, start_s, duration_s) if half_life_s else 1)
