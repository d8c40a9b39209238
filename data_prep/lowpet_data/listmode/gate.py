"""GATE's coincidences in a ROOT file, which STIR's .hroot header may describe."""

import math
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import ClassVar, Self

import numpy as np

from lowpet_data.errors import InputError
from lowpet_data.files import first_bytes, named_beside
from lowpet_data.interfile.keys import Keys
from lowpet_data.listmode.acquisition import BedAcquisition, CrystalPairs, read_fraction
from lowpet_data.listmode.gate_file import (
    SIGNATURE,
    Columns,
    read_columns,
    read_contents,
    root_writers,
)
from lowpet_data.listmode.gate_geometry import fit_crystals
from lowpet_data.listmode.shares import Shares, Split
from lowpet_data.listmode.splitting import progress_bar

_DATA_FILE = "name of data file"
# What lowpet adds to a realisation: a text of keys, and a tree of the whole scan's crystals.
_NOTE, _CRYSTALS = "lowpet", "lowpet_crystals"
_CRYSTAL_BRANCHES = ("rsectorID", "moduleID", "submoduleID", "crystalID", "x", "y", "z")
_FRACTION, _START, _DURATION = "fraction of events", "start (ms)", "duration (ms)"
_DELAYEDS = re.compile(r"(?i)delay(ed|s|eds)?(_?coincidences)?")
_CUT_BRANCHES = ("eventID", "comptonPhantom", "energy")
_DECAY_NUMBERS = {"eventID1", "eventID2"}
_FITTED_EVENTS, _MAX_S = 1 << 18, 1e9


def find_gate(path: Path) -> Path | None:
    start = first_bytes(path, 4096)
    is_hroot = re.search(rb"(?im)^\W*root header\s*:=", start)
    return path if is_hroot or start.startswith(SIGNATURE) else None


def root_file_of(path: Path) -> Path:
    """`path` itself, or the file that it names; after a renaming, its namesake."""
    if first_bytes(path, len(SIGNATURE)) == SIGNATURE:
        return path
    return named_beside(path, Keys.read(path).text(_DATA_FILE, "")) or path.with_suffix(".root")


