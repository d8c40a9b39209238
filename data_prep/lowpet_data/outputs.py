"""Outputs appear whole or not at all, and replace nothing unless asked."""

import shutil
import tempfile
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path

from lowpet_data.errors import InputError


def require_new(path: Path, *, overwrite: bool, inputs: Iterable[Path] = ()) -> None:
    """Refuse, before any work, an output that exists or is an input. An empty folder is new."""
    if any(path.resolve() == source.resolve() for source in inputs):
        raise InputError(f"{path} is also an input: choose another output")
    for parent in path.parents:
        if parent.exists() and not parent.is_dir():
            raise InputError(f"{path} cannot be made: {parent} is a file, not a folder")
    taken = any(path.iterdir()) if path.is_dir() else path.exists()
    if taken and not overwrite:
        raise InputError(f"{path} already exists: choose another output, or add --overwrite")


@contextmanager
def staged(path: Path, *, overwrite: bool, stale: Iterable[str] = ()) -> Iterator[Path]:
    """Yield a hidden stand-in for `path`, and move it into place if the block succeeds.

    Make the stand-in a file or a folder. Files written beside it (a header's data file) move too,
    before it. Overwriting a folder replaces the entries that were written and removes those that
    match a `stale` pattern; the user's other files stay.
    """
    require_new(path, overwrite=overwrite)
    path = path.resolve()
    home = next(parent for parent in path.parents if parent.exists())
    with tempfile.TemporaryDirectory(prefix=f".{path.name[:64]}.partial-", dir=home) as scratch:
        stand_in = Path(scratch, path.name)
        yield stand_in
        companions = [entry for entry in Path(scratch).iterdir() if entry != stand_in]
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
