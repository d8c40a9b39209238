"""Time-activity curves: each label's mean in each frame."""

from typing import Any

import numpy as np

from lowpet.metrics.lesions import numbered_labels
from lowpet_data.errors import InputError
from lowpet_data.volume import Volume, finite_or_zero


def time_shares(volume: Volume) -> np.ndarray:
    """Each frame's share of the scan's duration; equal ones where that is unknown."""
    durations = np.array([frame.duration_s for frame in volume.frames])
    weights = durations if durations.sum() > 0 else np.ones(volume.frame_count)
    return weights / weights.sum()


def region_curves(volume: Volume, regions: np.ndarray) -> np.ndarray:
    """[region, frame], for `regions` numbered from 1. Voxels that are not finite are left out."""
    inside = np.nonzero(regions)
    owners, count = regions[inside] - 1, int(regions.max())
    curves = np.empty((count, volume.frame_count))
    for index in range(volume.frame_count):
        values = volume.frame(index)[inside]
        voxels = np.bincount(owners, np.isfinite(values), count)
        curves[:, index] = _ratio(np.bincount(owners, finite_or_zero(values), count), voxels)
    return curves


def compare_curves(
    image: Volume, reference: Volume, labels: Volume, known: np.ndarray, *, parts: bool
) -> tuple[list[dict[str, Any]], list[dict[str, Any]]]:
    """A row for each label in each frame, and one for each label's whole curve.

    Only the `known` voxels count. `rms_error` is the RMS of the two curves' difference over that of
    the reference, and `area_bias` compares their areas, with equal frames where times are unknown.
    """
    if labels.frame_count > 1:
        raise InputError(f"{labels.name} has {labels.frame_count} frames: give labels with one")
    stored = finite_or_zero(labels.on_grid_of(reference).frame(0))
    regions, names = numbered_labels(stored, parts=parts)
    regions = regions * known
    ours, theirs = (region_curves(volume, regions) for volume in (image, reference))
    frames = reference.frames or image.frames
    times = [vars(frame) for frame in frames] or [{}] * reference.frame_count
    weights = time_shares(reference if reference.frames else image)
    points, curves = [], []
    for label, found, true in zip(names, ours, theirs, strict=False):
        if np.isnan(true).all():
            continue
        values = zip(times, true.tolist(), found.tolist(), _ratio(found, true) - 1, strict=True)
        points += [
            {"label": label, "frame": number, **time, "reference": a, "image": b, "bias": bias}
            for number, (time, a, b, bias) in enumerate(values, start=1)
        ]
        error = _ratio(np.linalg.norm(found - true), np.linalg.norm(true))
        area = _ratio(found @ weights, true @ weights)
        curves.append({"label": label, "rms_error": float(error), "area_bias": float(area) - 1})
    return points, curves


def _ratio(top: Any, bottom: Any) -> np.ndarray:
    return top / np.where(bottom > 0, bottom, np.nan)
