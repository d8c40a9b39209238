"""What a list-mode file says about its scan, whatever the format."""

from dataclasses import dataclass, field, replace
from datetime import datetime, timedelta
from typing import Self

import numpy as np

from lowpet_data.errors import InputError
from lowpet_data.interfile.keys import Keys
from lowpet_data.listmode.shares import Shares, Split
from lowpet_data.segments import segment_table
from lowpet_data.volume import Injection

LEAST_FRACTION = 1e-12  # that a file may claim: an image is divided by it


@dataclass(frozen=True)
class Binning:
    """The sinogram that PETLINK's bin addresses point into.

    address = ((tof x sinograms + sinogram) x views + view) x bins + bin
    """

    bins: int
    views: int
    rings: int
    max_ring_difference: int
    span: int = 1
    tof_bins: int = 1

    @property
    def segment_table(self) -> list[int]:
        """Planes per segment, direct segment first. Real headers can give another span's table."""
        return segment_table(self.rings, self.max_ring_difference, self.span)

    @property
    def sinograms(self) -> int:
        return sum(self.segment_table)


@dataclass(frozen=True)
class BedAcquisition:
    """One bed position's scan.

    `fraction` is the share of the events that decimation has kept, so an image is divided by it.
    `injection` is the full dose's, with its delay counted to `started`. `orientation` is DICOM's
    patient position, such as HFS, where the file gives one.
    """

    duration_s: float
    fraction: float = 1.0
    injection: Injection = field(default_factory=Injection)
    started: datetime | None = None
    branching: float | None = None
    bed_position_mm: float = 0.0
    scanner: str = ""
    binning: Binning | None = None
    orientation: str = ""

    def part(self, split: Split, realization: int) -> Self:
        """What a realisation of this scan is."""
        if isinstance(split, Shares):
            return replace(self, fraction=self.fraction * split.fraction)
        return self.window(*split.span_s(realization))

    def window(self, start_s: float, duration_s: float) -> Self:
        """The shorter scan that begins `start_s` into this one."""
        delay_s = self.injection.delay_s
        return replace(
            self,
            duration_s=duration_s,
            started=self.started and self.started + timedelta(seconds=start_s),
            injection=replace(
                self.injection, delay_s=None if delay_s is None else delay_s + start_s
            ),
        )


def read_fraction(keys: Keys, key: str) -> float:
    fraction = keys.number(key, 1.0)
    if not LEAST_FRACTION <= fraction <= 1:
        raise InputError(f"{keys.path}: '{key}' should be from {LEAST_FRACTION} to 1")
    return fraction


def scaled(injection: Injection, factor: float) -> Injection:
    return replace(injection, activity_bq=injection.activity_bq and injection.activity_bq * factor)


@dataclass(frozen=True, eq=False)
class CrystalPairs:
    """Events of a format that names crystals. `crystals` is [event, side, part of the name],
    and `time_ms` counts from the start of the scan."""

    index: np.ndarray
    delayed: np.ndarray
    crystals: np.ndarray
    time_ms: np.ndarray

    def picked(self, rows: np.ndarray) -> Self:
        return type(self)(*(each[rows] for each in vars(self).values()))

    def by_time(self) -> Self:
        """For files merged from parallel simulations, whose events are in no order."""
        return self.picked(np.argsort(self.time_ms, kind="stable"))