@dataclass(frozen=True, eq=False)
class GateScan:
    """`trees` has the branches of the prompts' tree and, if simulated, of the delayeds'."""

    format: ClassVar[str] = "GATE ROOT"
    root: Path
    hroot: Keys | None
    trees: dict[str, list[str]]
    has_crystals: bool
    counts: dict[str, int]
    origin_ms: int
    acquisition: BedAcquisition

    @classmethod
    def open(cls, path: Path) -> Self:
        """Only its events tell a file's duration, so this reads their times through."""
        if not (root := root_file_of(path)).is_file():
            raise InputError(f"{path} names a ROOT file that is missing: put it beside it")
        hroot = None if root == path else Keys.read(path)
        branches, texts = read_contents(root)
        prompts = hroot.text("name of input TChain", "Coincidences") if hroot else "Coincidences"
        if prompts not in branches:
            raise InputError(f"{root} has no tree '{prompts[:40]}': have GATE write coincidences")
        delayeds = [name for name in branches if name != prompts and _DELAYEDS.fullmatch(name)]
        trees = {name: branches[name] for name in (prompts, *delayeds[:1])}
        counts, first_ms, last_ms = _survey(root, trees)
        note = Keys.parse(root, texts.get(_NOTE, "").encode("ascii", "replace"))
        origin_ms = note.integer(_START, first_ms)
        duration_s = note.number(_DURATION, last_ms + 1 - origin_ms) / 1000
        if not (abs(origin_ms) < 1000 * _MAX_S and 0 < duration_s < _MAX_S):
            raise InputError(f"{root} has a damaged note of its times: decimate it again")
        acquisition = BedAcquisition(duration_s, read_fraction(note, _FRACTION))
        return cls(root, hroot, trees, _CRYSTALS in branches, counts, origin_ms, acquisition)

    @property
    def path(self) -> Path:
        return self.files[0]

    @property
    def files(self) -> tuple[Path, ...]:
        return (self.hroot.path, self.root) if self.hroot else (self.root,)

    def count(self) -> dict[str, int]:
        return self.counts

    @cached_property
    def crystals(self) -> tuple[np.ndarray, np.ndarray] | None:
        """Each crystal's four IDs and its place in mm, if the hits' positions tell them.

        A realisation carries those of its whole scan, so that their images have one grid.
        """
        if self.has_crystals:
            table = _joined(self.root, _CRYSTALS, _CRYSTAL_BRANCHES)
            stored = np.stack([table[name] for name in _CRYSTAL_BRANCHES], axis=1)
            return stored[:, :4].astype(np.int64), stored[:, 4:]
        tree, branches = next(iter(self.trees.items()))
        places = [f"globalPos{axis}{side}" for side in "12" for axis in "XYZ"]
        if not (set(places) <= set(branches) and _id_branches(branches)):
            return None
        columns = _joined(self.root, tree, [*places, *_id_branches(branches)], _FITTED_EVENTS)
        xyz_mm = np.stack([columns[name] for name in places], axis=1).astype(float)
        return fit_crystals(_ids(columns).reshape(-1, 4), xyz_mm.reshape(-1, 3))

    def pairs(self) -> Iterator[CrystalPairs]:
        """Crystals are (sector or block, module, submodule, crystal). Layers are added up.

        Where no delayeds were simulated, the prompts that GATE knows for randoms stand in for them.
        """
        for branches in self.trees.values():
            if not _id_branches(branches):
                raise InputError(
                    f"{self.root} has no rsectorID or blockID: use GATE's cylindricalPET or ecat"
                )
        wanted = {name for branches in self.trees.values() for name in _id_branches(branches)}
        wanted |= {"time1", *(name + side for name in _CUT_BRANCHES for side in "12" if self.hroot)}
        wanted |= _DECAY_NUMBERS
        for _, delayed, indices, columns in self._chunks(sorted(wanted)):
            kept = _passes(self.hroot, columns) if self.hroot else np.ones(len(indices), bool)
            flags = np.full(len(indices), delayed)
            pairs = CrystalPairs(indices, flags, _ids(columns), self._ms(columns))
            yield pairs.picked(kept).by_time()
            if not self.counts["delayeds"] and columns.keys() >= _DECAY_NUMBERS:
                is_random = kept & (columns["eventID1"] != columns["eventID2"])
                if is_random.any():
                    yield replace(pairs, delayed=~flags).picked(is_random).by_time()

    def write_split(self, split: Split, outputs: Sequence[Sequence[Path]]) -> list[int]:
        events = np.zeros(len(outputs), int)
        total = self.counts["prompts"] + self.counts["delayeds"]
        with root_writers([files[-1] for files in outputs]) as writers, progress_bar(total) as bar:
            for tree, _, indices, columns in self._chunks():
                owners = split.assign(indices if isinstance(split, Shares) else self._ms(columns))
                for realization, writer in enumerate(writers):
                    writer.append(tree, columns, owners == realization)
                    events[realization] += np.count_nonzero(owners == realization)
                bar.update(len(indices))
            for realization, writer in enumerate(writers):
                writer.add_texts({_NOTE: self._note(split, realization)})
                if self.crystals:
                    table = (column for part in self.crystals for column in part.T)
                    writer.append(_CRYSTALS, dict(zip(_CRYSTAL_BRANCHES, table, strict=True)))
        if self.hroot:
            for header, root in outputs:
                self.hroot.write_changed(header, {_DATA_FILE: root.name})
        return events.tolist()

    def _chunks(
        self, branches: Sequence[str] | None = None
    ) -> Iterator[tuple[str, bool, np.ndarray, Columns]]:
        """The tree, whether it holds delayeds, and its events' indices, which go on counting."""
        first = 0
        for number, tree in enumerate(self.trees):
            for columns in read_columns(self.root, tree, branches):
                yield tree, number > 0, first + np.arange(len(columns["time1"])), columns
                first += len(columns["time1"])

    def _ms(self, columns: Columns) -> np.ndarray:
        return np.floor(1000 * columns["time1"].astype(float)).astype(np.int64) - self.origin_ms

    def _note(self, split: Split, realization: int) -> str:
        part = self.acquisition.part(split, realization)
        later_ms = 0 if isinstance(split, Shares) else split.edges_ms[realization]
        values = {_FRACTION: part.fraction, _START: self.origin_ms + later_ms}
        values[_DURATION] = round(1000 * part.duration_s)
        return "".join(f"{key} := {value}\n" for key, value in values.items())


