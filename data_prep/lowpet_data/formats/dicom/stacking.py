"""Slices into a volume: sorted by position, with a frame for each repeat of the positions."""

from collections.abc import Sequence
from datetime import datetime

import numpy as np

from lowpet_data.errors import InputError
from lowpet_data.formats.dicom.slices import Slice
from lowpet_data.formats.dicom.tags import moment

LPS_TO_RAS = np.diag([-1.0, -1.0, 1.0, 1.0])
_SAME_POSITION_MM = 0.01
_UNEVEN_SHARE = 0.1

# Indexed [slice][frame].
Stack = list[list[Slice]]


def acquired(entry: Slice, default_date: str) -> datetime | None:
    return moment((entry.date or default_date) + entry.time)


def stack_slices(slices: Sequence[Slice], default_date: str) -> Stack:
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
    stack = [[slices[index] for index in group] for group in groups]
    frames = max(map(len, stack))
    for repeats, group in zip(stack, groups, strict=True):
        if len(repeats) < frames:
            raise InputError(
                f"a slice is missing: the position {depths[group[0]]:.2f} mm has {len(repeats)} "
                f"image(s) where others have {frames}"
            )
        if frames > 1:
            repeats.sort(key=lambda entry: _time_order(entry, default_date))
    return stack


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


def _time_order(
    entry: Slice, default_date: str
) -> tuple[datetime, float, float, tuple[float, ...]]:
    started = acquired(entry, default_date) or datetime.min
    return started, entry.reference_ms, entry.trigger_ms, entry.order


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
