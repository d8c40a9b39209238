"""Low doses and the full dose as sums of one static scan's short frames."""

import logging
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import pairwise

import numpy as np

from lowpet_data.errors import InputError
from lowpet_data.isotopes import HALF_LIVES_S, decay_factor
from lowpet_data.listmode import Shares
from lowpet_data.listmode.shares import Dose
from lowpet_data.preparation.steadiness import require_steady
from lowpet_data.suv import in_units
from lowpet_data.volume import BQ_PER_ML, SUV, Calibration, Frame, Volume, finite_or_zero

# How far, as a ratio, a dose may be from the one asked for, and a realisation from the first.
_NEAR_ENOUGH, _ALIKE = 1.26, 1.015
_STEPS = 4000

log = logging.getLogger(__name__)


def doses_from_frames(
    scan: Volume,
    shares: Sequence[Shares],
    *,
    first: int | None = None,
    last: int | None = None,
    mask: np.ndarray | None = None,
) -> dict[Dose, Volume]:
    """The full dose, then disjoint realisations of each share, from the frames `first` to `last`.

    Frames count from 1. Each image is a mean of frames, weighted by their durations, and its
    fraction is its true share of the time. Only the body inside `mask` must be steady.
    """
    scan, first = _calibrated(scan), first or 1
    scan = _span(scan, first, last or scan.frame_count)
    durations = _durations(scan)
    scan = _on_one_scale(scan, durations)
    # Decay correction raises a late frame's noise.
    counts = durations / _decay(scan, scan.injection.half_life_s)
    require_steady(scan, counts, first=first, mask=mask)
    images = {Dose(1.0, 0): _summed(scan, durations, range(len(durations)))}
    for each in shares:
        for number, group in enumerate(_groups(scan.name, durations, each), start=1):
            fraction = round(float(durations[group].sum() / durations.sum()), 6)
            images[Dose(fraction, number)] = _summed(scan, durations, group)
    return images


def _calibrated(scan: Volume) -> Volume:
    """With the factors applied that its file gives for each frame."""
    scan.require_pet(scan.name)
    if scan.gates:
        raise InputError(f"{scan.name} holds the phases of a cycle: give frames in time")
    scan = replace(scan, data=finite_or_zero(scan.data))
    if len(scan.calibration.to_bq_per_ml) > 1:
        scan = in_units(scan, BQ_PER_ML)
    elif len(scan.calibration.to_suv) > 1:
        scan = in_units(scan, SUV)
    if not scan.calibration.decay or scan.units == SUV:
        return scan
    factors = np.array(scan.calibration.decay, np.float32).T
    scan = scan.derived(scan.data * factors, "corrected for decay")
    return replace(scan, calibration=Calibration(to_bq_per_ml=scan.calibration.to_bq_per_ml))


def _span(scan: Volume, first: int, last: int) -> Volume:
    if not first < last <= scan.frame_count:
        raise InputError(
            f"{scan.name} has frames 1 to {scan.frame_count}, and pairs need two or more of them: "
            f"found first_frame {first} and last_frame {last}"
        )
    return replace(
        scan, data=scan.data[..., first - 1 : last], frames=scan.frames[first - 1 : last]
    )


def _durations(scan: Volume) -> np.ndarray:
    """Frames without times count as equal, which `require_steady` checks by their noise."""
    frames = sorted(scan.frames, key=lambda frame: frame.start_s)
    if any(frame.duration_s <= 0 for frame in frames):
        raise InputError(f"{scan.name} has a frame of no duration: correct its header")
    # Some headers round their times to whole seconds.
    if any(
        b.start_s - a.start_s < min(a.duration_s - 1, 0.9 * a.duration_s)
        for a, b in pairwise(frames)
    ):
        raise InputError(
            f"{scan.name} has frames that overlap in time, and so share events: cut the scan into "
            "frames that follow each other, or correct their start times"
        )
    return np.array([frame.duration_s for frame in scan.frames] or [1.0] * scan.frame_count)


