"""The series in a folder, as an export from a PACS mixes them."""

import re
from collections import defaultdict
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from pydicom import Dataset

from lowpet_data.formats.dicom.series import header_of, remember_series
from lowpet_data.formats.dicom.slices import is_image
from lowpet_data.formats.dicom.tags import DAMAGE, number, text

_NOT_ACTIVITY = {"MIP", "REPROJECTION", "1CM"}
_UNCORRECTED_NAME = re.compile(r"(?i)(?<![a-z])(nac|no[n\W_]*ac|uncorr)")


@dataclass(frozen=True)
class ListedSeries:
    """`is_scan` is false for screen captures, contours and reports, and `is_activity` for
    projections and mu-maps. `corrected`, for attenuation, is None where the series does not say."""

    file: Path
    uid: str
    number: int | None
    description: str
    modality: str
    files: int
    is_scan: bool
    is_activity: bool
    corrected: bool | None

    def __str__(self) -> str:
        parts = ("series", self.number, self.description and repr(self.description))
        return " ".join(str(part) for part in parts if part not in (None, ""))


def list_series(files: Iterable[Path]) -> list[ListedSeries]:
    """In the order of their numbers. A damaged file is left for the series' reader to report."""
    first: dict[tuple[str, bool], tuple[Path, Dataset]] = {}
    counts: dict[tuple[str, bool], int] = defaultdict(int)
    for file in files:
        with suppress(*DAMAGE):
            header = header_of(file)
            uid = "" if header is None else text(header, "SeriesInstanceUID")
            if header is not None and (uid or "PixelData" in header):
                key = uid, is_image(header)
                remember_series(file, uid)
                first.setdefault(key, (file, header))
                counts[key] += 1
    found = [_listed(*first[key], *key, count) for key, count in counts.items()]
    return sorted(found, key=lambda series: series.number or 0)


def _listed(file: Path, header: Dataset, uid: str, is_scan: bool, files: int) -> ListedSeries:
    description, modality = str(header.get("SeriesDescription") or ""), text(header, "Modality")
    series_number = int(number(header, "SeriesNumber")) if text(header, "SeriesNumber") else None
    corrected = _is_corrected(header, description) if is_scan and modality == "PT" else None
    kind = "\\".join(text(header, name) for name in ("ImageType", "SeriesType", "Units"))
    is_activity = not _NOT_ACTIVITY.intersection(re.findall(r"\w+", kind.upper()))
    facts = (series_number, description, modality, files, is_scan, is_activity, corrected)
    return ListedSeries(file, uid, *facts)


def _is_corrected(header: Dataset, description: str) -> bool | None:
    if corrections := text(header, "CorrectedImage"):
        return "ATTN" in corrections.upper()
    if enhanced := text(header, "AttenuationCorrected"):
        return enhanced.upper() == "YES"
    return False if _UNCORRECTED_NAME.search(description) else None
