"""An acquisition from list-mode files, one for each bed."""

import itertools
import math
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from lowpet_data.errors import InputError
from lowpet_data.listmode import ListMode, Shares, doses_of, open_listmode
from lowpet_data.parallel.threads import in_threads
from lowpet_data.reconstruction.acquisition import ORIENTATIONS, Acquisition, Bed
from lowpet_data.reconstruction.histogram import histogram
from lowpet_data.reconstruction.listmode_scanner import scanner_of
from lowpet_data.reconstruction.stated_randoms import stated_randoms
from lowpet_data.scanners import Scanner

SHORTEST_S = 0.001
MAX_HALF_LIVES = 20  # between beds; after that a millionth of the activity is left


def read_acquisition(
    paths: Sequence[Path], *, scanner: Scanner | None = None, shares: Sequence[Shares] = ()
) -> Acquisition:
    """Open the beds and histogram them: see `open_beds` and `histogram_beds`."""
    return histogram_beds(*open_beds(paths, scanner), shares)


def open_beds(paths: Sequence[Path], scanner: Scanner | None) -> tuple[list[ListMode], Scanner]:
    """The beds of one scan, and their scanner: the one given, or else the one that they name."""
    scans = [open_listmode(path) for path in paths]
    for scan in scans:
        times_s = scan.acquisition.duration_s, scan.acquisition.injection.half_life_s or 1
        if min(times_s) < SHORTEST_S:
            raise InputError(f"{scan.path} gives a duration or half-life below {SHORTEST_S} s")
    for first, second in itertools.combinations(scans, 2):
        if conflict := _conflict(first, second):
            raise InputError(
                f"{first.path} and {second.path} {conflict}, so they are not beds of one scan: "
                "reconstruct them one at a time"
            )
    return scans, scanner_of(scans[0], scanner)


def histogram_beds(
    scans: Sequence[ListMode],
    scanner: Scanner,
    shares: Sequence[Shares] = (),
    *,
    weight_kg: float | None = None,
) -> Acquisition:
    """Scan 0 has all events, and each share's realisations follow. Time 0 is the first bed's."""
    _starts_s(scans), _orientation(scans[0])  # their refusals come before the long read
    parts = in_threads(
        lambda beds: [histogram(scans[bed], scanner, shares) for bed in beds], np.arange(len(scans))
    )
    histograms = [counts for part in parts for counts in part]
    acquisition = acquisition_of(scans, scanner, histograms, shares, weight_kg=weight_kg)
    beds = []
    for scan, bed in zip(scans, acquisition.beds, strict=True):
        stated = stated_randoms(scan, scanner)
        beds.append(stated.given_to(bed, shares, 0) if stated else bed)
    return replace(acquisition, beds=tuple(beds))


def acquisition_of(
    scans: Sequence[ListMode],
    scanner: Scanner,
    histograms: Sequence[np.ndarray],
    shares: Sequence[Shares] = (),
    *,
    weight_kg: float | None = None,
) -> Acquisition:
    """Each bed's `histogram`, with what the headers say."""
    starts_s, orientation = _starts_s(scans), _orientation(scans[0])
    beds = []
    for scan, start_s, counts in zip(scans, starts_s, histograms, strict=True):
        if not counts[0, 0].any():
            raise InputError(f"{scan.path} has no prompts in the scanner's field of view")
        delayeds = list(counts[:, 1]) if counts[0, 1].any() else None
        duration_s, position_mm = scan.acquisition.duration_s, scan.acquisition.bed_position_mm
        beds.append(Bed(list(counts[:, 0]), delayeds, duration_s, start_s, position_mm))
    earliest = scans[starts_s.index(0)].acquisition
    fractions = tuple(earliest.fraction * dose.fraction for dose in doses_of(shares))
    injection = replace(earliest.injection, weight_kg=weight_kg or earliest.injection.weight_kg)
    acquisition = Acquisition(scanner, tuple(beds), fractions, injection, orientation)
    if 0 in acquisition.prompt_counts:
        raise InputError(f"{scans[0].path} leaves a realisation empty: choose a larger fraction")
    return acquisition


def _conflict(first: ListMode, second: ListMode) -> str | None:
    one, other = first.acquisition, second.acquisition
    doses = [each.injection.activity_bq or 0 for each in (one, other)]
    agreements = {
        "format": first.format == second.format,
        "scanner": (one.scanner, one.binning) == (other.scanner, other.binning),
        "fraction of events": math.isclose(one.fraction, other.fraction, rel_tol=1e-6),
        "injected activity": math.isclose(*doses, rel_tol=1e-3),
        "orientation": _orientation(first) == _orientation(second),
    }
    if (one.bed_position_mm, one.started) == (other.bed_position_mm, other.started):
        return "have the same bed position and start"
    return next(
        (f"differ in their {what}" for what, agrees in agreements.items() if not agrees), None
    )


def _starts_s(scans: Sequence[ListMode]) -> list[float]:
    if len(scans) == 1:
        return [0.0]
    moments = [moment for scan in scans if (moment := scan.acquisition.started)]
    half_life_s = scans[0].acquisition.injection.half_life_s
    if len(moments) < len(scans):
        if half_life_s:
            undated = next(scan for scan in scans if not scan.acquisition.started)
            raise InputError(
                f"{undated.path} needs its study date and time, for decay between beds"
            )
        return np.cumsum([0, *(scan.acquisition.duration_s for scan in scans[:-1])]).tolist()
    starts_s = [(moment - min(moments)).total_seconds() for moment in moments]
    if half_life_s and max(starts_s) > MAX_HALF_LIVES * half_life_s:
        raise InputError(
            f"{scans[int(np.argmax(starts_s))].path} starts over {MAX_HALF_LIVES} half-lives after "
            "the first bed: check the study dates"
        )
    return starts_s


def _orientation(scan: ListMode) -> str:
    code = scan.acquisition.orientation or "HFS"
    if code not in ORIENTATIONS:
        raise InputError(
            f"{scan.path}: '%patient orientation' must be one of {', '.join(ORIENTATIONS)}"
        )
    return code
