"""Scoring two scans from files, once they are shown to be comparable voxel by voxel."""

import logging
import math
from dataclasses import asdict
from typing import Any

import numpy as np

from lowpet.metrics.curves import compare_curves, time_shares
from lowpet.metrics.lesions import LesionReader
from lowpet.metrics.scores import score
from lowpet_data.body import body_mask
from lowpet_data.errors import InputError
from lowpet_data.suv import in_units
from lowpet_data.volume import PET, SUV, Volume, finite_or_zero

log = logging.getLogger(__name__)
SUSPECT_ACTIVITY_RATIO = 2


def score_volumes(
    image: Volume,
    reference: Volume,
    *,
    mask: Volume | None = None,
    lesions: Volume | None = None,
    labels: Volume | None = None,
) -> dict[str, Any]:
    """The scores, with `frames` for a dynamic scan, and `lesions` and `uptake` if there are labels.

    The body and the lesions are read in the sum of the frames. `labels` adds `curves` and
    `curve_errors`. A dynamic scan's lesions get the same, with `lesion_` before the names.
    """
    _require_alike(image, reference)
    stored, image = image, image.on_grid_of(reference)
    summed = _sum_of_frames(reference)
    known, summed = np.isfinite(summed), finite_or_zero(summed)
    inside = known & (mask.on_grid_of(reference).frame(0) > 0 if mask else body_mask(summed))
    frames = {
        index + 1: _score_frame(image, reference, index, inside)
        for index in range(reference.frame_count)
        if (inside & (reference.frame(index) > 0)).any()
    }
    if not frames:
        where = f" inside {mask.name}" if mask else ""
        raise InputError(f"{reference.name} has no activity{where}: there is nothing to score")
    values = finite_or_zero(_sum_of_frames(image))
    ratio = values.sum(where=inside, dtype=float) / summed.sum(where=inside, dtype=float)
    if not 1 / SUSPECT_ACTIVITY_RATIO < ratio < SUSPECT_ACTIVITY_RATIO:
        log.warning(
            "%s has %.3g times the reference's activity: check its units", image.name, ratio
        )

    scores = list(frames.values())
    result: dict[str, Any] = {name: float(np.mean([s[name] for s in scores])) for name in scores[0]}
    if reference.frame_count > 1:
        result["frames"] = [{"frame": number, **own} for number, own in frames.items()]
    if lesions:
        numbers = finite_or_zero(lesions.on_grid_of(reference).frame(0))
        reader = LesionReader(summed, reference.spacing_mm, labels=numbers, mask=inside)
        result["lesions"] = [asdict(lesion) for lesion in reader.measure(values)]
        result["lesions_invented"] = reader.invented(values)
        result["uptake"] = _uptake_rows(reader, stored, reference)
        result["peak_sphere_ml"] = reader.peak_ml
    with_curves = {"": labels, "lesion_": lesions if reference.frame_count > 1 else None}
    for prefix, regions in with_curves.items():
        if regions:
            points, errors = compare_curves(image, reference, regions, known, parts=bool(prefix))
            result |= {f"{prefix}curves": points, f"{prefix}curve_errors": errors}
    return result


def _uptake_rows(reader: LesionReader, image: Volume, reference: Volume) -> list[dict[str, Any]]:
    """Two rows for each lesion, in SUV if both files say enough. Calibrations go by the slice, so
    `image` must be as it was stored."""
    try:
        image, reference = in_units(image, SUV), in_units(reference, SUV)
    except InputError as error:
        log.warning("The uptake is in the images' own unit, not SUV. %s", error)
    rows = [
        {"label": uptake.label, "of": name, **asdict(uptake), "units": volume.units or None}
        for name, volume in {"reference": reference, "image": image.on_grid_of(reference)}.items()
        for uptake in reader.uptakes(finite_or_zero(mean_over_time(volume)))
    ]
    return sorted(rows, key=lambda row: row["label"])


def mean_over_time(volume: Volume) -> np.ndarray:
    """The frames weighted by their durations, or equally where those are unknown."""
    if volume.frame_count == 1:
        return volume.frame(0)
    return volume.data @ np.float32(time_shares(volume))


def _sum_of_frames(volume: Volume) -> np.ndarray:
    return volume.data.sum(axis=3) if volume.data.ndim == 4 else volume.data


def _score_frame(
    image: Volume, reference: Volume, index: int, inside: np.ndarray
) -> dict[str, float]:
    values = image.frame(index)
    if missing := np.count_nonzero(inside & ~np.isfinite(values)):
        raise InputError(
            f"{image.name} has {missing} voxels in the body that are not finite: "
            "give a --mask that leaves them out"
        )
    return score(finite_or_zero(values), finite_or_zero(reference.frame(index)), inside)


def _require_alike(image: Volume, reference: Volume) -> None:
    for volume in (image, reference):
        if volume.modality != PET:
            raise InputError(f"{volume.name} is {volume.modality}, not PET")
    if image.units and reference.units and image.units != reference.units:
        raise InputError(
            f"{image.name} is in {image.units} and {reference.name} is in {reference.units}: "
            "bring them to one unit with lowpet convert --units"
        )
    if image.frame_count != reference.frame_count:
        raise InputError(
            f"{image.name} has {image.frame_count} frames and {reference.name} has "
            f"{reference.frame_count}: give scans with the same frames"
        )
    if image.frame_count > 1 and not (image.gates or reference.gates):
        _require_same_times(image, reference)


def _require_same_times(image: Volume, reference: Volume) -> None:
    """Their lengths only, since formats count the start from different moments."""
    for number, (ours, theirs) in enumerate(zip(image.frames, reference.frames, strict=False), 1):
        lengths_s = ours.duration_s, theirs.duration_s
        if min(lengths_s) > 0 and not math.isclose(*lengths_s, rel_tol=0.05):
            raise InputError(
                f"frame {number} lasts {ours.duration_s:g} s in {image.name} and "
                f"{theirs.duration_s:g} s in {reference.name}: give scans with the same frames"
            )
