"""From a path that a user gives to the scans at it."""

import os
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from lowpet_data.errors import InputError
from lowpet_data.formats.catalog import (
    DICOM,
    FORMATS,
    IMAGE_ENDING,
    INTERFILE,
    Format,
    data_file,
    identify,
    stem,
)

_HEADER_ENDINGS = (".hdr", ".hv", ".h33", ".gz", ".nhdr", ".mhd")
_LISTMODE_ENDINGS = (".l", ".ptd", ".bf", ".lst", ".root", ".hroot", ".cdh", ".cdf", ".petsird")


def find_scans(folder: Path) -> list[Path]:
    """Every scan in a tree, once: a DICOM series is its folder, a header and data are the header.

    A damaged file with an image's ending is included, so that reading it reports the fault.
    """
    return [scan for place, kinds in walk(folder) for scan in scans_in(place, kinds)]


def walk(folder: Path) -> Iterator[tuple[Path, dict[Path, Format | None]]]:
    """Each folder of a tree that is not hidden, with the format of each of its files."""
    seen = set()
    for root, folders, _ in os.walk(folder, followlinks=True):
        seen.add(Path(root).resolve())
        folders[:] = sorted(
            name for name in folders if _visible(name) and Path(root, name).resolve() not in seen
        )
        yield Path(root), {file: identify(file) for file in visible_files(Path(root))}


def locate(path: Path) -> tuple[Format, Path]:
    """The format of the one scan at `path`, and the file or folder to read it from."""
    if not path.exists():
        raise InputError(f"{path} does not exist")
    if path.is_dir():
        return _locate_in_folder(path)
    if not path.is_file() or not path.stat().st_size:
        raise InputError(f"{path} is empty")
    with path.open("rb"):
        kind = identify(path)
    if kind:
        return kind, path
    neighbours = sorted(visible_files(path.parent), key=lambda file: stem(file) != stem(path))
    for header in neighbours:
        kind = identify(header) if header.suffix.lower() in _HEADER_ENDINGS else None
        if kind and _data_of(header, kind) == path:
            return kind, header
    if path.suffix.lower() in (".img", ".i33"):
        raise InputError(f"{path} has no readable image header beside it: put its header there")
    if path.suffix.lower() in _LISTMODE_ENDINGS:
        raise InputError(f"{path} is list mode by its name, not an image: reconstruct it first")
    names = ", ".join(kind.name for kind in FORMATS)
    raise InputError(f"{path} is damaged, or is not an image in a format of these: {names}")


def visible_files(folder: Path) -> list[Path]:
    with os.scandir(folder) as entries:
        names = [entry.name for entry in entries if _visible(entry.name) and entry.is_file()]
    return [folder / name for name in sorted(names)]


def _visible(name: str) -> bool:
    return not name.startswith(".") and name != "__MACOSX"


def _data_of(header: Path, kind: Format) -> Path:
    with suppress(InputError):
        return data_file(header, kind)
    return header


def _holds_series(files: list[Path]) -> bool:
    return any(identify(file) is DICOM and DICOM.module.may_be_image(file) for file in files)


def _locate_in_folder(folder: Path) -> tuple[Format, Path]:
    if _holds_series(visible_files(folder)):
        return DICOM, folder
    scans = find_scans(folder)
    if not scans:
        raise InputError(f"{folder} holds no image")
    if len(scans) > 1:
        names = ", ".join(str(scan.relative_to(folder)) for scan in scans[:5])
        more = ", ..." if len(scans) > 5 else ""
        raise InputError(f"{folder} holds {len(scans)} scans ({names}{more}): name one of them")
    return locate(scans[0])


def scans_in(folder: Path, kinds: dict[Path, Format | None]) -> list[Path]:
    series = _holds_series([file for file, kind in kinds.items() if kind is DICOM])
    headers = {file: kind for file, kind in kinds.items() if kind and kind is not DICOM}
    claimed = {_data_of(header, kind) for header, kind in headers.items()}
    # STIR writes each image's header twice, as .hv and as .ahv.
    parts = {file for file in headers if file.suffix == ".ahv"}
    for main in (file for file, kind in headers.items() if kind is INTERFILE):
        with suppress(InputError):
            parts.update(INTERFILE.module.frame_headers(main))
    whole = [file for file in headers if file not in parts]
    damaged = {
        stem(file): file
        for file, kind in reversed(kinds.items())
        if not kind and file not in claimed and IMAGE_ENDING.search(file.name)
        if not (series and file.suffix.lower() in (".dcm", ".ima"))
    }
    return [folder] * series + sorted([*whole, *damaged.values()])
