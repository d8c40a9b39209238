"""PETLINK as Siemens scanners export it: in a DICOM file, in a .bf beside one, or as a .ptd."""

import re
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Self

from lowpet_data.errors import InputError
from lowpet_data.files import first_bytes
from lowpet_data.interfile.keys import MAX_HEADER_BYTES
from lowpet_data.listmode.records import Extent

if TYPE_CHECKING:
    from lowpet_data.listmode.siemens_dicom import ExportHeader

_PTD_MARK = b"LARGE_PET_LM_RAWDATA"
_PTD_END_BYTES = 4 + len(_PTD_MARK)


def is_export(path: Path) -> bool:
    """Without pydicom, since every slice of a CT beside the list mode is asked too."""
    start = first_bytes(path, 1024)
    return (start[128:132] == b"DICM" and b"PET_LISTMODE" in start) or _is_ptd(path)


def find_export(path: Path) -> Path | None:
    """The file with the DICOM header, given it or its .bf."""
    candidates = _namesakes(path) if _is_bf(path) else [path]
    return next(filter(is_export, candidates), None)


def is_other_export(path: Path) -> bool:
    """Whether a .ptd or a .bf has its DICOM header, as a normalisation or a sinogram has."""
    if not _is_bf(path):
        return path.suffix.lower() == ".ptd" and _has_other_end(path)
    return any(first_bytes(each, 132)[128:] == b"DICM" for each in _namesakes(path))


@dataclass(frozen=True, eq=False)
class Export:
    """`words` are in `path` after the DICOM header, in it before the header, or in the .bf."""

    path: Path
    header: "ExportHeader"
    words: Extent

    @classmethod
    def open(cls, path: Path) -> Self:
        from lowpet_data.listmode.siemens_dicom import ExportHeader

        if _is_ptd(path):
            end = _last_bytes(path, _PTD_END_BYTES)
            size = int.from_bytes(end[:4], "little") + _PTD_END_BYTES
            if size > min(path.stat().st_size, MAX_HEADER_BYTES):
                raise InputError(f"{path} has a damaged end: copy it again")
            dicom = _last_bytes(path, size)[:-_PTD_END_BYTES]
            words = Extent(path, 0, path.stat().st_size - size)
            return cls(path, ExportHeader.parse(path, dicom), words)
        start = first_bytes(path, MAX_HEADER_BYTES)
        header = ExportHeader.parse(path, start, with_words=True)
        if header.words.stop > path.stat().st_size:
            raise InputError(f"{path} is cut off: copy it again")
        beside = next(filter(_is_bf, _namesakes(path)), None)
        if beside and (not header.words or beside.stat().st_size > len(header.words)):
            return cls(path, ExportHeader.parse(path, start), Extent(beside))
        if not header.words:
            raise InputError(f"{path} holds no events: put {path.stem}.bf beside it")
        return cls(path, header, Extent(path, header.words.start, header.words.stop))

    @property
    def files(self) -> tuple[Path, ...]:
        return tuple(dict.fromkeys((self.path, self.words.path)))

    @property
    def header_is_first(self) -> bool:
        return self.words.start > 0

    def write_header(self, path: Path, dicom: bytes) -> None:
        """Into a realisation whose words are written, with room before them if that is needed."""
        if self.header_is_first:
            with path.open("r+b") as file:
                file.write(dicom)
            return
        with path.open("ab") as file:
            file.write(dicom)
            if self.words.path == self.path:
                file.write(len(dicom).to_bytes(4, "little") + _PTD_MARK)


def _is_ptd(path: Path) -> bool:
    return _last_bytes(path, len(_PTD_MARK)) == _PTD_MARK


def _has_other_end(path: Path) -> bool:
    end = _last_bytes(path, MAX_HEADER_BYTES)
    return b"DICM" in end and not re.search(rb"(?i)list ?mode", end)


def _is_bf(path: Path) -> bool:
    return path.suffix.lower() == ".bf"


def _namesakes(path: Path) -> list[Path]:
    """A DICOM file may have no ending."""
    stems = path.stem, path.name
    beside = (entry for entry in sorted(path.parent.iterdir()) if entry != path)
    return [e for e in beside if (e.stem in stems or e.name in stems) and e.is_file()]


def _last_bytes(path: Path, count: int) -> bytes:
    with path.open("rb") as file:
        file.seek(max(0, path.stat().st_size - count))
        return file.read()
