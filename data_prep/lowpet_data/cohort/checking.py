"""Whether a cohort's images can be compared voxel by voxel."""

import math
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

import numpy as np
from tqdm import tqdm

from lowpet_data.body import tissue_level
from lowpet_data.cohort.scans import SUBJECT_IMAGES, Cohort, Scan, raise_faults
from lowpet_data.errors import InputError
from lowpet_data.formats import read_volume
from lowpet_data.volume import Volume, finite_or_zero


def check_images(cohort: Cohort) -> None:
    """Name, by row, every image that is unreadable, off its reference's grid or off its scale.

    Two images are in memory at a time. The order of axes may differ (see `Volume.on_grid_of`),
    and an anatomy image may have any grid.
    """
    subjects = defaultdict(list)
    for scan in sorted(cohort.scans, key=lambda scan: scan.fraction < 1):
        subjects[scan.subject].append(scan)
    progress = tqdm(subjects.values(), "checking images", unit="subject", leave=False, disable=None)
    raise_faults(cohort.table, [fault for scans in progress for fault in _subject_faults(scans)])


def scale_limit(scan: Scan) -> float:
    """How far, as a ratio, an honest image's activity may be from its reference's.

    Reconstruction is biased at low counts, and a separate scan has its own injection and uptake.
    """
    return (1.1 if scan.nested else 1.35) + 0.05 / math.sqrt(scan.fraction)


def _subject_faults(scans: list[Scan]) -> Iterator[tuple[int, str]]:
    """`scans` starts with the reference."""
    reference = None
    seen: set[tuple[str, Path]] = set()
    for scan in scans:
        for column in ("image", *SUBJECT_IMAGES):
            path = getattr(scan, column)
            if path is None or (column != "image" and (column, path) in seen):
                continue
            seen.add((column, path))
            try:
                if scan is scans[0] and column == "image":
                    reference = _read(path, column)
                else:
                    _check_against(_read(path, column), reference, column, scan)
            except InputError as error:
                yield scan.row, f"{column} {error}"


def _read(path: Path, column: str) -> Volume:
    volume = read_volume(path)
    if volume.frame_count > 1:
        raise InputError(f"{path} has {volume.frame_count} frames: give each frame its own row")
    if column == "image":
        volume.require_pet(path)
    volume = replace(volume, data=finite_or_zero(volume.data))
    if column in ("image", "mask", "noise_free") and not volume.data.max() > 0:
        raise InputError(f"{path} is blank: no voxel is above zero")
    return volume


def _check_against(volume: Volume, reference: Volume | None, column: str, scan: Scan) -> None:
    if reference is None or column == "anatomy":
        return
    data = volume.on_grid_of(reference).data
    if column not in ("image", "noise_free"):
        return
    body = reference.data > 0.1 * tissue_level(reference.data)
    ratio = data[body].sum(dtype=np.float64) / reference.data[body].sum(dtype=np.float64)
    limit = scale_limit(scan) if column == "image" else 1.5
    if not 1 / limit < ratio < limit:
        unscaled = column == "image" and 1 / limit < ratio / scan.fraction < limit
        fix = f"divide it by its fraction, {scan.fraction:g}" if unscaled else "use the same units"
        raise InputError(
            f"{getattr(scan, column)} is not on its reference's intensity scale, with {ratio:.3g} "
            f"times its activity: {fix}"
        )
