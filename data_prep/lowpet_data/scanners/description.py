"""Scanners from the few numbers on a data sheet: the presets, and users' JSON files."""

import math
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from lowpet_data.errors import InputError
from lowpet_data.scanners.scanner import Scanner
from lowpet_data.text.json_files import read_json

MAX_COUNT = 2048  # of rings, crystals per ring or anything else that is counted
LENGTHS_MM = (0.01, 5000.0)
AFFORDABLE_BINS = 2**26


@dataclass(frozen=True, kw_only=True)
class Description:
    """The keys of a scanner's JSON file. Zero stands for a value that was left out.

    Seen from the feet of a head-first supine subject, crystal 0 is at the top and the numbers run
    clockwise. Ring 0 is at the head's end.
    """

    rings: int
    ring_pitch_mm: float
    crystals_per_ring: int
    diameter_mm: float
    flat_blocks: int = 0
    crystal_pitch_mm: float = 0.0
    gap_every: int = 0
    rings_per_block: int = 0
    block_gap_mm: float = 0.0
    radial_bins: int = 0
    max_ring_difference: int = 0
    span: int = 0
    field_of_view_mm: float = 0.0
    fwhm_mm: float = 0.0
    voxel_mm: float = 0.0

    def scanner(self, name: str) -> Scanner:
        live = np.ones((self.rings, self.crystals_per_ring), bool)
        if self.gap_every:
            live[:, :: self.gap_every] = False
        ring = np.arange(self.rings)
        z = ring * self.ring_pitch_mm
        if self.block_gap_mm and not self.rings_per_block:
            raise InputError("block_gap_mm needs rings_per_block")
        z = z + ring // (self.rings_per_block or self.rings) * self.block_gap_mm
        return self.with_crystals(name, self._outline_mm(), z[-1] / 2 - z, live)

    def with_crystals(self, name: str, xy: np.ndarray, z: np.ndarray, live: np.ndarray) -> Scanner:
        """A scanner with these crystals, and defaults in place of what was left out."""
        radial_bins = self.radial_bins or self.crystals_per_ring // 3 * 2 + 1
        covered_mm = self.diameter_mm * np.sin(np.pi * (radial_bins // 2) / self.crystals_per_ring)
        pitch_mm = np.pi * self.diameter_mm / self.crystals_per_ring
        voxel_mm = self.voxel_mm or round(pitch_mm / 2, 2)
        return Scanner(
            name=name,
            crystal_xy_mm=xy,
            ring_z_mm=z,
            live=live,
            radial_bins=radial_bins,
            max_ring_difference=self.max_ring_difference or self.rings - 1,
            span=self.span or self._affordable_span(radial_bins),
            field_of_view_mm=self.field_of_view_mm or float(covered_mm),
            fwhm_mm=self.fwhm_mm or pitch_mm,
            voxel_mm=(voxel_mm, voxel_mm, self.ring_pitch_mm / 2),
        )

    def _affordable_span(self, radial_bins: int) -> int:
        uncompressed = self.rings**2 * self.crystals_per_ring // 2 * radial_bins
        if uncompressed <= AFFORDABLE_BINS:
            return 1
        return 2 * math.ceil(uncompressed / AFFORDABLE_BINS) + 1  # span s leaves 2/s of the planes

    def _outline_mm(self) -> np.ndarray:
        blocks = self.flat_blocks or self.crystals_per_ring
        per_block, rest = divmod(self.crystals_per_ring, blocks)
        if rest or blocks < 3:
            raise InputError("flat_blocks must be 3 or more, and divide crystals_per_ring")
        widest_mm = self.diameter_mm * np.tan(np.pi / blocks) / per_block
        if self.crystal_pitch_mm > widest_mm:
            raise InputError(f"crystal_pitch_mm cannot be over {widest_mm:.3f}: blocks overlap")
        block, place = np.divmod(np.arange(self.crystals_per_ring), per_block)
        middle = (per_block - 1) / 2
        along_mm = (place - middle) * (self.crystal_pitch_mm or widest_mm)
        angle = 2 * np.pi * (block * per_block + middle) / self.crystals_per_ring
        points = (1j * self.diameter_mm / 2 - along_mm) * np.exp(1j * angle)
        return np.stack([points.real, points.imag], axis=1)


def read_description(path: Path) -> Scanner:
    fields = read_json(path)
    try:
        return _checked(fields).scanner(path.stem)
    except InputError as error:
        raise InputError(f"{path}: {error}") from None


def _checked(fields: dict[str, Any]) -> Description:
    kinds = Description.__annotations__
    for key, value in fields.items():
        if key not in kinds:
            raise InputError(f"unknown key '{key}': the keys are {', '.join(kinds)}")
        whole = kinds[key] is int
        low, high = (1, MAX_COUNT) if whole else LENGTHS_MM
        if type(value) not in (int, float) or not low <= value <= high or (whole and value % 1):
            kind = "a whole number" if whole else "a number"
            raise InputError(f"{key} must be {kind} from {low:g} to {high:g}, not {value!r}")
    if missing := [key for key in kinds if key not in fields and not hasattr(Description, key)]:
        raise InputError(f"add {', '.join(missing)}")
    return Description(**{key: kinds[key](value) for key, value in fields.items()})


PRESETS = {
    name: Description(**fields).scanner(name)
    for name, fields in read_json(Path(__file__).with_name("presets.json")).items()
}
