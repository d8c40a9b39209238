"""Geometry for formats that give only a voxel size and how the subject lay.

Their voxels run to the right and down, as seen from the foot of the bed, and then out of the
gantry. A subject whose position is not given is taken to lie head first and supine.
"""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from nibabel import orientations

from lowpet_data.errors import InputError
from lowpet_data.volume import Volume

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


def scanner_affine(
    position: str,
    spacing_mm: Sequence[float],
    first_mm: np.ndarray,
    axes: Sequence[int] = (0, 1, 2),
) -> np.ndarray:
    """`first_mm` is the first voxel's place along the image's own axes.

    `axes` says which of the scanner's those are, for an image that is not in transverse slices.
    """
    if not min(spacing_mm) > 0:
        raise InputError(f"its header gives a voxel size of {list(spacing_mm)} mm")
    affine, directions = np.eye(4), _directions(position)[:, axes]
    affine[:3, :3], affine[:3, 3] = directions * spacing_mm, directions @ first_mm
    return affine


def centred_mm(shape: Sequence[int], spacing_mm: Sequence[float]) -> np.ndarray:
    """The first voxel's place in an image that is centred on the origin."""
    return -(np.array(shape[:3]) - 1) / 2 * spacing_mm


def first_voxel_mm(volume: Volume) -> np.ndarray:
    """The first voxel's place along the image's own axes."""
    return np.linalg.solve(volume.affine[:3, :3], volume.affine[:3, 3]) * volume.spacing_mm


def written_position(volume: Volume) -> str:
    return volume.source.position if volume.source and volume.source.position in _AXES else "HFS"


def on_scanner_axes(volume: Volume) -> tuple[Volume, list[list[int]]]:
    """A view with its axes flipped and swapped to fit its position, and the way back."""
    own = orientations.io_orientation(volume.affine)
    wanted = orientations.axcodes2ornt(_AXES[written_position(volume)])
    there = orientations.ornt_transform(own, wanted)
    turned = replace(
        volume,
        data=orientations.apply_orientation(volume.data, there),
        affine=volume.affine @ orientations.inv_ornt_aff(there, volume.data.shape),
    )
    return turned, orientations.ornt_transform(wanted, own).astype(int).tolist()


def in_noted_order(data: np.ndarray, order: np.ndarray) -> np.ndarray:
    """Take the way back within the array's own memory, so that each frame stays contiguous."""
    view = orientations.apply_orientation(data, order)
    if view.flags.f_contiguous:
        return view
    result = data.reshape(view.shape, order="F")
    for frame in np.ndindex(data.shape[3:]):
        result[..., *frame] = view[..., *frame].copy(order="F")
    return result


def _directions(position: str) -> np.ndarray:
    return np.column_stack([_DIRECTIONS[letter] for letter in _AXES.get(position, _AXES["HFS"])])
