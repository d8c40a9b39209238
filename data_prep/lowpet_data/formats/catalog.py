"""The image formats, and which of them a file is in, by its first bytes."""

import importlib
import re
import zlib
from dataclasses import dataclass
from pathlib import Path
from types import ModuleType

from lowpet_data.files import first_bytes
from lowpet_data.formats.raw import open_binary


@dataclass(frozen=True)
class Format:
    """`endings` are those that lowpet writes, the usual one first.

    The module has `read(path)` and, if there are endings, `write(volume, stand_in, destination)`.
    """

    name: str
    module_name: str
    endings: tuple[str, ...] = ()

    @property
    def module(self) -> ModuleType:
        return importlib.import_module(f"lowpet_data.formats.{self.module_name}")


NIFTI = Format("NIfTI", "nifti", (".nii.gz", ".nii"))
DICOM = Format("DICOM", "dicom", (".dcm",))
MICROPET = Format("microPET", "micropet", (".img.hdr", ".img"))
INTERFILE = Format("Interfile", "interfile", (".hv", ".h33"))
ECAT = Format("ECAT 7", "ecat")
ANALYZE = Format("Analyze", "nifti")
NRRD = Format("NRRD", "itk")
METAIMAGE = Format("MetaImage", "itk")
FORMATS = (NIFTI, DICOM, MICROPET, INTERFILE, ECAT, ANALYZE, NRRD, METAIMAGE)

DICOM_FILE_PREFIX = "lowpet_"
IMAGE_ENDING = re.compile(
    r"(?i)(\.(nii|img|v|hv|mhdr|h33|i33|dcm|ima|ecat|nrrd|nhdr|mha|mhd))(\.hdr)?(\.gz)?$"
)
_HEADER_BYTES = 16384
_HEADER_SIZES = {size.to_bytes(4, order) for size in (348, 540) for order in ("little", "big")}


def stem(path: Path) -> str:
    """The name without its format's ending, which may have several parts."""
    bare = IMAGE_ENDING.sub("", path.name)
    return re.sub(r"(?i)(\.i)?\.hdr(\.gz)?$", "", bare) if bare == path.name else bare


def identify(file: Path) -> Format | None:
    """The format of an image or an image's header. None for raw voxels and anything else."""
    try:
        with open_binary(file) as stream:
            start = stream.read(_HEADER_BYTES)
    except (OSError, EOFError, zlib.error):
        return None
    # Some archives store DICOM without its preamble: it then opens with a tag of group 8.
    if start[128:132] == b"DICM" or re.match(rb"(?s)\x08\0.\0.{4,200}1\.2\.840\.10008\.", start):
        return DICOM
    if start.startswith(b"MATRIX7"):
        return ECAT
    if start.startswith(b"NRRD000"):
        return NRRD
    if re.match(rb"(?s)(\w+ *=[^\n]*\n)*NDims *=.*\nElementDataFile *=", start):
        return METAIMAGE
    if start[:4] in _HEADER_SIZES and len(start) >= 348:
        if b"n+" in (start[344:346], start[4:6]):
            return NIFTI
        return ANALYZE if ".hdr" in file.name.lower() else None
    if re.search(rb"(?im)^\W{0,4}interfile\s*(:=|$)", start):
        if re.search(rb"(?i)name space\s*:=\s*image main header", start):
            return INTERFILE
        not_image = rb"(?i)list ?mode|projection ?data|sinogram|:=\s*(tangential|view|segment)"
        labels = b"\n".join(re.findall(rb"(?im)^.*(?:axis label|data format|word count).*$", start))
        is_image = re.search(rb"(?i)matrix size", start) and not re.search(not_image, labels)
        return INTERFILE if is_image else None
    return MICROPET if re.search(rb"(?im)^\s*file_type\s+5\s*$", start) else None


def data_file(header: Path, kind: Format) -> Path:
    """The file that holds the voxels of the scan whose header this is."""
    if kind is INTERFILE:
        return kind.module.data_file(header)
    if kind is MICROPET:
        beside = header.with_suffix("")
        return beside if beside.suffix or beside.exists() else header.with_suffix(".img")
    if kind is ANALYZE:
        names = [header.with_name(stem(header) + end) for end in (".img", ".img.gz", ".IMG")]
        return next(filter(Path.exists, names), names[0])
    if kind in (NRRD, METAIMAGE):
        name = header_field(header, "(?:data ?|ElementData)file")
        return header if name.upper() in ("", "LOCAL") else header.parent / name
    return header


def header_field(header: Path, key: str) -> str:
    """The value of the field that the pattern `key` matches, in a NRRD or MetaImage header."""
    start = first_bytes(header, _HEADER_BYTES).decode(errors="replace")
    field = re.search(rf"(?im)^{key} *[:=]+([^\n\0]*)", start)
    return field[1].strip() if field else ""
