"""DICOM PET series, read and written. CT and MR series are read too."""

import logging
import warnings
from pathlib import Path

from lowpet_data.formats.dicom import reading, series, writing
from lowpet_data.volume import Volume

# pydicom warns of each value that breaks the standard, and scanners' files are full of them.
logging.getLogger("pydicom").setLevel(logging.ERROR)


def may_be_image(file: Path) -> bool:
    with warnings.catch_warnings(action="ignore", category=UserWarning):
        return series.may_be_image(file)


def read(path: Path) -> Volume:
    with warnings.catch_warnings(action="ignore", category=UserWarning):
        return reading.read_series(path)


def write(volume: Volume, stand_in: Path, destination: Path) -> None:
    with warnings.catch_warnings(action="ignore", category=UserWarning):
        writing.write_series(volume, stand_in)
