"""One line of JSON, kept inside a file, for what its format has no field for.

A writer names the parts to keep, so that a field which the format does have stays the only copy
and a user's correction to it counts. Other programs copy a header, note included, when they scale,
crop or sum an image, so the note holds a digest of the voxels that its units are true of.
"""

import json
import re
import textwrap
import zlib
from collections.abc import Callable
from dataclasses import asdict, astuple, replace
from typing import Any

import numpy as np

from lowpet_data.errors import InputError
from lowpet_data.formats.position import in_noted_order
from lowpet_data.suv import as_factors, unit_factor
from lowpet_data.volume import SUV, Calibration, Factors, Frame, Gate, Injection, Volume

# No scan's hottest voxel has so low an SUV, but an SUV image that is taken for Bq/mL does.
_LEAST_SUV_MAX = 0.005


def make_note(volume: Volume, *parts: str, **others: Any) -> str:
    values: dict[str, Any] = {
        "affine": volume.affine.tolist(),
        "shape": volume.data.shape[:3],
        "units": volume.units,
        "modality": volume.modality,
        "history": volume.history,
        "frames": [astuple(frame) for frame in volume.frames],
        "gates": [astuple(gate) for gate in volume.gates],
        "injection": asdict(volume.injection),
        "calibration": asdict(volume.calibration),
        "voxels": _digest(volume) if "voxels" in parts else None,
    }
    note = {part: values[part] for part in parts} | others
    return json.dumps(note, default=float, separators=(",", ":"))


def header_note(volume: Volume, order: list[list[int]], *parts: str) -> dict[str, str]:
    """The note as keys and values for a text header's comments, in lines short enough for C.

    `order` takes the stored axes back to the volume's.
    """
    parts += ("affine", "shape", "history", "modality", "gates", "voxels")
    parts += () if volume.calibration == Calibration() else ("calibration",)
    note = make_note(volume, *parts, order=order)
    note = re.sub("[ ;=]", lambda found: f"\\u{ord(found[0]):04x}", note)
    pieces = textwrap.wrap(note, 160, break_on_hyphens=False)
    return {f"lowpet note [{number}]": piece for number, piece in enumerate(pieces, 1)}


def note_in_comments(header: str) -> str:
    return "".join(re.findall(r"(?m)^[#;] lowpet note \[\d+\] ?:= ?(\S+)", header))


def with_note(volume: Volume, text: str) -> Volume:
    """`volume` with the parts in the note, but for those that no longer fit its shape."""
    note = json.loads(text or "{}")
    noted = _located(volume, note)
    noted = replace(noted, **_parts(noted, note))
    if volume.units and volume.units != noted.units:
        return replace(noted, units=volume.units, calibration=volume.calibration)
    return noted


def with_checked_note(
    volume: Volume, text: str, correct: Callable[[Volume], Volume] = lambda volume: volume
) -> Volume:
    """As `with_note`, less its units if the voxels have changed. `correct` applies a sidecar."""
    note, noted = json.loads(text or "{}"), with_note(volume, text)
    if not note or note.get("voxels") == _digest(noted):
        return correct(noted)
    if "voxels" in note:
        noted = replace(noted, calibration=Calibration(decay=noted.calibration.decay))
        if noted.units and not volume.units:
            noted = noted.doubting("units", _changed_since(noted))
    # A sidecar or a header that only repeats the note may have gone stale with it.
    volume = correct(noted)
    return _unless_scaled(volume) if volume.units == note.get("units", volume.units) else volume


def _unless_scaled(volume: Volume) -> Volume:
    if not volume.units.endswith("/mL"):
        return volume
    try:
        factor = unit_factor(volume, SUV).max()
    except InputError:
        return volume
    if 0 < np.fmax.reduce(volume.data, axis=None) * factor < _LEAST_SUV_MAX:
        return volume.doubting("units", _changed_since(volume))
    return volume


def _changed_since(volume: Volume) -> str:
    return (
        f"its voxels have changed since lowpet wrote them in {volume.units}. State the units that "
        "they have now, in a NIfTI file's sidecar or in the header"
    )


def _digest(volume: Volume) -> str:
    """Of the values as float32. Their order counts only where slices have their own factors."""
    sums = np.zeros((volume.frame_count, volume.data.shape[2]), np.uint64)
    for index in range(volume.frame_count):
        bits = np.asarray(volume.frame(index), np.float32).view(np.uint32)
        bits.sum(axis=(0, 1), dtype=np.uint64, out=sums[index])
    by_slice = any(len(row) > 1 for rows in astuple(volume.calibration) for row in rows)
    return f"{zlib.crc32((sums if by_slice else sums.sum(axis=1)).astype('<u8').tobytes()):08x}"


def _located(volume: Volume, note: dict[str, Any]) -> Volume:
    """In the order and at the place that it had, before a format with fixed axes took it."""
    if "affine" not in note:
        return volume
    affine = np.array(note["affine"], float).reshape(4, 4)
    order = np.array(note.get("order", [[0, 1], [1, 1], [2, 1]]), int)
    axes = np.argsort(order[:, 0])
    same_shape = np.array_equal(np.take(volume.data.shape, axes), note["shape"])
    spacing_mm = np.linalg.norm(affine[:3, :3], axis=0)
    if same_shape and np.allclose(np.take(volume.spacing_mm, axes), spacing_mm, rtol=1e-4):
        return replace(volume, data=in_noted_order(volume.data, order), affine=affine)
    return volume


def _parts(volume: Volume, note: dict[str, Any]) -> dict[str, Any]:
    changes: dict[str, Any] = {key: str(note[key]) for key in ("units", "modality") if key in note}
    if "history" in note:
        changes["history"] = tuple(map(str, note["history"]))
    if len(note.get("frames", ())) == volume.frame_count:
        changes["frames"] = tuple(Frame(*map(float, frame)) for frame in note["frames"])
    if "injection" in note:
        changes["injection"] = Injection(
            **{key: _like_field(key, value) for key, value in note["injection"].items()}
        )
    if "calibration" in note:
        factors = {key: _factors(rows) for key, rows in note["calibration"].items()}
        changes["calibration"] = Calibration(**factors)
    if len(note.get("gates", ())) == volume.frame_count:
        changes["gates"] = tuple(Gate(*map(float, gate)) for gate in note["gates"])
    return changes


def _factors(rows: Any) -> Factors:
    return as_factors(np.array(rows, float, ndmin=2).T) if rows else ()


def _like_field(key: str, value: Any) -> Any:
    if isinstance(getattr(Injection(), key), str):
        return str(value)
    return None if value is None else float(value)
