"""Writing a scan's low-count realisations into a folder."""

import glob
import re
from pathlib import Path
from typing import Any

from lowpet_data.errors import InputError
from lowpet_data.listmode.opening import ListMode
from lowpet_data.listmode.shares import Split, Windows
from lowpet_data.outputs import staged


def write_realizations(
    scan: ListMode, split: Split, out: Path, *, overwrite: bool = False
) -> list[dict[str, Any]]:
    """Write `scan_r1.l`, `scan_r2.l` and so on, and return each one's path and number of events."""
    names = [split_endings(file) for file in scan.files]
    numbers = range(1, split.realizations + 1)
    # Left from an earlier run, a realisation would pass for disjoint from the new ones.
    stale = [
        f"{glob.escape(stem)}_r{'[0-9]' * digits}{glob.escape(endings)}"
        for stem, endings in names
        for digits in (1, 2, 3)
    ]
    has_first = all((out / f"{stem}_r1{endings}").exists() for stem, endings in names)
    released = [file.name for pattern in stale for file in out.glob(pattern) if has_first]
    with staged(out, overwrite=overwrite, stale=stale, released=released) as folder:
        folder.mkdir()
        outputs = [[folder / f"{stem}_r{n}{endings}" for stem, endings in names] for n in numbers]
        events = scan.write_split(split, outputs)
        if 0 in events:
            raise InputError(
                f"{scan.path} leaves realisation {events.index(0) + 1} without events: "
                "choose a larger fraction"
            )
    parts: list[dict[str, Any]] = [
        {"file": out / files[0].name, "events": count}
        for files, count in zip(outputs, events, strict=True)
    ]
    if isinstance(split, Windows):
        for realization, part in enumerate(parts):
            part["start_s"], part["duration_s"] = split.span_s(realization)
    return parts


def split_endings(path: Path) -> tuple[str, str]:
    """`mouse.2024.l.hdr` is `mouse.2024` and `.l.hdr`."""
    stem = re.sub(r"(?<=.)(\.[A-Za-z]+[0-9]?)+$", "", path.name)
    return stem, path.name[len(stem) :]
