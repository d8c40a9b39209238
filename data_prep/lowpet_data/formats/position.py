"""Geometry for formats that give only a voxel size and how the subject lay.

Their voxels run to the right and down, as seen from the foot of the bed, and then out of the
gantry. A subject whose position is not given is taken to lie head first and supine.
"""

from collections.abc import Sequence

import numpy as np

from lowpet_data.errors import InputError

# The subject's directions along x, y and z, for each of DICOM's patient positions.
_AXES = {
    "HFS": "LPI",
    "HFP": "RAI",
    "HFDR": "PRI",
    "HFDL": "ALI",
    "FFS": "RPS",
    "FFP": "LAS",
    "FFDR": "ARS",
    "FFDL": "PLS",
}
_DIRECTIONS = dict(zip("RASLPI", np.vstack([np.eye(3), -np.eye(3)]), strict=True))
# In the order of ECAT's codes, from 0, and of microPET's, from 1.
CTI_POSITIONS = ("FFP", "HFP", "FFS", "HFS", "FFDR", "HFDR", "FFDL", "HFDL")


def scanner_affine(position: str, spacing_mm: Sequence[float], first_mm: np.ndarray) -> np.ndarray:
    """`first_mm` is the first voxel's place along the image's own axes."""
    if not min(spacing_mm) > 0:
        raise InputError(f"its header gives a voxel size of {list(spacing_mm)} mm")
    affine, directions = np.eye(4), _directions(position)
    affine[:3, :3], affine[:3, 3] = directions * spacing_mm, directions @ first_mm
    return affine


def centred_mm(shape: Sequence[int], spacing_mm: Sequence[float]) -> np.ndarray:
    """The first voxel's place in an image that is centred on the origin."""
    return -(np.array(shape[:3]) - 1) / 2 * spacing_mm


def position_of(affine: np.ndarray) -> str:
    """The patient position that gives these axes, or empty if none does."""
    directions = affine[:3, :3] / np.linalg.norm(affine[:3, :3], axis=0)
    return next(
        (name for name in _AXES if np.allclose(_directions(name), directions, atol=1e-4)), ""
    )


def _directions(position: str) -> np.ndarray:
    return np.column_stack([_DIRECTIONS[letter] for letter in _AXES.get(position, _AXES["HFS"])])
