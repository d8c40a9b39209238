"""An image seen in a phantom's own coordinates, and cylindrical regions in them."""

from dataclasses import asdict, dataclass, replace
from typing import Any, Self

import numpy as np
from scipy import ndimage

from lowpet_data.errors import InputError

_SAMPLES_ACROSS = 48
_SAMPLE_STEP_MM = 0.25


@dataclass(frozen=True)
class Cylinder:
    """A region along the phantom's axis. With no length, it is a circle on the nearest slice."""

    name: str
    centre_mm: tuple[float, float, float]
    diameter_mm: float
    length_mm: float = 0.0

    def points_mm(self) -> np.ndarray:
        """Evenly spread through it, as [line, place along the line, xyz]."""
        across = midpoints(self.diameter_mm, _SAMPLES_ACROSS)
        along = midpoints(self.length_mm, max(1, round(self.length_mm / _SAMPLE_STEP_MM)))
        points = lattice(across, across, along)
        return points[np.hypot(across[:, None], across) <= self.diameter_mm / 2] + self.centre_mm


@dataclass(frozen=True, eq=False)
class View:
    """`pose` takes the phantom's millimetres to the world's; its z is the phantom's axis."""

    data: np.ndarray
    affine: np.ndarray
    pose: np.ndarray

    @classmethod
    def along(cls, data: np.ndarray, affine: np.ndarray, axis: np.ndarray, at: np.ndarray) -> Self:
        x = np.eye(3)[0 if abs(axis[0]) < 0.8 else 1]
        x = (x - axis * (x @ axis)) / np.sqrt(1 - (x @ axis) ** 2)
        pose = np.eye(4)
        pose[:3] = np.column_stack([x, np.cross(axis, x), axis, at])
        return cls(data, affine, pose)

    def moved(self, origin_mm: Any, *, reverse: bool = False) -> Self:
        """With its origin at `origin_mm`, and if asked, turned so that its axis points back."""
        change = np.diag([-1.0, 1, -1, 1] if reverse else [1.0, 1, 1, 1])
        change[:3, 3] = origin_mm
        return replace(self, pose=self.pose @ change)

    def world_mm(self, points_mm: Any) -> np.ndarray:
        return np.asarray(points_mm) @ self.pose[:3, :3].T + self.pose[:3, 3]

    def interpolated(self, points_mm: np.ndarray) -> np.ndarray:
        """For finding things. Zero outside the image."""
        voxels = np.moveaxis(self._voxels(points_mm), -1, 0)
        return ndimage.map_coordinates(self.data, voxels, order=1, mode="grid-constant")

    def values(self, region: Cylinder) -> np.ndarray:
        """The image's own voxel at each of the region's points, as [line, place along the line].

        So voxels count by the share of them that is inside, and no interpolation lowers the noise.
        """
        return self.values_at(region.points_mm(), region.name)

    def values_at(self, points_mm: np.ndarray, name: str) -> np.ndarray:
        voxels = np.rint(self._voxels(points_mm)).astype(int)
        if (voxels < 0).any() or (voxels >= self.data.shape).any():
            raise InputError(
                f"the image ends inside the region '{name}': reconstruct the whole phantom"
            )
        return self.data[*np.moveaxis(voxels, -1, 0)].astype(float)

    def _voxels(self, points_mm: np.ndarray) -> np.ndarray:
        to_voxels = np.linalg.solve(self.affine, self.pose)
        return points_mm @ to_voxels[:3, :3].T + to_voxels[:3, 3]


@dataclass(frozen=True, eq=False)
class Analysis:
    """The figures, and the regions that they come from. `slices_mm` are the heights to draw."""

    phantom: str
    figures: dict[str, Any]
    view: View
    regions: list[Cylinder]
    slices_mm: dict[str, float]
    width_mm: float

    def regions_in_world(self) -> list[dict[str, Any]]:
        """With centres and axes in the image's RAS+ millimetres."""
        axis = self.view.pose[:3, 2].round(4).tolist()
        centres = self.view.world_mm([region.centre_mm for region in self.regions]).round(2)
        return [
            {**asdict(region), "centre_mm": centre, "axis": axis}
            for region, centre in zip(self.regions, centres.tolist(), strict=True)
        ]


def midpoints(length: float, count: int) -> np.ndarray:
    """Of `count` equal parts of a length that is centred on zero."""
    return (np.arange(count) - (count - 1) / 2) * length / count


def lattice(x: Any, y: Any, z: Any) -> np.ndarray:
    """Points, as [x, y, z, xyz]."""
    return np.stack(np.meshgrid(x, y, z, indexing="ij"), axis=-1)


def ball(diameter_mm: float, across: int) -> np.ndarray:
    """Points that fill a sphere around the origin, as [point, xyz]."""
    steps = midpoints(diameter_mm, across)
    points = lattice(steps, steps, steps).reshape(-1, 3)
    return points[np.linalg.norm(points, axis=1) <= diameter_mm / 2]


def on_circle(radius: float, angles: np.ndarray) -> np.ndarray:
    """Points in the plane z = 0, as [..., xyz]."""
    return radius * np.stack([np.cos(angles), np.sin(angles), np.zeros_like(angles)], axis=-1)
