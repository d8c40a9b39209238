"""Writing a series' files. pydicom would encode the shared elements anew for each slice."""

import io
from collections.abc import Set
from pathlib import Path

import pydicom
from pydicom import Dataset, FileMetaDataset
from pydicom.filebase import DicomBytesIO
from pydicom.filewriter import write_data_element, write_file_meta_info
from pydicom.uid import ExplicitVRLittleEndian

_PREAMBLE = bytes(128) + b"DICM"


class SliceWriter:
    def __init__(self, shared: Dataset) -> None:
        shared.file_meta = FileMetaDataset()
        shared.file_meta.TransferSyntaxUID = ExplicitVRLittleEndian
        # Saving it whole settles each element's type and character set, and fills in the meta.
        saved = io.BytesIO()
        shared.save_as(saved, enforce_file_format=True)
        saved.seek(0)
        settled = pydicom.dcmread(saved)
        self._characters = settled.get("SpecificCharacterSet")
        self._meta, self._shared = settled.file_meta, self._encoded(settled)

    def write(self, own: Dataset, without: Set[int], file: Path) -> None:
        """`own` has the slice's UID and pixels, and whatever else is its alone."""
        self._meta.MediaStorageSOPInstanceUID = own.SOPInstanceUID
        meta = DicomBytesIO()
        write_file_meta_info(meta, self._meta, enforce_standard=False)
        elements = self._shared | self._encoded(own)
        in_order = (elements[tag] for tag in sorted(elements.keys() - without))
        file.write_bytes(b"".join([_PREAMBLE, meta.getvalue(), *in_order]))

    def _encoded(self, dataset: Dataset) -> dict[int, bytes]:
        elements = {}
        for element in dataset.elements():
            buffer = DicomBytesIO()
            buffer.is_little_endian, buffer.is_implicit_VR = True, False
            write_data_element(buffer, element, self._characters)
            elements[int(element.tag)] = buffer.getvalue()
        return elements