def _passes(hroot: Keys, columns: Columns) -> np.ndarray:
    """Which events STIR would keep."""

    def sides(name: str) -> np.ndarray:
        if not columns.keys() >= {name + "1", name + "2"}:
            raise InputError(f"{hroot.path} picks events by {name}, which its ROOT file lacks")
        return np.stack([columns[name + "1"], columns[name + "2"]])

    kept = np.ones(len(columns["time1"]), bool)
    if hroot.integer("exclude random events", 0):
        kept &= np.equal(*sides("eventID"))
    if hroot.integer("exclude scattered events", 0):
        kept &= ~sides("comptonPhantom").any(axis=0)
    if hroot.integer("check energy window information", 1) and "energy1" in columns:
        kev = 1000 * sides("energy").astype(float)
        kept &= (kev >= hroot.number("low energy window (keV)", 0)).all(axis=0)
        kept &= (kev <= hroot.number("upper energy window (keV)", math.inf)).all(axis=0)
    return kept


def _survey(root: Path, trees: dict[str, list[str]]) -> tuple[dict[str, int], int, int]:
    """The counts, and the first and the last event's ms."""
    counts, low, high = {"prompts": 0, "delayeds": 0}, math.inf, -math.inf
    for kind, (tree, branches) in zip(counts, trees.items(), strict=False):
        if "time1" not in branches:
            raise InputError(f"{root} has no time1 in '{tree}': have GATE write the times")
        for columns in read_columns(root, tree, ["time1"]):
            times = columns["time1"]
            if not (np.abs(times) < _MAX_S).all():
                raise InputError(f"{root} has times that are not seconds: it is damaged")
            low, high = min(low, float(times.min())), max(high, float(times.max()))
            counts[kind] += len(times)
    if not counts["prompts"]:
        raise InputError(f"{root} holds no coincidences")
    return counts, math.floor(1000 * low), math.floor(1000 * high)


def _levels(branches: Sequence[str]) -> tuple[str, ...]:
    top = "rsectorID" if "rsectorID1" in branches else "blockID"
    return top, "moduleID", "submoduleID", "crystalID"


def _id_branches(branches: Sequence[str]) -> list[str]:
    """None at all without the top level's."""
    names = [level + side for level in _levels(branches) for side in "12"]
    return [name for name in names if name in branches] if set(names[:2]) <= set(branches) else []


def _ids(columns: Columns) -> np.ndarray:
    """[event, side, level]. GATE writes 0 or -1 for a level that the scanner lacks."""
    zeros = np.zeros(len(next(iter(columns.values()))), np.int32)
    ids = [[columns.get(level + side, zeros) for side in "12"] for level in _levels(list(columns))]
    return np.maximum(np.transpose(ids), 0).astype(np.int64)


def _joined(root: Path, tree: str, branches: Sequence[str], most: int | None = None) -> Columns:
    chunks = list(read_columns(root, tree, branches, most))
    if not chunks or chunks[0].keys() != set(branches):
        raise InputError(f"{root} has a damaged tree '{tree}': copy it again")
    return {name: np.concatenate([chunk[name] for chunk in chunks]) for name in branches}
