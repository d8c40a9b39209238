"""The voxels that are projected."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from lowpet_data.errors import InputError
from lowpet_data.scanners import Scanner

MAX_VOXELS = 2**27
MAX_VOXELS_ACROSS = 1024


@dataclass(frozen=True)
class Grid:
    """A box of voxels, indexed [x, y, z] and centred on the scanner's axis."""

    shape: tuple[int, int, int]
    voxel_mm: tuple[float, float, float]
    centre_z_mm: float = 0.0

    @classmethod
    def covering(
        cls,
        scanner: Scanner,
        positions_mm: Sequence[float] = (0.0,),
        *,
        voxel_mm: Sequence[float] | None = None,
        field_of_view_mm: float | None = None,
    ) -> Self:
        """The grid for beds at `positions_mm`: from the first ring's centre to the last one's.

        A single voxel size is for x and y, and the slices are then the scanner's.
        """
        x_mm, *others = voxel_mm or scanner.voxel_mm
        y_mm, z_mm = others or (x_mm, scanner.voxel_mm[2])
        voxel_mm = x_mm, y_mm, z_mm
        width = min(field_of_view_mm or np.inf, scanner.field_of_view_mm)
        low = scanner.ring_z_mm.min() + min(positions_mm)
        high = scanner.ring_z_mm.max() + max(positions_mm)
        extent = np.array([width, width, high - low + scanner.ring_pitch_mm / 2])
        counts = np.maximum(np.ceil(extent / voxel_mm - (0.5, 0.5, 0.01)), 1)
        if not (counts.prod() <= MAX_VOXELS and counts[:2].max() <= MAX_VOXELS_ACROSS):
            raise InputError(
                f"an image of {' x '.join(f'{count:g}' for count in counts)} voxels is over the "
                f"limit of {MAX_VOXELS_ACROSS} across and 2^27 in all: use larger voxels or a "
                "smaller field of view, and check the beds' positions"
            )
        x, y, z = map(int, counts)
        return cls((x, y, z), voxel_mm, float(low + high) / 2)

    @property
    def axes_mm(self) -> list[np.ndarray]:
        """The voxels' centres along x, y and z."""
        centre = 0.0, 0.0, self.centre_z_mm
        return [
            middle + (np.arange(count) - (count - 1) / 2) * size
            for middle, count, size in zip(centre, self.shape, self.voxel_mm, strict=True)
        ]

    @property
    def affine(self) -> np.ndarray:
        affine = np.diag([*self.voxel_mm, 1.0])
        affine[:3, 3] = [axis[0] for axis in self.axes_mm]
        return affine

    def within(self, diameter_mm: float) -> np.ndarray:
        """[x, y]: whether a voxel's centre is in a circle around the axis."""
        x, y, _ = self.axes_mm
        return np.hypot(x[:, None], y) <= diameter_mm / 2
