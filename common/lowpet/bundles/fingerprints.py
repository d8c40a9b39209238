"""Recognising a subject that a bundle has seen, without keeping its name."""

import hashlib

import numpy as np

from lowpet_data.orientation import to_canonical
from lowpet_data.volume import Volume

_HOTTEST_VOXELS = 32


def fingerprint(reference: Volume) -> str:
    """A hash of where the hottest voxels are, in order: the same in any unit and axis order."""
    values = np.nan_to_num(to_canonical(reference.frame(0), reference.affine)).ravel()
    rank = max(values.size - _HOTTEST_VOXELS, 0)
    hottest = np.flatnonzero(values >= np.partition(values, rank)[rank])
    ranked = hottest[np.argsort(values[hottest], kind="stable")]
    return hashlib.sha256(ranked.astype("<i8").tobytes()).hexdigest()[:16]
