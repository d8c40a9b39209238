"""Which of an output folder's files lowpet wrote, and still are as it wrote them.

A DICOM series' folder has no ledger: there, lowpet's slices are known by their names and headers.
"""

import json
import re
import zlib
from collections.abc import Iterable, Iterator, Mapping
from functools import cached_property
from pathlib import Path

from lowpet_data.errors import InputError
from lowpet_data.outputs.released import released_files

LEDGER_NAME = ".lowpet-files"
# Viewers take every file in a series' folder for a slice, so slices speak for themselves.
_SLICE_NAME, _SLICE_MARK = re.compile(r"lowpet_\d{5}\.dcm"), b"lowpet"
_CHECKED_BYTES, _CHUNK_BYTES = 1 << 22, 1 << 20
_NAMED_FILES = 5


class Ledger:
    """A hidden file in `folder`, with a line for each file written: its path, size and checksum.

    Lines are only added, and before their files appear, so a kill cannot disown a file. Version
    0.1.0 kept no ledger: its files are known by their layout, or are given as `released`.
    """

    def __init__(self, folder: Path, released: Iterable[Path] = ()) -> None:
        self.folder, self._file, self._released = folder, folder / LEDGER_NAME, released

    def owns(self, file: Path) -> bool:
        if file.is_symlink():
            return False
        if file.is_dir():
            return all(map(self.owns, file.iterdir()))
        if _SLICE_NAME.fullmatch(file.name):
            return _SLICE_MARK in file.read_bytes()
        return file.name == LEDGER_NAME or self.lists(file)

    def lists(self, file: Path) -> bool:
        """As `owns`, but never for a file of another output that lies within this one."""
        return file.is_file() and not file.is_symlink() and self._line(file, file) in self._lines

    def require_own(self, files: Iterable[Path]) -> None:
        """Refuse to replace those of `files` that exist and are somebody else's work."""
        refuse_to_replace([file for file in files if is_there(file) and not self.owns(file)])

    def add(self, files: Mapping[Path, Path]) -> None:
        """Enter each file, under the path that it is about to have."""
        listed = {new: old for old, new in files.items() if not _SLICE_NAME.fullmatch(new.name)}
        lines = {self._line(old, new) for new, old in listed.items()}
        lines = lines - self._lines if self._file.exists() else lines | self._lines
        if lines:
            with self._file.open("a", encoding="ascii") as ledger:
                # The line's end comes first, in case a full disk cut the last one short.
                ledger.writelines(f"\n{line}" for line in sorted(lines))
            self._lines.update(lines)

    @cached_property
    def _lines(self) -> set[str]:
        if self._file.exists():
            return set(self._file.read_text("latin-1").splitlines())
        earlier = {*released_files(self.folder), *self._released}
        return {self._line(file, file) for file in earlier if file.is_file()}

    def _line(self, content: Path, place: Path) -> str:
        name = place.relative_to(self.folder).as_posix()
        return json.dumps([name, content.stat().st_size, _checksum(content)])


def refuse_to_replace(files: list[Path]) -> None:
    if files:
        names = ", ".join(map(str, sorted(files)[:_NAMED_FILES]))
        more = f" and {len(files) - _NAMED_FILES} more" * (len(files) > _NAMED_FILES)
        raise InputError(
            f"{names}{more} would be replaced, and lowpet replaces only what it wrote and nobody "
            "has changed: move that away, or choose another output"
        )


def is_there(path: Path) -> bool:
    return path.exists() or path.is_symlink()


def files_at(path: Path) -> Iterator[Path]:
    """The file itself, or a folder's files at any depth. Links are not followed."""
    if path.is_dir() and not path.is_symlink():
        yield from (file for entry in sorted(path.iterdir()) for file in files_at(entry))
    else:
        yield path


def _checksum(file: Path) -> int:
    """Of both ends of a long file, which is list mode: reading it all would slow decimation."""
    checksum, size = 0, file.stat().st_size
    with file.open("rb") as stream:
        while chunk := stream.read(_CHUNK_BYTES):
            checksum = zlib.crc32(chunk, checksum)
            if stream.tell() == _CHECKED_BYTES:
                stream.seek(max(_CHECKED_BYTES, size - _CHECKED_BYTES))
    return checksum
