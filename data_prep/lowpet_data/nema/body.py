"""The filled body of a phantom, and the directions that could be its axis."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from nibabel.affines import apply_affine, voxel_sizes
from scipy import ndimage

from lowpet_data.body import tissue_level
from lowpet_data.boxes import bounding_box, box_affine
from lowpet_data.nema.regions import View

_WALL_COSINE = 0.3
_MOST_WALL_VOXELS = 20_000
_DIRECTIONS = 300
_SAME_DIRECTION = np.cos(np.radians(3))
# Closer to an axis of the image than this, the phantom is measured along that axis.
_UNTILTED = np.cos(np.radians(0.5))


@dataclass(frozen=True, eq=False)
class Body:
    """The largest connected volume above half of the typical filled value, which is `level`."""

    data: np.ndarray
    affine: np.ndarray
    mask: np.ndarray
    level: float

    @classmethod
    def find(cls, data: np.ndarray, affine: np.ndarray) -> Self | None:
        smooth = ndimage.uniform_filter(data, 3)
        level = tissue_level(smooth)
        if not level:
            return None
        for _ in range(4):
            level = float(np.median(smooth[smooth > level / 2]))
        labels, _ = ndimage.label(smooth > level / 2)
        largest = np.bincount(labels[labels > 0]).argmax()
        return cls(data, affine, labels == largest, level)

    @property
    def volume_ml(self) -> float:
        return np.count_nonzero(self.mask) * abs(np.linalg.det(self.affine[:3, :3])) / 1000

    def views(self, *, blur_mm: float, margin_mm: float) -> list[View]:
        """The blurred surroundings, in units of `level`, along each direction that could be the
        axis. Each has its origin at the body's centre."""
        spacing = voxel_sizes(self.affine)
        box = bounding_box(self.mask, np.ceil(margin_mm / spacing))
        affine = box_affine(self.affine, box)
        smooth = ndimage.gaussian_filter(self.data[box], blur_mm / spacing, mode="nearest")
        smooth /= np.median(smooth[self.mask[box]])
        centre = apply_affine(affine, np.argwhere(self.mask[box]).mean(axis=0))
        axes = _axes(_surface_normals(smooth, affine), affine[:3, :3].T / spacing[:, None])
        return [View.along(smooth, affine, axis, centre) for axis in axes]


def _surface_normals(smooth: np.ndarray, affine: np.ndarray) -> np.ndarray:
    surface = np.argwhere(np.abs(smooth[2:-2, 2:-2, 2:-2] - 0.5) < 0.2) + 2
    surface = surface[:: 1 + len(surface) // _MOST_WALL_VOXELS]

    def rise(step: np.ndarray) -> np.ndarray:
        return smooth[*(surface + step).T] - smooth[*(surface - step).T]

    # Plain central differences flatten the slope along thick slices, which tilts the axis.
    slopes = [8 * rise(step) - rise(2 * step) for step in np.eye(3, dtype=int)]
    normals = np.column_stack(slopes) @ np.linalg.inv(affine[:3, :3])
    lengths = np.linalg.norm(normals, axis=1)
    return normals[lengths > 0] / lengths[lengths > 0, None]


def _axes(normals: np.ndarray, image_axes: np.ndarray) -> list[np.ndarray]:
    """Both phantoms are extruded shapes: their walls' normals are at right angles to the axis."""
    heights = (np.arange(_DIRECTIONS) + 0.5) / _DIRECTIONS
    turns = np.pi * (3 - np.sqrt(5)) * np.arange(_DIRECTIONS)
    radii = np.sqrt(1 - heights**2)
    directions = np.column_stack([radii * np.cos(turns), radii * np.sin(turns), heights])
    most_walls = directions[(np.abs(normals @ directions.T) < _WALL_COSINE / 2).sum(0).argmax()]
    axes: list[np.ndarray] = []
    for axis in [most_walls, *np.linalg.eigh(normals.T @ normals)[1].T]:
        for _ in range(20):
            weights = np.maximum(1 - (normals @ axis / _WALL_COSINE) ** 2, 0) ** 2
            axis = np.linalg.eigh((normals.T * weights) @ normals)[1][:, 0]
        nearest = image_axes[np.abs(image_axes @ axis).argmax()]
        axis = nearest if abs(nearest @ axis) > _UNTILTED else axis
        if all(abs(axis @ other) < _SAME_DIRECTION for other in axes):
            axes.append(axis * np.sign(axis[np.abs(axis).argmax()]))
    return axes
