"""Recognising a subject that a bundle has seen, without keeping its name or its image.

A fingerprint is a hash of the image, and where up to 128 of its small bright and dark spots lie
relative to each other. Most are texture and noise, which a crop, another format or another
reconstruction of the same counts keeps, and which no other subject shares. No voxel's value is
kept. lowpet 0.1.0 stored the hash alone.
"""

import base64
import hashlib
from collections.abc import Collection

import numpy as np
from scipy import ndimage, spatial

from lowpet_data.body import body_mask, tissue_level
from lowpet_data.boxes import bounding_box
from lowpet_data.orientation import to_canonical
from lowpet_data.volume import Volume, finite_or_zero

_HOTTEST_VOXELS = 32
_KEPT_SPOTS, _SEARCHED_SPOTS, _SLABS = 128, 1600, 8
_SCALE_VOXELS = 1.5
# In units of the spots' scale.
_STEP, _REACH = 1 / 8, 0.45


class Fingerprinter:
    """Makes one image's fingerprint, and tells whether others are of the same subject."""

    def __init__(self, reference: Volume) -> None:
        image, self._axes_mm = finite_or_zero(reference.frame(0)), reference.affine[:3, :3]
        self._hash = _hash(to_canonical(image, reference.affine))
        self._image, self._spacing_mm = image, np.array(reference.spacing_mm)
        self._found: dict[int, np.ndarray] = {}

    def fingerprint(self) -> str:
        rung = round(2 * np.log2(_SCALE_VOXELS * self._spacing_mm.prod() ** (1 / 3)))
        spots = self._spots(rung)[:_KEPT_SPOTS].copy()
        # Counted from a corner, and sorted, they tell neither their place nor their strength.
        spots[:, :3] -= spots[:, :3].min(axis=0, initial=np.inf)
        steps = np.unique(np.rint(spots / _STEP).astype("<u2"), axis=0)
        return f"{self._hash}:{rung}:{base64.b64encode(steps.tobytes()).decode()}"

    def is_among(self, fingerprints: Collection[str]) -> bool:
        parts = [each.split(":") for each in fingerprints]
        return any(each[0] == self._hash for each in parts) or any(
            self._shares_spots(*each[1:]) for each in parts if len(each) == 3
        )

    def _shares_spots(self, rung: str, packed: str) -> bool:
        theirs = _STEP * np.frombuffer(base64.b64decode(packed), "<u2").reshape(-1, 4)
        # This asks for 15 of 128, where chance and a common anatomy have given up to 9.
        return _most_coinciding(theirs, self._spots(int(rung))) >= 7 + len(theirs) // 16

    def _spots(self, rung: int) -> np.ndarray:
        """Rows of x, y and z, in units of the scale of 2^(rung / 2) mm, and of 1 if bright."""
        if rung not in self._found:
            scale_mm = 2 ** (rung / 2)
            sigma = scale_mm / self._spacing_mm
            is_resolved = 0.5 < sigma.prod() ** (1 / 3) < 5
            spots = _extrema(self._image, sigma) if is_resolved else np.empty((0, 4))
            spots[:, :3] = spots[:, :3] @ self._axes_mm.T / scale_mm
            self._found[rung] = _spread_out(spots)[:_SEARCHED_SPOTS]
        return self._found[rung]


def _hash(image: np.ndarray) -> str:
    """Of where the hottest voxels are, in order: the same in any unit."""
    values = image.ravel()
    rank = max(values.size - _HOTTEST_VOXELS, 0)
    hottest = np.flatnonzero(values >= np.partition(values, rank)[rank])
    ranked = hottest[np.argsort(values[hottest], kind="stable")]
    return hashlib.sha256(ranked.astype("<i8").tobytes()).hexdigest()[:16]


def _extrema(image: np.ndarray, sigma: np.ndarray) -> np.ndarray:
    """The peaks and pits of the body's detail, strongest first, to a fraction of a voxel."""
    body = body_mask(image)
    if not body.any():
        return np.empty((0, 4))
    box = bounding_box(body, 4)
    fine = ndimage.gaussian_filter(image[box] / tissue_level(image[box]), sigma, output=np.float32)
    once = ndimage.gaussian_filter(fine, 0.7 * sigma)
    twice = ndimage.gaussian_filter(once, 0.7 * sigma)
    # The second difference leaves out the slopes and curves of organs, which subjects share.
    signed = (fine - 2 * once + twice) / np.sqrt(np.maximum(twice, 0.1))
    detail = np.abs(signed)
    is_spot = body[box] & (detail == ndimage.maximum_filter(detail, 3)) & (detail > 1e-4)
    voxels = np.argwhere(is_spot[1:-1, 1:-1, 1:-1]) + 1
    voxels = voxels[np.argsort(-detail[*voxels.T], kind="stable")]
    before, after = (
        np.stack([detail[*(voxels + side * axis).T] for axis in np.eye(3, dtype=int)], 1)
        for side in (-1, 1)
    )
    curvature = np.maximum(2 * detail[*voxels.T][:, None] - before - after, 1e-12)
    return np.column_stack([voxels + (after - before) / (2 * curvature), signed[*voxels.T] > 0])


def _spread_out(spots: np.ndarray) -> np.ndarray:
    """In turns from each slab of the body's length, so that any crop keeps some of the first."""
    if not len(spots):
        return spots
    along = spots[:, np.ptp(spots[:, :3], axis=0).argmax()]
    slabs = along.argsort().argsort() * _SLABS // len(spots)
    turns = np.cumsum(slabs[:, None] == np.arange(_SLABS), axis=0)[np.arange(len(spots)), slabs]
    return spots[np.argsort(turns, kind="stable")]


def _most_coinciding(theirs: np.ndarray, ours: np.ndarray) -> int:
    """How many of `theirs` one shift can bring onto one of `ours` of the same kind."""
    pairs = [ours[ours[:, 3] == kind, None] - theirs[theirs[:, 3] == kind] for kind in (0, 1)]
    shifts = np.concatenate([each.reshape(-1, 4) for each in pairs])
    if not len(shifts):
        return 0
    likely = []
    # Each pair votes for its shift. One of four staggered grids has most true votes in one cell.
    for stagger in (0, 0.25, 0.5, 0.75):
        cells = np.floor(shifts + stagger).astype(np.int64) @ [1 << 40, 1 << 20, 1, 0]
        names, votes = np.unique(cells, return_counts=True)
        likely += [shifts[cells == name].mean(axis=0) for name in names[np.argsort(-votes)[:3]]]
    moved = np.array(likely)[:, None] + theirs
    distances, _ = spatial.KDTree(ours).query(moved, distance_upper_bound=_REACH)
    return int(np.isfinite(distances).sum(axis=1).max())
