"""Which of a folder's files make up the series."""

import re
from collections import defaultdict
from pathlib import Path

from pydicom import Dataset

from lowpet_data.errors import InputError
from lowpet_data.formats.catalog import DICOM, identify
from lowpet_data.formats.dicom.slices import Slice, is_image, read_header, slices_in
from lowpet_data.formats.dicom.tags import DAMAGE, text
from lowpet_data.formats.finding import visible_files

_MOST_REMEMBERED = 500_000
_listed: dict[tuple[str, int, int], str] = {}


def may_be_image(file: Path) -> bool:
    """True for a damaged file too, so that reading its series reports it."""
    header = header_of(file)
    try:
        return header is None or is_image(header)
    except DAMAGE:
        return True


def series_slices(path: Path) -> list[Slice]:
    """The slices of a folder's one series, or of the series that a file is in."""
    wanted = None if path.is_dir() else _series_of(path)
    series: dict[str, list[Slice]] = defaultdict(list)
    labels, strays = {}, []
    for file in visible_files(path if path.is_dir() else path.parent):
        if wanted is not None and _listed and _listed.get(_stamp(file), wanted) != wanted:
            continue
        header = header_of(file) if identify(file) is DICOM else None
        name = "" if header is None else text(header, "SeriesInstanceUID")
        if header is None or not (name or "PixelData" in header):
            strays.append(file)
        elif is_image(header) and wanted in (None, name):
            series[name] += slices_in(header, file)
            if name not in labels:
                labels[name] = f"{text(header, 'Modality')} {header.get('SeriesDescription', '')!r}"
    if len(series) > 1:
        listed = "; ".join(
            f"{labels[name]}, {len(found)} images, such as {found[0].file.name}"
            for name, found in series.items()
        )
        raise InputError(
            f"it holds {len(series)} series: {listed}. Name one file of the one to use"
        )
    if not series:
        raise InputError("its DICOM files are damaged or cut off")
    slices = next(iter(series.values()))
    _refuse_damaged_slices(strays, slices)
    # A file that was copied within the folder is the same slice twice.
    unique = {(s.uid, s.index, s.position_mm, s.time, s.reference_ms, s.order): s for s in slices}
    return list(unique.values())


def remember_series(file: Path, series: str) -> None:
    """So that reading each of a folder's many series does not read every header again."""
    if len(_listed) >= _MOST_REMEMBERED:
        _listed.clear()
    _listed[_stamp(file)] = series


def _stamp(file: Path) -> tuple[str, int, int]:
    status = file.stat()
    return str(file.absolute()), status.st_size, status.st_mtime_ns


def header_of(file: Path) -> Dataset | None:
    try:
        header = read_header(file)
    except DAMAGE:
        return None
    return header if len(header) else None


def _series_of(file: Path) -> str:
    header = header_of(file)
    if header is None:
        raise InputError("it is damaged or cut off")
    if not is_image(header):
        raise InputError("it is DICOM, but not a PET, CT or MR image")
    return text(header, "SeriesInstanceUID")


def _refuse_damaged_slices(strays: list[Path], slices: list[Slice]) -> None:
    """An unreadable file named like the slices is one of them. At an end it would leave no gap."""
    names = {re.sub(r"\d+", "0", entry.file.name) for entry in slices}
    for file in strays:
        if re.sub(r"\d+", "0", file.name) in names:
            raise InputError(f"{file.name} is damaged or cut off: copy it again")
