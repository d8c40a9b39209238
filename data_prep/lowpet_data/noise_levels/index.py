"""Every patch of a cohort's low-dose scans, measured and binned."""

import csv
from collections.abc import Sequence
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Self

import numpy as np

from lowpet_data.body import body_mask
from lowpet_data.cohort import Scan
from lowpet_data.formats import read_volume
from lowpet_data.noise_levels.bins import BIN_NAMES, NoiseBins
from lowpet_data.noise_levels.counts import counts_per_unit
from lowpet_data.noise_levels.patches import PATCH_SIZE, Patches, measure_patches, patch_corners
from lowpet_data.text.json_files import write_json


@dataclass(frozen=True, eq=False)
class PatchIndex:
    """`estimate_factor` brings `counts_per_unit`'s estimate to the scale of the known counts."""

    patches: dict[Scan, Patches]
    bins: NoiseBins
    estimate_factor: float

    @classmethod
    def build(cls, scans: Sequence[Scan], *, size: int = PATCH_SIZE) -> Self:
        """One image is in memory at a time."""
        patches = {}
        ratios: list[float] = []
        for scan in sorted(scans, key=lambda scan: not scan.counts):  # known counts first
            volume = read_volume(scan.image)
            image = volume.data
            mask = (
                read_volume(scan.mask).on_grid_of(volume).data > 0
                if scan.mask
                else body_mask(image)
            )
            scale = counts_per_unit(image, scan.counts, estimate_factor=_typical(ratios))
            if scan.counts and scale:
                ratios.append(scale / counts_per_unit(image))
            corners = patch_corners(mask, size=size, stride=size // 2)
            patches[scan] = measure_patches(image, scale, corners, size=size)
        ordered = {scan: patches[scan] for scan in scans}
        return cls(ordered, NoiseBins.fit(patches.values()), _typical(ratios))

    def write(self, folder: Path) -> None:
        """Write `patches.csv` and `noise_bins.json`. Bins are numbered from 1, as in the paper."""
        columns = ["image", "x", "y", "z", "size", "noise_level", "lumpiness", "bin"]
        with (folder / "patches.csv").open("w", newline="", encoding="utf-8") as file:
            writer = csv.writer(file)
            writer.writerow(columns)
            for scan, patches in self.patches.items():
                # The leading ./ keeps a subject's name from being a spreadsheet's formula.
                image = "./" + Path(*scan.image.parts[-2:]).as_posix()
                figures = zip(patches.noise_level, patches.lumpiness, strict=True)
                rows = zip(patches.corners, figures, self.bins.assign(patches), strict=True)
                writer.writerows(
                    [image, *corner, patches.size, f"{level:.5g}", f"{lumpiness:.5g}", kind + 1]
                    for corner, (level, lumpiness), kind in rows
                )
        summary = {**asdict(self.bins), "estimate_factor": self.estimate_factor, "bins": BIN_NAMES}
        write_json(summary, folder / "noise_bins.json")


def _typical(ratios: list[float]) -> float:
    return float(np.median(ratios)) if ratios else 1.0
