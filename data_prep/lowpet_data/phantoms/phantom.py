"""A phantom: the truth that a simulated scan is made from."""

from dataclasses import dataclass

import numpy as np

from lowpet_data.projection import Grid


@dataclass(frozen=True, eq=False)
class Phantom:
    """Images on one grid, indexed [x, y, z] towards the right, the front and the head.

    `activity` is near SUV; a scan scales it to its counts. `anatomy` is a CT in Hounsfield units,
    or for a brain a T1-weighted MR. `organs` indexes `ORGAN_NAMES`, and `lesions` counts from 1.
    `trunk` is the body from the neck to the lower abdomen, where there is such a thing.
    """

    grid: Grid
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
