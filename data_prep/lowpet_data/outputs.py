"""Outputs appear whole or not at all, and replace nothing unless asked."""

import errno
import glob
import os
import shutil
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from tempfile import TemporaryDirectory

from lowpet_data.errors import InputError

_SCRATCH = ".{name}.partial-"
_ANY_SCRATCH = _SCRATCH.format(name="*") + "*"
_LOCK = ".lock"
_NO_ROOM = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)


def require_new(path: Path, *, overwrite: bool, inputs: Iterable[Path] = ()) -> None:
    """Refuse, before any work, an output that exists or is an input. An empty folder is new."""
    if any(path.resolve() == source.resolve() for source in inputs):
        raise InputError(f"{path} is also an input: choose another output")
    for parent in path.parents:
        if parent.exists() and not parent.is_dir():
            raise InputError(f"{path} cannot be made: {parent} is a file, not a folder")
    if not os.access(home := _home(path), os.W_OK):
        raise InputError(f"{path} cannot be made: you may not write in {home}")
    taken = path.exists()
    if path.is_dir():
        taken = any(not entry.match(_ANY_SCRATCH) for entry in path.iterdir())
    if taken and not overwrite:
        raise InputError(f"{path} already exists: choose another output, or add --overwrite")


def require_new_folder(path: Path, *, overwrite: bool, inputs: Iterable[Path] = ()) -> None:
    """As `require_new`, for an output that is a folder."""
    if path.is_file():
        raise InputError(f"{path} is a file, and this output is a folder: choose another")
    require_new(path, overwrite=overwrite, inputs=inputs)


def scratch_folders(folder: Path) -> list[Path]:
    """What `staged` is writing in `folder`, or was writing when it was killed."""
    return list(folder.glob(_ANY_SCRATCH))


@contextmanager
def staged(path: Path, *, overwrite: bool, stale: Iterable[str] = ()) -> Iterator[Path]:
    """Yield a hidden stand-in for `path`, and move it into place if the block succeeds.

    Make the stand-in a file or a folder. Files written beside it (a header's data file) move too,
    before it. Overwriting a folder replaces the entries that were written and removes those that
    match a `stale` pattern; the user's other files stay.
    """
    require_new(path, overwrite=overwrite)
    path = path.resolve()
    with _scratch_for(path) as scratch:
        stand_in = scratch / path.name
        yield stand_in
        companions = [entry for entry in scratch.iterdir() if entry != stand_in]
        moves = [(entry, path.with_name(entry.name)) for entry in [*companions, stand_in]]
        for source, target in moves:
            require_new(target, overwrite=overwrite)
            if target.exists() and target.is_dir() != source.is_dir():
                kind = "folder" if target.is_dir() else "file"
                raise InputError(f"{target} is an existing {kind}: choose another output")
        path.parent.mkdir(parents=True, exist_ok=True)
        for source, target in moves:
            if target.is_dir():
                _merge_folder(source, target, stale)
            else:
                source.replace(target)


def _home(path: Path) -> Path:
    """The nearest folder that exists. That may be `path` itself, which can be a mount point."""
    return next(folder for folder in (path, *path.resolve().parents) if folder.is_dir())


@contextmanager
def _scratch_for(path: Path) -> Iterator[Path]:
    """An empty folder on `path`'s file system. Its lock tells it from one left by a killed run."""
    from filelock import FileLock

    home, prefix = _home(path), _SCRATCH.format(name=path.name[:48])
    for lock in home.glob(f"{glob.escape(prefix)}*/{_LOCK}"):
        with suppress(OSError):
            FileLock(lock).acquire(blocking=False).lock.release()
            shutil.rmtree(lock.parent)
    try:
        with TemporaryDirectory(prefix=prefix, dir=home) as top, FileLock(Path(top, _LOCK)):
            scratch = Path(top, "new")
            scratch.mkdir()
            yield scratch
    except OSError as error:
        if error.errno not in _NO_ROOM:
            raise
        advice = f"{os.strerror(error.errno)} for {path}: make room, and run the command again"
        raise OSError(error.errno, advice) from error


def _merge_folder(source: Path, target: Path, stale: Iterable[str]) -> None:
    for old in [entry for pattern in stale for entry in target.glob(pattern)]:
        _remove(old)
    for entry in list(source.iterdir()):
        _remove(target / entry.name)
        entry.replace(target / entry.name)


def _remove(path: Path) -> None:
    if path.is_dir() and not path.is_symlink():
        shutil.rmtree(path)
    else:
        path.unlink(missing_ok=True)
