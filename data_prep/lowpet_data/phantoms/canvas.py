"""Painting solids, one over another, into a posed and warped body."""

from collections.abc import Collection, Iterable
from dataclasses import dataclass
from typing import Self

import numba
import numpy as np

from lowpet_data.boxes import Box
from lowpet_data.phantoms.fields import log_uniform, smooth_field
from lowpet_data.phantoms.phantom import Phantom
from lowpet_data.phantoms.solids import Solid
from lowpet_data.phantoms.tissues import ORGAN_NAMES, Tissue
from lowpet_data.projection import Grid

FAR = 1e4
STRIDE = 4


@dataclass(frozen=True, eq=False)
class Region:
    """A signed distance, negative inside, over a box of the canvas."""

    box: Box
    distance: np.ndarray

    def cut(self, distance: np.ndarray) -> Self:
        """The part of this region where `distance` is negative too."""
        return type(self)(self.box, np.maximum(self.distance, distance))


class Canvas:
    """A phantom in the making.

    Solids are given in a template's coordinates. `pose` takes millimetres to those, and
    `warps`, as (amplitude, sigma) in the template's units, bend the body and its organs.
    """

    def __init__(
        self,
        grid: Grid,
        tissues: dict[str, Tissue],
        rng: np.random.Generator,
        *,
        pose: np.ndarray | None = None,
        warps: Iterable[tuple[float, float]] = (),
        mr: bool = False,
    ) -> None:
        pose = np.eye(4) if pose is None else pose
        self.grid, self.tissues, self.rng, self.mr = grid, tissues, rng, mr
        self.units_per_mm = float(abs(np.linalg.det(pose))) ** (1 / 3)
        self.voxel = float(np.mean(grid.voxel_mm)) * self.units_per_mm
        x, y, z = np.ix_(*(axis.astype(np.float32) for axis in grid.axes_mm))
        self.points = np.empty((3, *grid.shape), np.float32)
        for coordinate, (a, b, c, shift) in zip(self.points, pose[:3].tolist(), strict=True):
            np.add(a * x + b * y + shift, c * z, out=coordinate)
        for amplitude, sigma in warps:
            for coordinate in self.points:
                coordinate += amplitude * smooth_field(grid, sigma / self.units_per_mm, rng)
        self._sparse = self.points[:, ::STRIDE, ::STRIDE, ::STRIDE].copy()
        self._layers = np.zeros((3, *grid.shape), np.float32)
        self.activity, self.mu_per_mm, self.anatomy = self._layers
        self.anatomy[:] = 0 if mr else -1000
        self.organs = np.zeros(grid.shape, np.uint8)
        self.lesions = np.zeros(grid.shape, np.uint8)

    def region(self, *solids: Solid, blend: float = 0, reach: float = 0) -> Region:
        """The union of `solids`, with distances that hold up to `reach` outside it."""
        found = [(solid, self._box_around(solid, reach + blend)) for solid in solids]
        seen = [(solid, bounds) for solid, bounds in found if bounds is not None]
        if not seen:
            return Region(_box((0, 0, 0), (0, 0, 0)), np.zeros((0, 0, 0), np.float32))
        first = np.min([low for _, (low, _) in seen], axis=0)
        last = np.max([high for _, (_, high) in seen], axis=0)
        distance = np.full(last - first, FAR, np.float32)
        for solid, (low, high) in seen:
            part = distance[_box(low - first, high - first)]
            solid.merge_into(part, self.points[:, *_box(low, high)], blend)
        return Region(_box(first, last), distance)

    def coordinates(self, region: Region) -> np.ndarray:
        return self.points[:, *region.box]

    def paint(
        self,
        region: Region,
        organ: str,
        *,
        grow: float = 0,
        gain: float = 1,
        onto: Collection[str] = ORGAN_NAMES,
    ) -> None:
        """Fill `region`, grown by `grow`, with `gain` times an organ's uptake, over `onto` only.

        Edge voxels are mixed by the share that the region covers.
        """
        tissue = self.tissues[organ]
        values = gain * tissue.suv, tissue.mu_per_mm, tissue.t1 if self.mr else tissue.hounsfield
        _paint(
            self._layers[:, *region.box],
            self.organs[region.box],
            region.distance,
            float(grow),
            self.voxel,
            np.array(values, np.float32),
            ORGAN_NAMES.index(organ),
            np.array([name in onto for name in ORGAN_NAMES]),
        )

    def add(
        self, organ: str, *solids: Solid, gain: float = 1, onto: Collection[str] = ORGAN_NAMES
    ) -> None:
        self.paint(self.region(*solids), organ, gain=gain, onto=onto)

    def add_texture(self, resolution_mm: float, strength: float) -> None:
        """Make each organ but the fluids uneven in its own way, at three scales."""
        fluid = np.isin(ORGAN_NAMES, ("bladder", "blood", "urine", "gall", "water"))
        exponent = np.zeros(self.grid.shape, np.float32)
        for low, high, share in ((0.25, 0.6, 0.7), (0.6, 1.6, 1), (1.6, 6, 1)):
            sigma_mm = resolution_mm * log_uniform(self.rng, low, high)
            field = smooth_field(self.grid, sigma_mm, self.rng)
            weights = (
                strength * share * self.rng.uniform(0.2, 1) * self.rng.uniform(0.1, 1.3, len(fluid))
            )
            field *= np.where(fluid, 0, weights).astype(np.float32)[self.organs]
            exponent += field
        self.activity *= np.exp(exponent, out=exponent)

    def finish(self, tracer: str = "", trunk_z: tuple[float, float] = (-FAR, FAR)) -> Phantom:
        height = self.points[2]
        trunk = (self.organs > 0) & (height > trunk_z[0]) & (height < trunk_z[1])
        images = self.activity, self.mu_per_mm, self.anatomy, self.organs, self.lesions
        return Phantom(self.grid, *images, trunk, tracer)

    def _box_around(self, solid: Solid, reach: float) -> tuple[np.ndarray, np.ndarray] | None:
        # The warp has no inverse, so look the solid up among every few voxels' coordinates.
        margin = reach + STRIDE * max(self.grid.voxel_mm) * self.units_per_mm
        near = np.ones(self._sparse.shape[1:], bool)
        for coordinate, low, high in zip(self._sparse, *solid.corners(), strict=True):
            near &= (coordinate > float(low - margin)) & (coordinate < float(high + margin))
        if not near.any():
            return None
        hits = [np.flatnonzero(near.any(axis=others)) for others in ((1, 2), (0, 2), (0, 1))]
        first, last = np.array([(hit[0], hit[-1] + 1) for hit in hits]).T * STRIDE
        return np.maximum(first - 1, 0), np.minimum(last, self.grid.shape)


def _box(low: Iterable[int], high: Iterable[int]) -> Box:
    return tuple(map(slice, low, high))


# One signature for boxes of any layout, or Numba would compile once for each.
@numba.njit("(f4[:,:,:,:], u1[:,:,:], f4[:,:,:], f8, f8, f4[:], i8, b1[:])", cache=True)
def _paint(
    layers: np.ndarray,
    organs: np.ndarray,
    distance: np.ndarray,
    grow: float,
    voxel: float,
    values: np.ndarray,
    label: int,
    allowed: np.ndarray,
) -> None:
    edge = grow + voxel / 2
    for i in range(distance.shape[0]):
        for j in range(distance.shape[1]):
            for k in range(distance.shape[2]):
                if distance[i, j, k] < edge and allowed[organs[i, j, k]]:
                    cover = min((edge - distance[i, j, k]) / voxel, 1.0)
                    for n in range(3):
                        layers[n, i, j, k] += cover * (values[n] - layers[n, i, j, k])
                    if cover >= 0.5:
                        organs[i, j, k] = label
