"""Turning an array so that its axes run right, anterior and superior, without a copy."""

import numpy as np
from nibabel import orientations

# From the patient coordinates of DICOM and ITK, and back.
LPS_TO_RAS = np.diag([-1.0, -1.0, 1.0, 1.0])
_RAS = orientations.axcodes2ornt("RAS")


def to_canonical(image: np.ndarray, affine: np.ndarray) -> np.ndarray:
    return orientations.apply_orientation(image, _orientation(affine))


def canonical_affine(affine: np.ndarray, shape: tuple[int, ...]) -> np.ndarray:
    return affine @ orientations.inv_ornt_aff(_orientation(affine), shape)


def canonical_spacing_mm(affine: np.ndarray) -> np.ndarray:
    spacing = np.linalg.norm(affine[:3, :3], axis=0)
    return np.where(spacing > 0, spacing, 1)[np.argsort(_orientation(affine)[:, 0])]


def _orientation(affine: np.ndarray) -> np.ndarray:
    orientation = orientations.io_orientation(affine)
    # A single slice can come with no thickness, and so with no third direction.
    return _RAS if np.isnan(orientation).any() else orientation
