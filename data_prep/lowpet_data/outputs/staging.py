"""Writing in a hidden folder, and moving the result into place."""

import errno
import filecmp
import glob
import os
import shutil
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from tempfile import TemporaryDirectory

from lowpet_data.errors import InputError
from lowpet_data.outputs.checks import ANY_SCRATCH, SCRATCH, nearest_folder, require_new
from lowpet_data.outputs.ledger import LEDGER_NAME, Ledger, files_at, is_there, refuse_to_replace

_LOCK = ".lock"
_NO_ROOM = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)


def scratch_folders(folder: Path) -> list[Path]:
    """What `staged` is writing in `folder`, or was writing when it was killed."""
    return list(folder.glob(ANY_SCRATCH))


@contextmanager
def staged(
    path: Path, *, overwrite: bool, stale: Iterable[str] = (), released: Iterable[str] = ()
) -> Iterator[Path]:
    """Yield a hidden stand-in for `path`, and move it into place if the block succeeds.

    Make the stand-in a file or a folder. Files written beside a file (a header's data) move too,
    before it, and replace others only along with it.

    In a folder, only what its `Ledger` owns is replaced. Of that, what is not written again is
    removed if it matches a `stale` pattern or lies in a subfolder that is written. `released` names
    the files that version 0.1.0 wrote there, where no layout tells.
    """
    require_new(path, overwrite=overwrite)
    path = path.resolve()
    with _scratch_for(path) as scratch:
        stand_in = scratch / path.name
        yield stand_in
        require_new(path, overwrite=overwrite)
        if path.exists() and path.is_dir() != stand_in.is_dir():
            kind = "folder" if path.is_dir() else "file"
            raise InputError(f"{path} is an existing {kind}: choose another output")
        if not stand_in.is_dir():
            _move_files(stand_in, path, overwrite=overwrite)
            return
        (stand_in / LEDGER_NAME).unlink(missing_ok=True)
        if path.is_dir():
            earlier = [entry for pattern in stale for entry in path.glob(pattern)]
            earlier += _files_in_rewritten_folders(stand_in, path)
            _merge(stand_in, Ledger(path, [path / name for name in released]), earlier)
        else:
            Ledger(stand_in).add({file: file for file in files_at(stand_in)})
            path.parent.mkdir(parents=True, exist_ok=True)
            stand_in.replace(path)


@contextmanager
def added_to(
    ledger: Ledger, *, overwrite: bool = True, stale: Iterable[Path] = ()
) -> Iterator[Path]:
    """Yield a hidden, empty stand-in for the ledger's folder, whose files then join that folder.

    They replace only what the ledger owns and, without `overwrite`, only with the same bytes. What
    it owns at the `stale` paths is removed if it is not written again.
    """
    with _scratch_for(ledger.folder) as stand_in:
        yield stand_in
        for new, old in _moves(stand_in, ledger.folder):
            require_new(old, overwrite=overwrite or not _differs(old, new))
        ledger.folder.mkdir(parents=True, exist_ok=True)
        _merge(stand_in, ledger, stale)


@contextmanager
def _scratch_for(path: Path) -> Iterator[Path]:
    """An empty folder on `path`'s file system. Its lock tells it from one left by a killed run."""
    from filelock import FileLock

    home, prefix = nearest_folder(path), SCRATCH.format(name=path.name[:48])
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


def _move_files(stand_in: Path, path: Path, *, overwrite: bool) -> None:
    companions = {
        entry: path.with_name(entry.name)
        for entry in stand_in.parent.iterdir()
        if entry != stand_in
    }
    for target in companions.values():
        require_new(target, overwrite=overwrite)
    if not path.exists():
        refuse_to_replace([target for new, target in companions.items() if _differs(target, new)])
    path.parent.mkdir(parents=True, exist_ok=True)
    for source, target in {**companions, stand_in: path}.items():
        source.replace(target)


def _differs(old: Path, new: Path) -> bool:
    return is_there(old) and not (old.is_file() and filecmp.cmp(old, new, shallow=False))


def _files_in_rewritten_folders(stand_in: Path, path: Path) -> list[Path]:
    folders = [path / entry.relative_to(stand_in) for entry in stand_in.rglob("*")]
    return [f for folder in folders if folder.is_dir() for f in folder.iterdir() if f.is_file()]


def _merge(stand_in: Path, ledger: Ledger, stale: Iterable[Path]) -> None:
    folder = ledger.folder
    moves = dict(_moves(stand_in, folder))
    ledger.require_own(old for new, old in moves.items() if _differs(old, new))
    written = {file: folder / file.relative_to(stand_in) for file in files_at(stand_in)}
    earlier = {file for entry in stale if entry.exists() for file in files_at(entry)}
    rewritten = {file.parent for file in written.values()}
    leftovers = [
        file
        for file in earlier - {*written.values(), folder / LEDGER_NAME}
        if (ledger.owns if file.parent in rewritten else ledger.lists)(file)
    ]
    ledger.add(written)
    for file in leftovers:
        file.unlink()
    for source, target in moves.items():
        source.replace(target)
    for file in leftovers:
        for parent in file.relative_to(folder).parents[:-1]:
            with suppress(OSError):
                (folder / parent).rmdir()


def _moves(source: Path, target: Path) -> Iterator[tuple[Path, Path]]:
    """A new folder moves whole."""
    for entry in sorted(source.iterdir()):
        if entry.is_dir() and (target / entry.name).is_dir():
            yield from _moves(entry, target / entry.name)
        else:
            yield entry, target / entry.name
