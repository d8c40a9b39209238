"""Whether a cohort's images can be compared voxel by voxel."""

import logging
import math
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

import numpy as np
from tqdm import tqdm

from lowpet_data.body import tissue_level
from lowpet_data.cohort.nesting import ReferenceNoise
from lowpet_data.cohort.scans import SUBJECT_IMAGES, Cohort, Scan, raise_faults
from lowpet_data.errors import InputError
from lowpet_data.formats import read_volume
from lowpet_data.volume import Volume, finite_or_zero

log = logging.getLogger(__name__)


def check_images(cohort: Cohort) -> Cohort:
    """Name, by row, every image that is unreadable, off its reference's grid or off its scale.

    Returns the cohort without `nested` on the scans whose noise shows them to be separate. Two
    images are in memory at a time. The order of axes may differ (see `Volume.on_grid_of`), and an
    anatomy image may have any grid.
    """
    subjects = defaultdict(list)
    for scan in sorted(cohort.scans, key=lambda scan: scan.fraction < 1):
        subjects[scan.subject].append(scan)
    progress = tqdm(subjects.values(), "checking images", unit="subject", leave=False, disable=None)
    separate: set[Scan] = set()
    raise_faults(cohort.table, [f for scans in progress for f in _subject_faults(scans, separate)])
    if separate:
        log.warning(
            "%s, row %s: the image does not share its reference's noise, so it is taken for a "
            "separate scan. Set nested to false to say so",
            cohort.table,
            ", ".join(map(str, sorted(scan.row for scan in separate))),
        )
    scans = (replace(scan, nested=False) if scan in separate else scan for scan in cohort.scans)
    return replace(cohort, scans=tuple(scans))


def _subject_faults(scans: list[Scan], separate: set[Scan]) -> Iterator[tuple[int, str]]:
    """`scans` starts with the reference. Those that are not nested after all join `separate`."""
    reference = None
    seen: set[tuple[str, Path]] = set()
    for scan in scans:
        for column in ("image", *SUBJECT_IMAGES):
            path = getattr(scan, column)
            if path is None or (column != "image" and (column, path) in seen):
                continue
            seen.add((column, path))
            try:
                volume = _read(path, column)
                if scan is scans[0] and column == "image":
                    reference, noise = volume, ReferenceNoise(volume.data)
                elif reference and column != "anatomy":
                    data = volume.on_grid_of(reference).data
                    if column in ("image", "noise_free"):
                        ratio = _activity_ratio(data, reference.data)
                        is_doubted = column == "image" and scan.nested and ratio > 0
                        if is_doubted and noise.is_separate(data / ratio, scan.fraction):
                            separate.add(scan)
                        _check_scale(
                            ratio, column, scan, nested=scan.nested and scan not in separate
                        )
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


def _activity_ratio(image: np.ndarray, reference: np.ndarray) -> float:
    body = reference > 0.1 * tissue_level(reference)
    return float(image[body].sum(dtype=np.float64) / reference[body].sum(dtype=np.float64))


def _check_scale(ratio: float, column: str, scan: Scan, *, nested: bool) -> None:
    # Reconstruction is biased at low counts, and a separate scan has its own injection and uptake.
    limit = (
        (1.1 if nested else 1.35) + 0.05 / math.sqrt(scan.fraction) if column == "image" else 1.5
    )
    if not 1 / limit < ratio < limit:
        unscaled = column == "image" and 1 / limit < ratio / scan.fraction < limit
        fix = f"divide it by its fraction, {scan.fraction:g}" if unscaled else "use the same units"
        raise InputError(
            f"{getattr(scan, column)} is not on its reference's intensity scale, with {ratio:.3g} "
            f"times its activity: {fix}"
        )
