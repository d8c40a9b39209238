"""DICOM PET series, read and written. CT and MR series are read too."""

import logging
import warnings
from pathlib import Path

from lowpet_data.errors import InputError
from lowpet_data.formats.dicom import listing, reading, series, tags, writing
from lowpet_data.formats.dicom.writing import written_units
from lowpet_data.volume import Volume

__all__ = ["list_series", "may_be_image", "read", "write", "written_units"]

# pydicom warns of each value that breaks the standard, and scanners' files are full of them.
logging.getLogger("pydicom").setLevel(logging.ERROR)


def may_be_image(file: Path) -> bool:
    with warnings.catch_warnings(action="ignore", category=UserWarning):
        return series.may_be_image(file)


def list_series(files: list[Path]) -> list[listing.ListedSeries]:
    with warnings.catch_warnings(action="ignore", category=UserWarning):
        return listing.list_series(files)


def read(path: Path) -> Volume:
    with warnings.catch_warnings(action="ignore", category=UserWarning):
        return reading.read_series(path)


def write(volume: Volume, stand_in: Path, destination: Path) -> None:
    with warnings.catch_warnings(action="ignore", category=UserWarning):
        try:
            writing.write_series(volume, stand_in)
        except (InputError, OSError):
            raise
        except (*tags.DAMAGE, TypeError, AttributeError, ArithmeticError) as error:
            # pydicom decodes most of a source's elements only now, as it writes them.
            cause = str(error).partition("\n")[0][:200]
            raise InputError(
                f"{destination}: DICOM cannot hold the scan's header, which is damaged or has "
                f"impossible times ({cause}). Write NIfTI instead"
            ) from error
