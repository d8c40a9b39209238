"""Writing a scan's low-count realisations into a folder."""

import glob
import logging
import re
from contextlib import suppress
from pathlib import Path
from typing import Any

from lowpet_data.errors import InputError
from lowpet_data.listmode.opening import ListMode
from lowpet_data.listmode.shares import Split, Windows
from lowpet_data.listmode.siemens_export import Export, find_export
from lowpet_data.outputs import staged

log = logging.getLogger(__name__)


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


def subject_name(path: Path) -> str:
    """The file's name, or a code where a scanner has named the file after the patient."""
    name = split_endings(path)[0]
    if not (path.is_file() and (dicom := find_export(path))):
        return name
    with suppress(InputError):  # opening the scan reports it, with the other subjects' faults
        header = Export.open(dicom).header
        if header.names_patient(path.name):
            name = f"scan-{header.digest[:8]}"
            log.info(f"{path} is named after its patient, so its subject is called {name}")
    return name


def split_endings(path: Path) -> tuple[str, str]:
    """`mouse.2024.l.hdr` is `mouse.2024` and `.l.hdr`."""
    stem = re.sub(r"(?<=.)(\.[A-Za-z]+[0-9]?)+$", "", path.name)
    return stem, path.name[len(stem) :]
