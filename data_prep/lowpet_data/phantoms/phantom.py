"""A phantom: the truth that a simulated scan is made from."""

from dataclasses import dataclass

import numpy as np

WATER_MU_PER_MM = 0.0096


@dataclass(frozen=True)
class Lattice:
    """The voxels that a phantom is drawn on. `centre_z_mm` picks an axial section of it."""

    shape: tuple[int, int, int]
    voxel_mm: tuple[float, float, float]
    centre_z_mm: float = 0.0

    def axes_mm(self) -> list[np.ndarray]:
        """The voxel centres along x, y and z, from the phantom's middle."""
        return [
            ((np.arange(count) - (count - 1) / 2) * step + centre).astype(np.float32)
            for count, step, centre in zip(
                self.shape, self.voxel_mm, (0, 0, self.centre_z_mm), strict=True
            )
        ]


@dataclass(frozen=True, eq=False)
class Phantom:
    """Images on one lattice, indexed [x, y, z] towards the right, the front and the head.

    `activity` is near SUV; a scan scales it to its counts. `anatomy` is a CT in Hounsfield units,
    or for a brain a T1-weighted MR. `organs` indexes `ORGAN_NAMES`, and `lesions` counts from 1.
    `trunk` is the body from the neck to the lower abdomen, where there is such a thing.
    """

    lattice: Lattice
    activity: np.ndarray
    mu_per_mm: np.ndarray
    anatomy: np.ndarray
    organs: np.ndarray
    lesions: np.ndarray
    trunk: np.ndarray
    tracer: str = ""

    @property
    def body(self) -> np.ndarray:
        return self.organs > 0
