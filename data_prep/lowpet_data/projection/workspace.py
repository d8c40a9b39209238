"""What the projectors of one scanner and one grid share, whatever their beds and slices."""

from collections import defaultdict
from dataclasses import replace
from functools import cached_property
from weakref import WeakValueDictionary

import numpy as np

from lowpet_data.projection.grid import Grid
from lowpet_data.projection.matrices import Rows, transaxial_factor
from lowpet_data.projection.vectors import aligned_zeros
from lowpet_data.scanners import Scanner


class Workspace:
    """It can take hundreds of megabytes, so it is filled on first use and goes with its users."""

    def __init__(self, scanner: Scanner, one_slice: Grid) -> None:
        self._scanner, self._one_slice = scanner, one_slice
        self._spare: dict[tuple[str, tuple[int, ...]], list[np.ndarray]] = defaultdict(list)

    @cached_property
    def transaxial(self) -> Rows:
        return transaxial_factor(self._scanner, self._one_slice)

    def take(self, purpose: str, *shape: int) -> np.ndarray:
        """An array as it was given back, or zeros. Fresh memory costs as much as a projection."""
        try:
            return self._spare[purpose, shape].pop()
        except IndexError:
            return aligned_zeros(*shape)

    def give_back(self, purpose: str, *arrays: np.ndarray) -> None:
        for array in arrays:
            self._spare[purpose, array.shape].append(array)


_in_use: WeakValueDictionary[tuple[Scanner, Grid], Workspace] = WeakValueDictionary()


def workspace_for(scanner: Scanner, grid: Grid) -> Workspace:
    key = scanner, replace(grid, shape=(*grid.shape[:2], 1), centre_z_mm=0.0)
    return _in_use.setdefault(key, Workspace(*key))
