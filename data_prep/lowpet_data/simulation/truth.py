"""A phantom's images on the reconstruction's grid."""

from typing import Literal

import numpy as np
from scipy import ndimage

from lowpet_data.phantoms import Phantom
from lowpet_data.projection import Grid
from lowpet_data.volume import BQ_PER_ML, Volume

MaskRegion = Literal["trunk", "body"]
END_SHARE = 0.05


def truth_volumes(
    phantom: Phantom, grid: Grid, mask: MaskRegion, rng: np.random.Generator
) -> dict[str, Volume]:
    """The true activity, mask, lesion and organ labels, and a CT or MR with its own noise.

    The `trunk` mask leaves out the slices at each end, where the scanner sees almost nothing.
    """
    shares = _overlaps(phantom.grid, grid)
    inside = _averaged(phantom.trunk if mask == "trunk" else phantom.body, shares) > 0.5
    if mask == "trunk" and (ends := round(END_SHARE * grid.shape[2])):
        inside[..., :ends] = inside[..., -ends:] = False
    air = float(phantom.anatomy.min())
    anatomy = _averaged(phantom.anatomy - air, shares) + air
    anatomy += (12 if air else 0.015) * rng.standard_normal(grid.shape, np.float32)
    organs = phantom.organs[np.ix_(*(share.argmax(axis=1) for share in shares))]
    return {
        "truth": Volume(_averaged(phantom.activity, shares), grid.affine, BQ_PER_ML),
        "mask": Volume(inside.astype(np.uint8), grid.affine),
        "lesions": Volume(_lesion_labels(phantom.lesions, shares), grid.affine),
        "organs": Volume(organs, grid.affine),
        "anatomy": Volume(anatomy, grid.affine),
    }


def on_grid(image: np.ndarray, fine: Grid, coarse: Grid) -> np.ndarray:
    """The mean over each coarse voxel."""
    return _averaged(image, _overlaps(fine, coarse))


def _overlaps(fine: Grid, coarse: Grid) -> list[np.ndarray]:
    """For each axis, [coarse, fine]: the share of a coarse voxel that a fine one fills."""
    shares = []
    for small, step, large, size in zip(
        fine.axes_mm, fine.voxel_mm, coarse.axes_mm, coarse.voxel_mm, strict=True
    ):
        apart = np.abs(large[:, None] - small)
        shares.append((np.clip((size + step) / 2 - apart, 0, step) / size).astype(np.float32))
    return shares


def _averaged(image: np.ndarray, shares: list[np.ndarray]) -> np.ndarray:
    for share in shares:
        image = np.tensordot(image.astype(np.float32, copy=False), share, axes=(0, 1))
    return image


def _lesion_labels(lesions: np.ndarray, shares: list[np.ndarray]) -> np.ndarray:
    """Voxels that a lesion half fills. One smaller than a voxel keeps the voxel it fills most."""
    labels = np.zeros([len(share) for share in shares], np.uint8)
    for label, box in enumerate(ndimage.find_objects(lesions), start=1):
        if box is None:
            continue
        near = [share[:, part] for share, part in zip(shares, box, strict=True)]
        cover = _averaged(lesions[box] == label, near)
        if most := cover.max():
            labels[cover >= min(0.5, most)] = label
    return labels
