"""Every image in a study's folder: which are PET scans to work on, and why the others are not."""

import hashlib
import re
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING

from lowpet_data.errors import InputError
from lowpet_data.formats import derivative
from lowpet_data.formats.catalog import DICOM
from lowpet_data.formats.finding import scans_in, walk

if TYPE_CHECKING:
    from lowpet_data.formats.dicom.listing import ListedSeries

_UNREAD_ENDING = re.compile(r"(?i)\.(mnc|mgz|mgh|tiff?|vtk|vti|gipl|par|head|xif|vff)(\.gz)?$")
_LONGEST_NAME = 48
_NOT_PICKED = "not picked by --series"
_SCANNERS = ("PT", "NM", "CT", "MR")


@dataclass(frozen=True)
class Found:
    """`path` is what `read_volume` takes, and `skipped` says why it is no scan to work on.

    A series that shares its folder with others has a `name` for a folder of its own. `dataset` is
    the top of the BIDS data set that the image is in.
    """

    path: Path
    skipped: str = ""
    series: "ListedSeries | None" = None
    name: str = ""
    dataset: Path | None = None

    def __str__(self) -> str:
        return f"{self.path.parent}, {self.series}" if self.name else str(self.path)


def survey(folder: Path, series: str | None = None) -> list[Found]:
    """From names and headers alone. `series` picks DICOM series by number or description."""
    found: list[Found] = []
    datasets = {folder.parent: derivative.dataset_above(folder)}
    for place, kinds in walk(folder):
        dataset = datasets[place.parent] or (place if derivative.is_dataset(place) else None)
        datasets[place] = dataset
        scans = scans_in(place, kinds)
        dicom = [file for file, kind in kinds.items() if kind is DICOM]
        here = list(_series_in(place, dicom, has_scan=place in scans)) if dicom else []
        here += [Found(scan) for scan in scans if scan != place]
        here += [
            Found(file, "lowpet does not read this format")
            for file, kind in kinds.items()
            if not kind and _UNREAD_ENDING.search(file.name)
        ]
        found += [_in_dataset(each, dataset) for each in here] if dataset else here
    return _without_uncorrected(found) if series is None else _picked(found, series, folder)


def one_series(path: Path, series: str | int | None) -> Path:
    """What `read_volume` takes for that DICOM series of the folder `path`, or else `path`."""
    if series is None:
        return path
    require_folder_for_series(path)
    picked = [each for each in survey(path, str(series)) if each.skipped != _NOT_PICKED]
    if len(picked) > 1:
        listed = "; ".join(map(str, picked[:5]))
        raise InputError(f"--series {series} matches {len(picked)} series, not one: {listed}")
    return picked[0].path


def require_folder_for_series(path: Path) -> None:
    if not path.is_dir():
        raise InputError(f"--series picks from a folder of DICOM, and {path} is none")


def _series_in(folder: Path, files: list[Path], *, has_scan: bool) -> Iterator[Found]:
    listed = DICOM.module.list_series(files)
    scans = sum(series.is_scan for series in listed)
    if has_scan and not scans:
        yield Found(folder)  # damaged, as reading it will report
    names = Counter(_folder_name(series).casefold() for series in listed)
    for series in listed:
        name, skipped = _folder_name(series), ""
        if names[name.casefold()] > 1:
            name += "_" + hashlib.sha256(series.uid.encode()).hexdigest()[:8]
        if not series.is_scan:
            kind = series.modality or "data"
            skipped = f"DICOM {kind} that holds no scan"
            skipped += " (a screen capture, a localiser or raw data)" * (kind in _SCANNERS)
        elif series.modality not in ("PT", "NM", ""):
            skipped = f"{series.modality}, not PET"
        elif not series.is_activity:
            skipped = "a projection or an attenuation map"
        if series.is_scan and scans == 1:
            yield Found(folder, skipped, series)
        else:
            yield Found(series.file, skipped, series, name)


def _folder_name(series: "ListedSeries") -> str:
    words = re.findall(r"\w+", f"series {series.number or ''} {series.description}")
    return "_".join(words)[:_LONGEST_NAME]


def _in_dataset(found: Found, dataset: Path) -> Found:
    if derivative.is_pet_scan(found.path, dataset):
        return replace(found, dataset=dataset)
    return replace(found, skipped="not a subject's *_pet image of this BIDS data set")


def _without_uncorrected(found: list[Found]) -> list[Found]:
    """Small animals are often imaged without the correction, so a study of only those is kept."""
    has_others = any(each.series and not each.skipped and not _uncorrected(each) for each in found)
    reason = "not corrected for attenuation; --series picks it"
    return [
        replace(each, skipped=reason) if has_others and _uncorrected(each) else each
        for each in found
    ]


def _uncorrected(found: Found) -> bool:
    return not found.skipped and found.series is not None and found.series.corrected is False


def _picked(found: list[Found], wanted: str, folder: Path) -> list[Found]:
    listed = [each.series for each in found if each.series]
    words = _loosely(wanted)
    if words.isdecimal() and any(each.number == int(words) for each in listed):
        picked = {each for each in listed if each.number == int(words)}
    else:
        names = {_loosely(each.description) for each in listed}
        # A part of a description will do, but 3 must not pick "3D" for want of a series 3.
        near = {name for name in names if words and words in name and not words.isdecimal()}
        matching = {words} & names or near
        if len(matching) != 1:
            cause = "several series' descriptions" if matching else "no series"
            choices = ", ".join(dict.fromkeys(map(str, listed))) or "no DICOM series"
            raise InputError(f"--series {wanted!r} matches {cause}: {folder} holds {choices}")
        picked = {each for each in listed if _loosely(each.description) in matching}
    return [each if each.series in picked else replace(each, skipped=_NOT_PICKED) for each in found]


def _loosely(text: str) -> str:
    return " ".join(text.casefold().split())
