"""A cohort in memory: scans, and each low-dose scan paired with its reference."""

from collections.abc import Collection
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, Self, TypeVar

from lowpet_data.errors import InputError

# Given on any of a subject's rows, these hold for its other rows too.
SUBJECT_IMAGES = ("mask", "lesions", "anatomy", "noise_free")
Image = TypeVar("Image", bound=Any)


@dataclass(frozen=True)
class Scan:
    """One row of the table. Paths are absolute. `row` is its number in a spreadsheet."""

    subject: str
    fraction: float
    image: Path
    realization: int = 0
    counts: float | None = None
    nested: bool = True
    mask: Path | None = None
    lesions: Path | None = None
    anatomy: Path | None = None
    noise_free: Path | None = None
    row: int = field(default=0, compare=False)

    @property
    def odds(self) -> float:
        """Its events that the reference shares, over the reference's others."""
        return self.fraction / (1 - self.fraction) if self.nested else 0.0

    @property
    def target_noise(self) -> float:
        """The variance of its independent target over its own, taking variance as 1 / counts."""
        return self.odds if self.nested else self.fraction


@dataclass(frozen=True)
class Pair:
    """A low-dose scan and its subject's full-dose scan."""

    low: Scan
    full: Scan


def independent_target(low: Image, full: Image, odds: Any) -> Image:
    """The image of the counts that `low` lacks: (full - f x low) / (1 - f), for its `Scan.odds`.

    Its noise is independent of the input's, so it does not reward keeping noise. The images are
    arrays or tensors.
    """
    return full + odds * (full - low)


@dataclass(frozen=True)
class Cohort:
    """Every subject has one scan at fraction 1, and each of its rows has its mask and the like."""

    table: Path
    scans: tuple[Scan, ...]

    @property
    def subjects(self) -> list[str]:
        return list(dict.fromkeys(scan.subject for scan in self.scans))

    def pairs(self) -> list[Pair]:
        full = {scan.subject: scan for scan in self.scans if scan.fraction == 1}
        return [Pair(scan, full[scan.subject]) for scan in self.scans if scan.fraction < 1]

    def require_pairs(self) -> None:
        if not self.pairs():
            raise InputError(
                f"{self.table} has no low-dose image: add rows with a fraction below 1"
            )

    def subset(self, subjects: Collection[str]) -> Self:
        return replace(self, scans=tuple(scan for scan in self.scans if scan.subject in subjects))


def raise_faults(table: Path, faults: list[tuple[int, str]]) -> None:
    """Report every (row, fault) at once, if there are any."""
    lines = [f"row {row}: {fault}" for row, fault in sorted(faults)]
    if len(lines) > 1:
        raise InputError("\n  ".join([f"{table} has {len(lines)} faults:", *lines]))
    if lines:
        raise InputError(f"{table}, {lines[0]}")
