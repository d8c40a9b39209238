"""A simulated scan as a folder of list mode and corrections, as `lowpet prepare` reads it."""

import math
import shutil
from collections.abc import Iterable, Iterator
from dataclasses import replace
from datetime import datetime, timedelta
from pathlib import Path

import numpy as np

from lowpet_data import listmode
from lowpet_data.cohort.scans import SUBJECT_IMAGES
from lowpet_data.formats import write_volume
from lowpet_data.reconstruction import Bed, Settings
from lowpet_data.simulation.dynamic import DynamicScan
from lowpet_data.simulation.protocol import Protocol
from lowpet_data.simulation.subject import SimulatedSubject
from lowpet_data.simulation.truth import truth_volumes
from lowpet_data.text.json_files import write_json
from lowpet_data.volume import Volume

EVENTS_AT_ONCE = 2**25
F18_BRANCHING = 0.9673
FIRST_BED_STARTS = datetime(2000, 1, 1, 12)


def write_listmode_subject(
    subject: SimulatedSubject, protocol: Protocol, folder: Path, scanner_file: str | Path | None
) -> int:
    """Write one subject into `folder`, and return its number of prompts."""
    protocol = replace(protocol, settings=Settings())
    rng = subject.rng("counts")
    folder.mkdir(parents=True)
    periods: Iterable[Bed] | None = None
    if protocol.frames:
        scan = DynamicScan(subject, protocol)
        phantom, expected = scan.phantom, scan.whole
        periods = map(scan.expected, range(len(protocol.frames)))
        volumes = scan.truth_volumes(rng) | {"noise_free": scan.noise_free()}
        scan.write_plasma(folder)
    else:
        phantom, expected = subject.scan(protocol)
        volumes = truth_volumes(phantom, protocol.grid, protocol.mask, rng)
        (volumes["noise_free"],) = expected.reconstruct(expected.acquisition)
    volumes["mu_map"] = Volume(10 * phantom.mu_per_mm, phantom.grid.affine, "1/cm")
    for name, volume in volumes.items():
        write_volume(volume, folder / f"{name}.nii.gz")
    np.save(folder / "efficiencies.npy", np.asarray(expected.corrections.efficiencies))
    written = [
        _write_bed(bed, periods or [bed], protocol, folder / f"bed{number}.l", rng)
        for number, bed in enumerate(expected.acquisition.beds, start=1)
    ]
    scanner = protocol.scanner.name
    if scanner_file and Path(scanner_file).is_file():
        scanner = Path(shutil.copy(scanner_file, folder)).name
    description = {
        "beds": [header.name for header, _ in written],
        "scanner": scanner,
        "normalization": "efficiencies.npy",
        "calibration": expected.corrections.calibration,
        "weight_kg": protocol.injection.weight_kg,
        **{key: f"{key}.nii.gz" for key in ("mu_map", *SUBJECT_IMAGES)},
    }
    write_json(description, folder / "subject.json")
    return sum(prompts for _, prompts in written)


def _write_bed(
    bed: Bed, periods: Iterable[Bed], protocol: Protocol, path: Path, rng: np.random.Generator
) -> tuple[Path, int]:
    """`periods` are the consecutive parts of `bed`, in each of which the tracer stays put."""
    scanner, injection = protocol.scanner, protocol.injection
    acquisition = listmode.BedAcquisition(
        duration_s=bed.duration_s,
        injection=replace(injection, delay_s=(injection.delay_s or 0) + bed.start_s),
        started=FIRST_BED_STARTS + timedelta(seconds=bed.start_s),
        branching=F18_BRANCHING,
        bed_position_mm=bed.position_mm,
        scanner=scanner.name,
        binning=listmode.Binning(
            bins=scanner.radial_bins,
            views=scanner.views,
            rings=scanner.rings,
            max_ring_difference=scanner.max_ring_difference,
            span=scanner.span,
        ),
    )
    prompts = 0

    def counted() -> Iterator[np.ndarray]:
        nonlocal prompts
        for period in periods:
            first_ms = round(1000 * (period.start_s - bed.start_s))
            for words in _words(period, first_ms, injection.half_life_s or math.inf, rng):
                prompts += int(np.count_nonzero(words >> 30 == 1))
                yield words

    return listmode.write_petlink(path, counted(), acquisition), prompts


def _words(
    bed: Bed, first_ms: int, half_life_s: float, rng: np.random.Generator
) -> Iterator[np.ndarray]:
    """The bed's events in random order at a decaying rate, with a time tag every millisecond."""
    streams = [(bed.prompts[0], listmode.PROMPT_BIT), *((mean, 0) for mean in bed.delayeds or ())]
    rates = 2 ** (-np.arange(round(1000 * bed.duration_s)) / (1000 * half_life_s))
    rates /= rates.sum()
    total = sum(float(mean.sum(dtype=np.float64)) for mean, _ in streams)
    pieces = min(1 + int(total / EVENTS_AT_ONCE), len(rates))
    for times_ms in np.array_split(np.arange(len(rates)), pieces):
        share = rates[times_ms].sum()
        events = np.concatenate(
            [part for mean, flag in streams for part in _events(mean, share, flag, rng)]
        )
        events = _shuffled(events, rng)
        per_ms = rng.multinomial(len(events), rates[times_ms] / share)
        tags = listmode.TIME_TAG | (first_ms + times_ms)
        yield np.insert(events, np.cumsum(per_ms) - per_ms, tags)


def _shuffled(words: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Sorting by random keys is several times faster than `rng.shuffle`, which misses the cache."""
    keyed = rng.integers(2**32, size=len(words), dtype=np.uint64)
    keyed <<= 32
    keyed |= words
    keyed.sort()
    return keyed.astype(np.uint32)


def _events(
    mean: np.ndarray, share: float, flag: int, rng: np.random.Generator
) -> Iterator[np.ndarray]:
    views, planes, lines = mean.shape
    addresses = np.arange(views * lines, dtype=np.uint32) | np.uint32(flag)
    for plane in range(planes):
        counts = rng.poisson(share * mean[:, plane].ravel())
        yield np.repeat(addresses + np.uint32(plane * views * lines), counts)
