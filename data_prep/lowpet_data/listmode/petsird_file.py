"""PETSIRD's header and time blocks, through its own library.

A header with efficiency tables takes the library seconds to read or write. So it is read once and
written once, and the blocks are read and written behind a blank header.
"""

import io
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path
from types import ModuleType
from typing import Any, Self

from lowpet_data.errors import InputError, import_extra

SIGNATURE = b"yardl"


@dataclass(frozen=True, eq=False)
class PetsirdFile:
    path: Path
    header: Any
    header_bytes: int

    @classmethod
    def open(cls, path: Path) -> Self:
        library = _library()
        with path.open("rb") as file, _as_input_error(path):
            reader = library.BinaryPETSIRDReader(file)
            header = reader.read_header()
            read_ahead = reader._stream._last_read_count - reader._stream._offset
            return cls(path, header, file.tell() - read_ahead)

    def blocks(self) -> Iterator[Any]:
        library = _library()
        with self.path.open("rb") as file, _as_input_error(self.path):
            file.seek(self.header_bytes)
            stream = io.BufferedReader(_Prefixed(_encoded(library.Header()), file))
            reader = library.BinaryPETSIRDReader(stream)
            reader.read_header()
            yield from reader.read_time_blocks()


@contextmanager
def petsird_writers(paths: Sequence[Path], header: Any) -> Iterator[list[Any]]:
    """A writer of time blocks for each path. All the files get `header`."""
    library = _library()
    start, blank = _encoded(header), library.Header()
    with ExitStack() as stack:
        files = [stack.enter_context(path.open("wb")) for path in paths]
        writers = []
        for file in files:
            file.seek(len(start) - len(_encoded(blank)))
            writers.append(library.BinaryPETSIRDWriter(file))
            writers[-1].write_header(blank)
            writers[-1].write_time_blocks([])
        yield writers
        for writer, file in zip(writers, files, strict=True):
            writer.close()
            file.seek(0)
            file.write(start)


class _Prefixed(io.RawIOBase):
    """Reads as `prefix`, then as the rest of `file`."""

    def __init__(self, prefix: bytes, file: io.BufferedIOBase) -> None:
        self.prefix, self.file = io.BytesIO(prefix), file

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        return self.prefix.readinto(buffer) or self.file.readinto(buffer)


def _encoded(header: Any) -> bytes:
    """A file's bytes before its first block."""
    memory = io.BytesIO()
    with _library().BinaryPETSIRDWriter(memory) as writer:
        writer.write_header(header)
        writer.write_time_blocks([])
    return memory.getvalue().removesuffix(b"\0")  # which ends the blocks


def _library() -> ModuleType:
    return import_extra("petsird", "petsird")


@contextmanager
def _as_input_error(path: Path) -> Iterator[None]:
    try:
        yield
    except Exception as error:  # the library has no exception of its own
        raise InputError(
            f"{path} is cut off, damaged, or written by another version of petsird: "
            "copy it again, or write it with the installed version"
        ) from error
