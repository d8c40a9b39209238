"""Refusing an output before any work is done for it."""

import os
from collections.abc import Iterable
from pathlib import Path

from lowpet_data.errors import InputError
from lowpet_data.outputs.ledger import LEDGER_NAME, Ledger

SCRATCH = ".{name}.partial-"
ANY_SCRATCH = SCRATCH.format(name="*") + "*"
UNFINISHED = ".{name}.unfinished"
_HOUSEKEEPING = (ANY_SCRATCH, UNFINISHED.format(name="*"), LEDGER_NAME)


def require_new(path: Path, *, overwrite: bool, inputs: Iterable[Path] = ()) -> None:
    """Refuse an output that exists or is an input. An empty folder is new."""
    if any(path.resolve() == source.resolve() for source in inputs):
        raise InputError(f"{path} is also an input: choose another output")
    for parent in path.parents:
        if parent.exists() and not parent.is_dir():
            raise InputError(f"{path} cannot be made: {parent} is a file, not a folder")
    if not os.access(home := nearest_folder(path), os.W_OK):
        raise InputError(f"{path} cannot be made: you may not write in {home}")
    taken = path.exists()
    if path.is_dir():
        taken = any(not any(map(entry.match, _HOUSEKEEPING)) for entry in path.iterdir())
    if taken and not overwrite:
        raise InputError(f"{path} already exists: choose another output, or add --overwrite")


def require_new_folder(
    path: Path, *, overwrite: bool, inputs: Iterable[Path] = (), writes: Iterable[str] = ()
) -> None:
    """As `require_new`, for an output that is a folder.

    `writes` are patterns of files that it will have. A user's file in the place of one of them is
    refused now, and not only after a long job.
    """
    if path.is_file():
        raise InputError(f"{path} is a file, and this output is a folder: choose another")
    require_new(path, overwrite=overwrite, inputs=inputs)
    Ledger(path).require_own(file for pattern in writes for file in path.glob(pattern))


def nearest_folder(path: Path) -> Path:
    """The nearest folder that exists. That may be `path` itself, which can be a mount point."""
    return next(folder for folder in (path, *path.resolve().parents) if folder.is_dir())
