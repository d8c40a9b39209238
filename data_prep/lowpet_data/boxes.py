"""Boxes of voxels, so that work is done only where the body or a lesion is."""

import numpy as np
from numpy.typing import ArrayLike

Box = tuple[slice, ...]


def bounding_box(mask: np.ndarray, margin: ArrayLike = 0) -> Box:
    """The smallest box around a non-empty 3D mask, grown by `margin` voxels."""
    in_plane = np.asarray(mask.any(axis=2))
    profiles = in_plane.any(axis=1), in_plane.any(axis=0), mask.any(axis=(0, 1))
    tight = tuple(slice(int(on[0]), int(on[-1]) + 1) for on in map(np.flatnonzero, profiles))
    return grown(tight, margin, mask.shape)


def box_of(ends: list[int]) -> Box:
    """From its start and stop along each axis, which is how TorchScript has to give a box."""
    return tuple(map(slice, ends[::2], ends[1::2]))


def grown(box: Box, margin: ArrayLike, shape: tuple[int, ...]) -> Box:
    """`box` grown as far as the image goes, by one `margin` in voxels or by one for each axis."""
    margins = np.broadcast_to(margin, 3).astype(int).tolist()
    return tuple(
        slice(max(side.start - extra, 0), min(side.stop + extra, size))
        for side, extra, size in zip(box, margins, shape, strict=True)
    )


def box_affine(affine: np.ndarray, box: Box) -> np.ndarray:
    """The affine of the part of an image that is in `box`."""
    moved = affine.copy()
    moved[:3, 3] += affine[:3, :3] @ [side.start for side in box]
    return moved
