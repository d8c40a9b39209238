"""What an output is called, and whether it may be written."""

import logging
import os
import re
import zlib
from contextlib import suppress
from pathlib import Path

from lowpet_data.errors import InputError
from lowpet_data.formats.bids import sidecar_path
from lowpet_data.formats.catalog import (
    DICOM,
    FORMATS,
    INTERFILE,
    MICROPET,
    NIFTI,
    Format,
    data_file,
    stem,
)
from lowpet_data.formats.finding import locate
from lowpet_data.formats.raw import open_binary
from lowpet_data.outputs import refuse_to_replace, require_new

ENDINGS_HELP = (
    "end it in .nii.gz or .nii, .dcm (a DICOM folder), .img (microPET) or .hv (Interfile)"
)
_NOTE_WITHIN_BYTES = 1 << 20
log = logging.getLogger(__name__)


def format_for(out: Path) -> Format | None:
    """The format that an output's ending asks for."""
    return next((kind for kind in FORMATS if out.name.lower().endswith(kind.endings)), None)


def output_name(source: Path) -> str:
    """The scan's own name, with another ending if lowpet does not write that one."""
    kind, scan = locate(source)
    if kind is DICOM:
        return scan.resolve().name if scan.is_dir() else stem(scan)
    return stem(scan) + _ending(kind, scan)


def output_path(source: Path, out: Path | str) -> Path:
    """Where a result made from `source` goes when the user asks for `out`.

    An ending picks the format. With none it is the source's, or NIfTI if that is only read.
    A folder, which a closing slash asks for too, gets the result under the source's name.
    """
    kind, scan = locate(source)
    closing_slash, out = str(out).endswith(("/", os.sep)), Path(out)
    if format_for(out) and not closing_slash:
        return header_path(out)
    is_folder = closing_slash or out.is_dir()
    if not is_folder and re.fullmatch(r"\.[a-z][a-z0-9]{0,3}", out.suffix.lower()):
        raise InputError(f"{out}: lowpet does not write {out.suffix} files; {ENDINGS_HELP}")
    if kind is DICOM:
        return out
    if not kind.endings:
        log.info("%s is read but not written: the output is NIfTI", kind.name)
    if is_folder:
        require_own_image(image := out / output_name(scan))
        return image
    return out.with_name(out.name + _ending(kind, scan))


def require_own_image(image: Path) -> None:
    """Where lowpet has chosen an output's name, it replaces only an image that has its note."""
    if image.is_file():
        with suppress(OSError, EOFError, zlib.error), open_binary(image) as file:
            if re.search(rb"lowpet (\{|note \[)", file.read(_NOTE_WITHIN_BYTES)):
                return
        refuse_to_replace([image])


def header_path(out: Path) -> Path:
    """A microPET pair goes by its header's name, whichever of the two the user typed."""
    return out.with_name(out.name + ".hdr") if out.suffix.lower() == ".img" else out


def written_data_file(header: Path) -> Path:
    """The data file that lowpet writes beside a microPET or Interfile header."""
    return header.with_suffix({".hv": ".v", ".h33": ".i33", ".hdr": ""}[header.suffix.lower()])


def files_of(out: Path) -> list[Path]:
    """An output, and the data file or sidecar that goes with it."""
    if format_for(out) in (MICROPET, INTERFILE):
        return [out, written_data_file(out)]
    return [out, sidecar_path(out)] if format_for(out) is NIFTI else [out]


def require_writable(out: Path, *, overwrite: bool, source: Path | None = None) -> None:
    """Refuse an output, or a file that goes with it, that exists or is part of `source`."""
    inputs, has_sidecar = [], False
    if source is not None:
        kind, scan = locate(source)
        inputs = [source, scan, data_file(scan, kind)]
        inputs += [scan.parent] if kind is DICOM and scan.is_file() else []
        has_sidecar = kind is NIFTI and sidecar_path(scan).exists()
        has_sidecar = has_sidecar and sidecar_path(scan).resolve() != sidecar_path(out).resolve()
    for file in [out] if format_for(out) is NIFTI and not has_sidecar else files_of(out):
        require_new(file, overwrite=overwrite, inputs=inputs)


def _ending(kind: Format, scan: Path) -> str:
    endings = kind.endings or NIFTI.endings
    return next((end for end in endings if scan.name.lower().endswith(end)), endings[0])
