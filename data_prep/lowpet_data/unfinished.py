"""The hidden place for unfinished work, from which the same command resumes after a kill.

    with Unfinished(out) as work:
        piece = work.place(cohort.scans, bundle.digest(), seed)
        if not piece.exists():
            ...  # make it, as a file or a folder, through `outputs.staged`

A piece is named after all that it depends on, so other inputs or settings never meet it.
"""

import hashlib
import shutil
from collections.abc import Mapping
from dataclasses import fields, is_dataclass
from functools import cache
from importlib import metadata
from pathlib import Path
from typing import Self

from filelock import FileLock, Timeout

from lowpet_data.errors import InputError
from lowpet_data.outputs.checks import UNFINISHED

_LOCK = "lock"


class Unfinished:
    """The work towards `out`: in a hidden folder inside it, or beside it while it does not exist.

    As a context, it keeps other runs from `out`, and removes the folder unless the block fails
    with work to resume. Set `keep` to resume after a block that went on past a fault. A process
    that only reads the pieces needs no context.
    """

    def __init__(self, out: Path) -> None:
        self.out, self.keep = out, False
        whole = out.resolve()
        beside = whole.parent / UNFINISHED.format(name=whole.name[:48])
        # An output that is a mount point has no room beside it.
        inside = whole.is_dir() and not beside.exists()
        self.folder = whole / UNFINISHED.format(name="lowpet") if inside else beside

    def place(self, *inputs: object) -> Path:
        """The path for the piece that depends on `inputs`. It exists only if a run has made it.

        A `Path` among them, also in a list, mapping or dataclass, counts with its files' sizes and
        times. Anything else counts by its `repr`.
        """
        identity = repr((_version(), _identity(inputs))).encode()
        return self.folder / hashlib.sha256(identity).hexdigest()[:20]

    def __enter__(self) -> Self:
        self.folder.mkdir(parents=True, exist_ok=True)
        self._lock = FileLock(self.folder / _LOCK)
        try:
            self._lock.acquire(blocking=False)
        except Timeout:
            raise InputError(
                f"another run is writing {self.out}: wait, or choose another output"
            ) from None
        return self

    def __exit__(self, failure: type[BaseException] | None, *_: object) -> None:
        self._lock.release()
        begun = any(entry.name != _LOCK for entry in self.folder.iterdir())
        if not (begun and (failure or self.keep)):
            shutil.rmtree(self.folder)


@cache
def _version() -> str:
    return metadata.version("lowpet")


def _identity(value: object) -> object:
    if isinstance(value, Path):
        entries = sorted(value.iterdir()) if value.is_dir() else [value]
        files = [(entry.name, entry.stat()) for entry in entries if entry.is_file()]
        return value.resolve(), [(name, stat.st_size, stat.st_mtime_ns) for name, stat in files]
    if is_dataclass(value):
        return [_identity(getattr(value, field.name)) for field in fields(value) if field.compare]
    if isinstance(value, Mapping):
        return sorted((repr(key), repr(_identity(item))) for key, item in value.items())
    return list(map(_identity, value)) if isinstance(value, list | tuple) else value
