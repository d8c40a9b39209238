"""Boxes of voxels, so that work is done only where the body or a lesion is."""

import numpy as np

Box = tuple[slice, ...]


def bounding_box(mask: np.ndarray, margin: int = 0) -> Box:
    """The smallest box around a non-empty 3D mask, grown by `margin` voxels."""
    in_plane = np.asarray(mask.any(axis=2))
    profiles = in_plane.any(axis=1), in_plane.any(axis=0), mask.any(axis=(0, 1))
    tight = tuple(slice(int(on[0]), int(on[-1]) + 1) for on in map(np.flatnonzero, profiles))
    return grown(tight, margin, mask.shape)


def grown(box: Box, margin: int, shape: tuple[int, ...]) -> Box:
    """`box` with `margin` more voxels on every side, as far as the image goes."""
    return tuple(
        slice(max(side.start - margin, 0), min(side.stop + margin, size))
        for side, size in zip(box, shape, strict=True)
    )
