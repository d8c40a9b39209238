"""PETSIRD, the vendor-neutral standard."""

import copy
import math
import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from datetime import datetime
from itertools import compress
from pathlib import Path
from typing import Any, ClassVar, Self

import numpy as np

from lowpet_data.errors import InputError
from lowpet_data.isotopes import HALF_LIVES_S, isotope_name
from lowpet_data.listmode.acquisition import BedAcquisition, CrystalPairs
from lowpet_data.listmode.petsird_file import PetsirdFile, petsird_writers
from lowpet_data.listmode.shares import Shares, Split, Windows
from lowpet_data.volume import Injection

_FRACTION_NOTE = re.compile(r"; lowpet kept (0\.\d*[1-9]|[1-9](?:\.\d+)?e-\d\d) of the events$")
# Each kind of event, and how deep its lists are nested: one level per module type.
_DEPTHS = {"prompt": 2, "delayed": 2, "single": 1, "triple": 3, "quadruple": 4}
_COINCIDENCES = ("prompt", "delayed")
# The events' kind, their module types, the events, and their indices in the file.
_EventList = tuple[str, list[int], list, np.ndarray]


@dataclass(frozen=True, eq=False)
class PetsirdScan:
    format: ClassVar[str] = "PETSIRD"
    file: PetsirdFile
    counts: dict[str, int]
    origin_ms: int
    acquisition: BedAcquisition

    @classmethod
    def open(cls, path: Path) -> Self:
        """Only its blocks tell a file's duration, so this reads it through."""
        counts = {"prompts": 0, "delayeds": 0, "time_blocks": 0}
        start_ms, stop_ms = 1 << 32, 0
        file = PetsirdFile.open(path)
        for block in file.blocks():
            counts["time_blocks"] += 1
            if block.tag == "EventTimeBlock":
                start_ms = min(start_ms, block.value.time_interval.start)
                stop_ms = max(stop_ms, block.value.time_interval.stop)
                for kind, _, events in _event_lists(block.value, _COINCIDENCES):
                    counts[kind + "s"] += len(events)
        if stop_ms <= start_ms:
            raise InputError(f"{path} holds no block of events that lasts any time")
        acquisition = _acquisition(file.header).window(start_ms / 1000, (stop_ms - start_ms) / 1000)
        return cls(file, counts, start_ms, acquisition)

    @property
    def path(self) -> Path:
        return self.file.path

    @property
    def files(self) -> tuple[Path, ...]:
        return (self.path,)

    def count(self) -> dict[str, int]:
        return self.counts

    def crystal_positions_mm(self) -> np.ndarray:
        """The centre of every crystal, [crystal, xyz]: by module type, module and element."""
        return np.concatenate(self._centres_by_type())

    def pairs(self) -> Iterator[CrystalPairs]:
        """Crystals are rows of `crystal_positions_mm`. Energy and time of flight are dropped.

        Events have no time of their own, so each list is spread evenly over its block's.
        """
        sizes = np.array([len(centres) for centres in self._centres_by_type()])
        starts = np.cumsum(sizes) - sizes
        edges = self.file.header.scanner.event_energy_bin_edges
        energies = np.array([max(1, len(bins.edges) - 1) for bins in edges])
        for block, lists in self._indexed_blocks():
            for kind, types, events, indices in lists:
                if kind in _COINCIDENCES and events:
                    if max(types) >= min(len(sizes), len(energies)):
                        raise InputError(f"{self.path} has events in modules that it does not list")
                    crystals = (
                        np.array([event.detection_bins for event in events]) // energies[types]
                    )
                    if (crystals >= sizes[types]).any():
                        raise InputError(
                            f"{self.path} has events in crystals that it does not list"
                        )
                    rows = (crystals + starts[types]).astype(np.int32)[..., None]
                    span, delayed = block.value.time_interval, kind == "delayed"
                    times = np.linspace(span.start, span.stop, 2 * len(events) + 1)[1::2]
                    time_ms = times.astype(np.int64) - self.origin_ms
                    yield CrystalPairs(indices, np.full(len(events), delayed), rows, time_ms)

    def write_split(self, split: Split, outputs: Sequence[Sequence[Path]]) -> list[int]:
        coincidences = [0] * len(outputs)
        with petsird_writers([path for (path,) in outputs], self._header_after(split)) as writers:
            for block, lists in self._indexed_blocks():
                if isinstance(split, Shares):
                    _thin_singles_histograms(block, split)
                    parts: Iterable[int] = _dealt(lists, split)
                else:
                    parts = self._cut(block, split)
                for realization in parts:
                    writers[realization].write_time_blocks([block])
                    coincidences[realization] += sum(
                        len(events) for kind, _, events, _ in lists if kind in _COINCIDENCES
                    )
        return coincidences

    def _cut(self, block: Any, windows: Windows) -> Sequence[int]:
        """Events have their block's time. Other blocks, such as the bed's place, go to all."""
        if block.tag != "EventTimeBlock":
            return range(windows.realizations)
        owner = int(windows.assign(np.array(block.value.time_interval.start - self.origin_ms)))
        return [owner] if owner < windows.realizations else []

    def _header_after(self, split: Split) -> Any:
        """A random share is a less sensitive scanner, so Bq/mL and SUV stay right anywhere."""
        if isinstance(split, Windows):
            return self.file.header
        header = copy.copy(self.file.header)
        header.scanner = copy.copy(header.scanner)
        efficiencies = copy.copy(header.scanner.detection_efficiencies)
        efficiencies.calibration_factor *= split.fraction
        efficiencies.method_description = (
            _FRACTION_NOTE.sub("", efficiencies.method_description)
            + f"; lowpet kept {self.acquisition.fraction * split.fraction:.10g} of the events"
        )
        header.scanner.detection_efficiencies = efficiencies
        return header

    def _indexed_blocks(self) -> Iterator[tuple[Any, list[_EventList]]]:
        """Each block, and its lists of events."""
        first = 0
        for block in self.file.blocks():
            lists = []
            if block.tag == "EventTimeBlock":
                for kind, types, events in _event_lists(block.value, _DEPTHS):
                    lists.append((kind, types, events, np.arange(first, first + len(events))))
                    first += len(events)
            yield block, lists

    def _centres_by_type(self) -> list[np.ndarray]:
        centres = []
        for modules in self.file.header.scanner.scanner_geometry.replicated_modules:
            elements = modules.object.detecting_elements
            points = np.mean([corner.c for corner in elements.object.shape.corners], axis=0)[None]
            for transforms in (elements.transforms, modules.transforms):
                matrices = np.reshape([transform.matrix for transform in transforms], (-1, 3, 4))
                moved = points @ matrices[..., :3].transpose(0, 2, 1) + matrices[:, None, :, 3]
                points = moved.reshape(-1, 3)
            centres.append(points.astype(float))
        return centres


