"""One line of JSON, kept inside a file, for what its format has no field for.

A writer names the parts to keep, so that a field which the format does have stays the only copy
and a user's correction to it counts.
"""

import json
import re
import textwrap
from dataclasses import asdict, replace
from typing import Any

import numpy as np

from lowpet_data.suv import as_factors
from lowpet_data.volume import Calibration, Factors, Frame, Injection, Volume


def make_note(volume: Volume, *parts: str) -> str:
    values: dict[str, Any] = {
        "affine": volume.affine.tolist(),
        "shape": volume.data.shape[:3],
        "units": volume.units,
        "modality": volume.modality,
        "history": volume.history,
        "frames": [(frame.start_s, frame.duration_s) for frame in volume.frames],
        "injection": asdict(volume.injection),
        "calibration": asdict(volume.calibration),
    }
    return json.dumps({part: values[part] for part in parts}, default=float, separators=(",", ":"))


def note_comments(volume: Volume, *parts: str) -> dict[str, str]:
    """The note as keys and values for a text header's comments, in lines short enough for C."""
    note = re.sub("[ ;=]", lambda found: f"\\u{ord(found[0]):04x}", make_note(volume, *parts))
    pieces = textwrap.wrap(note, 160, break_on_hyphens=False)
    return {f"lowpet note [{number}]": piece for number, piece in enumerate(pieces, 1)}


def note_in_comments(header: str) -> str:
    return "".join(re.findall(r"(?m)^[#;] lowpet note \[\d+\] ?:= ?(\S+)", header))


def with_note(volume: Volume, text: str) -> Volume:
    """`volume` with the parts in the note, but for those that no longer fit the voxels.

    Other programs copy a header, note included, when they crop, resample or sum an image.
    """
    note = json.loads(text or "{}")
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
    if tuple(note.get("shape", ())) == volume.data.shape[:3]:
        located = replace(volume, affine=np.array(note["affine"], float).reshape(4, 4))
        if np.allclose(located.spacing_mm, volume.spacing_mm, rtol=1e-4):
            changes["affine"] = located.affine
    return replace(volume, **changes)


def _factors(rows: Any) -> Factors:
    return as_factors(np.array(rows, float, ndmin=2).T) if rows else ()


def _like_field(key: str, value: Any) -> Any:
    if isinstance(getattr(Injection(), key), str):
        return str(value)
    return None if value is None else float(value)
