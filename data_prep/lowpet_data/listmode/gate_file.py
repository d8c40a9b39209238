"""The trees of a ROOT file, through uproot."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from pathlib import Path
from types import ModuleType
from typing import Any

import numpy as np

from lowpet_data.errors import InputError, import_extra

SIGNATURE = b"root\0"
_ENTRIES_AT_ONCE = 1 << 16

Columns = dict[str, np.ndarray]


def read_contents(path: Path) -> tuple[dict[str, list[str]], dict[str, str]]:
    """Each tree's branches, and each text. Of several cycles, the highest counts."""
    with _opened(path) as file:
        kinds = file.classnames(recursive=False, cycle=False)
        trees = {name: file[name].keys() for name in kinds if kinds[name] == "TTree"}
        return trees, {name: str(file[name]) for name in kinds if kinds[name] == "TObjString"}


def read_columns(
    path: Path, tree: str, branches: Sequence[str] | None = None, most: int | None = None
) -> Iterator[Columns]:
    """Some entries at a time. Branches that are asked for by name must each hold one number."""
    for columns in _iterated(path, tree, branches, most):
        for name, column in columns.items():
            if branches is None:
                is_usual = column.dtype != object or isinstance(column[0], str)
            else:
                is_usual = column.ndim == 1 and column.dtype.kind in (
                    "iu" if "ID" in name else "iuf"
                )
            if not is_usual:
                raise InputError(f"{path}: '{name[:40]}' is not of the type that GATE writes")
        yield columns


def _iterated(
    path: Path, tree: str, branches: Sequence[str] | None, most: int | None
) -> Iterator[Columns]:
    with _opened(path) as file:
        names = None if branches is None else set(branches).__contains__
        for columns in file[tree].iterate(
            filter_name=names, entry_stop=most, step_size=_ENTRIES_AT_ONCE, library="np"
        ):
            if len({len(column) for column in columns.values()}) > 1:
                raise ValueError("branches of unequal length")
            yield columns


class RootWriter:
    def __init__(self, file: Any) -> None:
        self._file, self._trees = file, dict[str, Any]()

    def append(self, tree: str, columns: Columns, rows: Any = slice(None)) -> None:
        texts = [name for name, column in columns.items() if column.dtype == object]
        if tree not in self._trees:
            kinds = {
                name: "string" if name in texts else np.dtype((column.dtype, column.shape[1:]))
                for name, column in columns.items()
            }
            self._trees[tree] = self._file.mktree(tree, kinds)
        chosen = {name: column[rows] for name, column in columns.items()}
        if len(next(iter(chosen.values()))):
            self._trees[tree].extend(chosen | {name: chosen[name].astype(str) for name in texts})

    def add_texts(self, texts: Mapping[str, str]) -> None:
        self._file.update(texts)


@contextmanager
def root_writers(paths: Sequence[Path]) -> Iterator[list[RootWriter]]:
    with ExitStack() as stack:
        files = [stack.enter_context(path.open("w+b")) for path in paths]
        yield [RootWriter(stack.enter_context(_library().recreate(file))) for file in files]


@contextmanager
def _opened(path: Path) -> Iterator[Any]:
    """Given a name, uproot would read what follows a colon as an object, or open a URL."""
    library = _library()
    with path.open("rb") as stored:
        try:
            with library.open(stored, object_cache=None, array_cache=None) as file:
                yield file
        except Exception as error:  # the library has no one exception for damaged bytes
            raise InputError(
                f"{path} is cut off or damaged: copy it again, once GATE has finished"
            ) from error


def _library() -> ModuleType:
    return import_extra("uproot", "gate")
