"""A quick look at a slice's header that steps over its sequences.

pydicom builds every item of a sequence of undefined length, which is most of the time that reading
a scanner's series takes. Only one file's sequences are needed, and pydicom reads that one.
"""

import struct
from pathlib import Path

from pydicom import Dataset, FileMetaDataset, uid
from pydicom.dataelem import DataElement, RawDataElement
from pydicom.tag import BaseTag
from pydicom.valuerep import EXPLICIT_VR_LENGTH_32, STANDARD_VR

_SKIMMED_BYTES = 1 << 15
_FIRST_ELEMENT = 132
_UNDEFINED_LENGTH = 0xFFFFFFFF
_META_GROUP, _PHILIPS_GROUP, _FRAME_GROUPS, _ITEM_GROUP = 0x0002, 0x7053, 0x5200, 0xFFFE
_TRANSFER_SYNTAX, _PIXEL_DATA, _ITEM = 0x00020010, 0x7FE00010, 0xFFFEE000
_KINDS = {kind.encode() for kind in STANDARD_VR}
_LONG_KINDS = {kind.encode() for kind in EXPLICIT_VR_LENGTH_32}
_IMPLICIT = {uid.ImplicitVRLittleEndian.encode(): True, uid.ExplicitVRLittleEndian.encode(): False}
_TAG_AND_LENGTH, _KIND_AND_LENGTH, _LENGTH = map(struct.Struct, ("<HHI", "<2sH", "<I"))


def skim_header(file: Path) -> Dataset | None:
    """The public top-level elements of an ordinary uncompressed slice; None for any other file."""
    with file.open("rb") as stream:
        start = stream.read(_SKIMMED_BYTES)
    try:
        return _skim(start) if start[128:_FIRST_ELEMENT] == b"DICM" else None
    except (struct.error, KeyError):
        return None


def _skim(start: bytes) -> Dataset | None:
    meta: dict[BaseTag, DataElement | RawDataElement] = {}
    elements: dict[BaseTag, DataElement | RawDataElement] = {}
    at, depth, implicit_body, tag = _FIRST_ELEMENT, 0, False, 0
    while tag != _PIXEL_DATA or depth:
        group, number, length = _TAG_AND_LENGTH.unpack_from(start, at)
        tag, kind, at = group << 16 | number, b"", at + 8
        implicit = implicit_body and group != _META_GROUP
        if not implicit and group != _ITEM_GROUP:
            kind, length = _KIND_AND_LENGTH.unpack_from(start, at - 4)
            if kind in _LONG_KINDS:
                (length,), at = _LENGTH.unpack_from(start, at), at + 4
            if kind not in _KINDS or (length == _UNDEFINED_LENGTH and kind != b"SQ"):
                return None
        if group == _FRAME_GROUPS or (length == _UNDEFINED_LENGTH and tag == _PIXEL_DATA):
            return None
        if length == _UNDEFINED_LENGTH:
            depth += 1
            continue
        if group == _ITEM_GROUP:
            depth -= tag != _ITEM
        elif not depth and (group % 2 == 0 or group == _PHILIPS_GROUP):
            value, key = b"" if tag == _PIXEL_DATA else start[at : at + length], BaseTag(tag)
            element = RawDataElement(key, kind.decode() or None, length, value, at, implicit, True)
            (meta if group == _META_GROUP else elements)[key] = element
            if tag == _TRANSFER_SYNTAX:
                implicit_body = _IMPLICIT[value.rstrip(b"\0")]
        at += length
    header = Dataset(elements)
    header.file_meta = FileMetaDataset(meta)
    return header
