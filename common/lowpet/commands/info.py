"""`lowpet info`."""

from pathlib import Path
from typing import Any

from lowpet.bundles import open_bundle, shipped_bundles
from lowpet.bundles.bundle import is_bundle
from lowpet_data.errors import InputError


def info(path: Path | str | None = None, *, series: str | int | None = None) -> dict[str, Any]:
    """Describe an image, a list-mode file, a cohort, or a bundle (by folder or name).

    For a folder of several scans or DICOM series, list them. With no path, list the methods.

    --series  describe the folder's DICOM series of this number or description
    """
    shipped = shipped_bundles()
    if path is None:
        rows = [bundle.describe() for bundle in shipped]
        return {"methods": [{"name": r["method"], "description": r["description"]} for r in rows]}
    path = Path(path)
    if is_bundle(path):
        return open_bundle(path).describe()
    if not path.exists() and str(path) in [bundle.name for bundle in shipped]:
        return open_bundle(str(path)).describe()

    from lowpet_data import formats, listmode
    from lowpet_data.cohort.table import table_in
    from lowpet_data.formats.survey import one_series, survey

    path = one_series(path, series)
    if table_in(path).is_file() if path.is_dir() else path.suffix.lower() in (".csv", ".tsv"):
        return _describe_cohort(path)

    if listmode.is_listmode(path):
        return listmode.describe(listmode.open_listmode(path))
    try:
        return formats.describe(formats.read_volume(path))
    except InputError:
        found = survey(path) if path.is_dir() else []
        raw = listmode.find_listmode(path) if path.is_dir() else []
        images = sum(not each.series or each.series.is_scan for each in found)
        if images < 2 and (images or not raw):
            raise
        return formats.describe_folder(found) | ({"list_mode": raw} if raw else {})


def _describe_cohort(path: Path) -> dict[str, Any]:
    from lowpet_data.cohort import check_images, read_cohort
    from lowpet_data.cohort.scans import SUBJECT_IMAGES

    cohort = read_cohort(path)
    check_images(cohort)
    extras = ("counts", *SUBJECT_IMAGES)
    return {
        "format": "cohort",
        "subjects": cohort.subjects,
        "images": len(cohort.scans),
        "fractions": sorted({scan.fraction for scan in cohort.scans}),
        "optional_columns": [n for n in extras if any(getattr(scan, n) for scan in cohort.scans)],
    }