def _event_lists(block: Any, kinds: Iterable[str]) -> Iterator[tuple[str, list[int], list]]:
    """Each list of events, with its kind and its module types."""
    for kind in kinds:
        for types, events in _leaves(getattr(block, f"{kind}_events"), _DEPTHS[kind]):
            yield kind, types, events


def _leaves(nested: list, depth: int) -> Iterator[tuple[list[int], list]]:
    for position, inner in enumerate(nested):
        if depth == 1:
            yield [position], inner
            continue
        # The library repeats rows of the triangular matrix in its own example files. The length
        # of a row still tells its type.
        module_type = min(position, len(inner) - 1)
        yield from (([module_type, *types], leaf) for types, leaf in _leaves(inner, depth - 1))


def _singles_share(shares: Shares) -> Shares:
    """Randoms go with the square of the singles, so a share has the root of its fraction of them.

    Dead time needs no singles here, since PETSIRD states it in blocks of its own.
    """
    return Shares(math.sqrt(shares.fraction), 1, shares.seed)


def _thin_singles_histograms(block: Any, shares: Shares) -> None:
    if block.tag != "SinglesHistogramTimeBlock":
        return
    histograms, kept = block.value, _singles_share(shares).fraction
    # Drawn, since rounding would bias a short block's few counts.
    generator = np.random.default_rng([shares.seed, histograms.time_interval.start])
    for row in (
        *histograms.singles_per_singles_unit_histogram,
        *histograms.singles_per_detection_bin_histogram,
    ):
        row[:] = generator.binomial(row, kept).tolist()


def _dealt(lists: list[_EventList], shares: Shares) -> Iterator[int]:
    """Yield each realisation's number while the block's lists hold only its events.

    The singles are too many to be disjoint, so all realisations have the same ones.
    """
    whole = []
    for kind, _, events, indices in lists:
        if kind == "single":
            events[:] = compress(events, _singles_share(shares).assign(indices) == 0)
        else:
            whole.append((events, list(events), shares.assign(indices)))
    for realization in range(shares.realizations):
        for events, original, owners in whole:
            events[:] = [original[i] for i in np.flatnonzero(owners == realization).tolist()]
        yield realization


def _acquisition(header: Any) -> BedAcquisition:
    note = _FRACTION_NOTE.search(header.scanner.detection_efficiencies.method_description)
    exam = header.exam
    started = exam and _moment(exam.start_of_acquisition)
    injection = Injection(weight_kg=(exam and exam.patient.patients_weight) or None)
    if exam and exam.radiopharmaceuticals:
        tracer = exam.radiopharmaceuticals[0]
        injected = _moment(tracer.radiopharmaceutical_start_date_time)
        isotope = isotope_name(tracer.radionuclide_code_sequence.code_meaning)
        injection = Injection(
            activity_bq=1e6 * tracer.radionuclide_total_dose or None,
            half_life_s=HALF_LIVES_S.get(isotope),
            delay_s=(started - injected).total_seconds() if started and injected else None,
            weight_kg=injection.weight_kg,
            isotope=isotope,
            tracer=tracer.radiopharmaceutical_code_sequence.code_meaning,
        )
    fraction = float(note[1]) if note else 1.0
    return BedAcquisition(0.0, fraction, injection, started, scanner=header.scanner.model_name)


def _moment(stamp: Any) -> datetime | None:
    """The library writes the epoch for an unknown time."""
    known = stamp is not None and stamp.numpy_value > np.datetime64(0, "ns")
    return stamp.numpy_value.astype("datetime64[us]").item() if known else None
