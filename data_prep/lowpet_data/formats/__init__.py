"""One reader and one writer for every image format."""

from lowpet_data.formats.description import describe, describe_folder
from lowpet_data.formats.finding import find_scans
from lowpet_data.formats.naming import output_name, output_path, require_writable
from lowpet_data.formats.volumes import read_volume, staged_volume, write_volume, written_units

__all__ = [
    "describe",
    "describe_folder",
    "find_scans",
    "output_name",
    "output_path",
    "read_volume",
    "require_writable",
    "staged_volume",
    "write_volume",
    "written_units",
]
