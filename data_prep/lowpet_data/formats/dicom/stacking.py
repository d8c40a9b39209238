"""Slices into a volume: sorted by position, with a frame for each repeat of the positions."""

import hashlib
from collections.abc import Sequence
from datetime import datetime

import numpy as np
from pydicom import Dataset

from lowpet_data.errors import InputError
from lowpet_data.formats.dicom.slices import Slice, stored_pixels
from lowpet_data.formats.dicom.tags import moment, text, unsigned
from lowpet_data.orientation import LPS_TO_RAS

_SAME_POSITION_MM = 0.01
_UNEVEN_SHARE = 0.1

# Indexed [slice][frame].
Stack = list[list[Slice]]


def default_date(header: Dataset) -> str:
    """For times without their own date. With none at all, any one day serves."""
    return text(header, "SeriesDate") or text(header, "StudyDate") or "20000101"


def acquired(entry: Slice, date: str) -> datetime | None:
    return moment((entry.date or date) + entry.time)


def stack_slices(slices: Sequence[Slice], header: Dataset) -> Stack:
    first = slices[0]
    planes = np.array([(*entry.size, *entry.orientation, *entry.spacing_mm) for entry in slices])
    if (differs := np.abs(planes - planes[0]).max(axis=1) > 1e-3).any():
        raise InputError(
            f"{slices[differs.argmax()].file.name} differs from {first.file.name} in size, "
            "orientation or pixel spacing"
        )
    depths = np.array([entry.position_mm for entry in slices]) @ _normal(first)
    order = np.argsort(depths)
    groups = np.split(order, np.flatnonzero(np.diff(depths[order]) > _SAME_POSITION_MM) + 1)
    stack = _without_copies([[slices[index] for index in group] for group in groups], header)
    frames = max(map(len, stack))
    for repeats, group in zip(stack, groups, strict=True):
        if len(repeats) < frames:
            raise InputError(
                f"a slice is missing: the position {depths[group[0]]:.2f} mm has {len(repeats)} "
                f"image(s) where others have {frames}"
            )
    if frames > 1:
        date, gated = default_date(header), is_gated(stack, header)
        for repeats in stack:
            repeats.sort(key=_gate_order if gated else lambda entry: _time_order(entry, date))
            _require_told_apart(repeats, header)
    return stack


def is_gated(stack: Stack, header: Dataset) -> bool:
    """Whether the repeats are phases of a cycle: by the header or, if it is silent, by triggers."""
    repeats, kind = stack[0], _kind(header)
    triggered = len({entry.gate.trigger_ms for entry in repeats}) > 1
    at_once = len({(entry.date, entry.time) for entry in repeats}) == 1
    return len(repeats) > 1 and (kind == "GATED" or (kind != "DYNAMIC" and triggered and at_once))


def stack_affine(stack: Stack, thickness_mm: float) -> np.ndarray:
    """`thickness_mm` counts only for a single slice."""
    first = stack[0][0]
    positions = np.array([repeats[0].position_mm for repeats in stack])
    step = _normal(first) * thickness_mm
    if len(stack) > 1:
        step = (positions[-1] - positions[0]) / (len(stack) - 1)
        _require_even(positions, step, stack)
    affine = np.eye(4)
    # PixelSpacing gives the distance between rows first.
    affine[:3, 0] = np.multiply(first.orientation[:3], first.spacing_mm[1])
    affine[:3, 1] = np.multiply(first.orientation[3:], first.spacing_mm[0])
    affine[:3, 2], affine[:3, 3] = step, positions[0]
    return LPS_TO_RAS @ affine


def _kind(header: Dataset) -> str:
    return text(header, "SeriesType").partition("\\")[0].strip().upper()


def _timing(entry: Slice) -> tuple[object, ...]:
    return entry.date, entry.time, entry.reference_ms, entry.gate, entry.order[0]


def _without_copies(stack: Stack, header: Dataset) -> Stack:
    """An archive that sends a slice again gives it a new UID, but the same times and values."""
    gates = unsigned(header, "NumberOfTimeSlots") * (unsigned(header, "NumberOfRRIntervals") or 1)
    counts = {len(repeats) for repeats in stack}
    if counts in ({1}, {unsigned(header, "NumberOfTimeSlices")}, {gates}):
        return stack
    alike = (entry for each in stack if len(set(map(_timing, each))) < len(each) for entry in each)
    digests = {
        entry: hashlib.sha256(pixels.tobytes()).digest() for entry, pixels in stored_pixels(alike)
    }
    unique = [
        list({(_timing(s), s.slope, s.intercept, digests.get(s)): s for s in repeats}.values())
        for repeats in stack
    ]
    # Frames without times can share an empty slice.
    return stack if len(counts) == 1 and len(set(map(len, unique))) > 1 else unique


def _require_told_apart(repeats: list[Slice], header: Dataset) -> None:
    numbered = _kind(header) not in ("STATIC", "WHOLE BODY")
    seen: dict[object, Slice] = {}
    for entry in repeats:
        other = seen.setdefault((_timing(entry), numbered and (entry.order, entry.index)), entry)
        if other is not entry:
            raise InputError(
                f"{other.file.name} and {entry.file.name} are different images of the same place "
                "and time: export each reconstruction as a series of its own"
            )


def _time_order(entry: Slice, date: str) -> tuple[datetime, float, float, tuple[float, ...]]:
    started = acquired(entry, date) or datetime.min
    return started, entry.reference_ms, entry.gate.trigger_ms, entry.order


def _gate_order(entry: Slice) -> tuple[float, ...]:
    return *entry.order[:2], entry.gate.trigger_ms, entry.order[2]


def _normal(entry: Slice) -> np.ndarray:
    return np.cross(entry.orientation[:3], entry.orientation[3:])


def _require_even(positions: np.ndarray, step: np.ndarray, stack: Stack) -> None:
    expected = positions[0] + np.outer(range(len(positions)), step)
    if np.linalg.norm(positions - expected, axis=1).max() < _UNEVEN_SHARE * np.linalg.norm(step):
        return
    depths = positions @ _normal(stack[0][0])
    steps = np.abs(np.diff(depths))
    usual = np.sort(steps)[(len(steps) - 1) // 2]
    at = int(np.abs(steps - usual).argmax())
    fault = "a slice is missing" if steps[at] > 1.5 * usual else "the slices are unevenly spaced"
    raise InputError(
        f"{fault}: a gap of {steps[at]:.4g} mm, not {usual:.4g}, between {depths[at]:.2f} mm "
        f"({stack[at][0].file.name}) and {depths[at + 1]:.2f} mm ({stack[at + 1][0].file.name})"
    )
