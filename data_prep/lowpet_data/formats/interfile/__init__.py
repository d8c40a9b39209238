"""Interfile images: version 3.3, and the PET dialects of STIR, Siemens and PMOD."""

from lowpet_data.formats.interfile.layout import data_file
from lowpet_data.formats.interfile.reading import read
from lowpet_data.formats.interfile.siemens import frame_headers
from lowpet_data.formats.interfile.writing import write

__all__ = ["data_file", "frame_headers", "read", "write"]