def _decay(scan: Volume, half_life_s: float | None) -> np.ndarray:
    if not (half_life_s and scan.frames):
        return np.ones(scan.frame_count)
    start_s = scan.frames[0].start_s
    return np.array(
        [decay_factor(half_life_s, f.start_s - start_s, f.duration_s) for f in scan.frames]
    )


def _on_one_scale(scan: Volume, durations: np.ndarray) -> Volume:
    """A file need not say that it holds counts, or is not corrected for decay: its totals show it.

    The frames' weighted mean keeps its level, or for counts becomes their sum.
    """
    totals = scan.data.sum(axis=(0, 1, 2), dtype=np.float64)
    if not totals.min() > 0:
        raise InputError(f"{scan.name} has a blank frame: set first_frame and last_frame")
    decay = _decay(scan, scan.injection.half_life_s or HALF_LIVES_S["F-18"])
    decay *= np.average(1 / decay, weights=durations)
    per_time = durations.sum() / durations
    guesses = {"decay": decay, "duration": per_time, "duration and decay": per_time * decay}
    spreads = {name: np.log(totals * factors).std() for name, factors in guesses.items()}
    best = min(spreads, key=spreads.__getitem__)
    if not spreads[best] < np.log(totals).std() / 2 - 0.002:
        return scan
    log.info(f"{scan.name}: its frames' totals follow their {best}, so they are evened out")
    return scan.derived(scan.data * np.float32(guesses[best]), f"frames evened out for {best}")


def _groups(name: str, durations: np.ndarray, shares: Shares) -> Iterator[list[int]]:
    """Disjoint groups of frames that last alike, and as near to the share as the frames allow."""
    parts, wanted = durations / durations.sum(), shares.fraction
    # From the middle outwards, so that a group's early and late frames balance any drift.
    free = sorted(range(len(parts)), key=lambda index: abs(index - (len(parts) - 1) / 2))
    for number in range(shares.realizations):
        group = _nearest_sum(parts, free, wanted)
        found = parts[group].sum()
        if number and not 1 / _ALIKE < found / wanted < _ALIKE:
            return
        if not 1 / _NEAR_ENOUGH < found / wanted < _NEAR_ENOUGH:
            raise InputError(
                f"{name}: no sum of its frames is near {wanted:.3g} of the scan, and the shortest "
                f"is {parts.min():.3g}: change --fractions, or cut shorter frames"
            )
        if not 1 / _ALIKE < found / wanted < _ALIKE:
            log.warning(f"{name}: its frames give a fraction of {found:.3g}, not {wanted:.3g}")
        yield sorted(group)
        free, wanted = [index for index in free if index not in group], wanted if number else found


def _nearest_sum(parts: np.ndarray, free: list[int], wanted: float) -> list[int]:
    """Of the sums that are as good as the best, the one whose frames come first in `free`."""
    groups: dict[int, list[int]] = {0: []}
    for index in free:
        for total, group in list(groups.items()):
            if len(group) < len(parts) - 1:
                groups.setdefault(total + round(_STEPS * parts[index] / wanted), [*group, index])
        groups = {total: group for total, group in groups.items() if total < 2 * _STEPS}
    best = min(abs(total - _STEPS) for total in groups)
    return next(
        group for total, group in groups.items() if abs(total - _STEPS) <= best + _STEPS / 200
    )


def _summed(scan: Volume, durations: np.ndarray, group: Sequence[int]) -> Volume:
    duration_s = float(durations[list(group)].sum())
    data = sum(scan.frame(index) * np.float32(durations[index] / duration_s) for index in group)
    frames = (Frame(scan.frames[group[0]].start_s, duration_s),) if scan.frames else ()
    summed = scan.derived(np.asarray(data), f"summed from {len(group)} of {len(durations)} frames")
    return replace(summed, frames=frames, source=None)
