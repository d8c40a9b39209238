"""From a subject's files to its images, for `lowpet reconstruct` and `lowpet prepare`."""

from collections.abc import Sequence
from dataclasses import replace

from lowpet_data.errors import InputError
from lowpet_data.listmode import ListMode, Shares
from lowpet_data.preparation.subject import Subject
from lowpet_data.reconstruction import (
    Acquisition,
    Settings,
    histogram_beds,
    image_grid,
    open_beds,
    read_corrections,
    reconstruct_scans,
)
from lowpet_data.reconstruction.dynamic import reconstruct_framed_scan
from lowpet_data.reconstruction.framing import frames_within
from lowpet_data.scanners import Scanner, load_scanner
from lowpet_data.volume import Volume


def open_subject(subject: Subject, settings: Settings) -> tuple[list[ListMode], Scanner]:
    """Its beds and scanner. Refuses whatever the headers alone show to be wrong."""
    given = load_scanner(subject.scanner) if subject.scanner else None
    beds, scanner = open_beds(subject.beds, given)
    image_grid(scanner, [bed.acquisition.bed_position_mm for bed in beds], settings)
    return beds, scanner


def reconstruct_subject(
    subject: Subject,
    shares: Sequence[Shares],
    settings: Settings,
    *,
    attenuation: bool,
    scatter: bool,
    randoms: bool = True,
    frame_lengths_ms: Sequence[int] = (),
) -> tuple[Acquisition, list[Volume]]:
    """What was measured, and an image for each of `doses_of(shares)`: in 4D, given frames."""
    if frame_lengths_ms and len(subject.beds) > 1:
        raise InputError(
            f"--frames cuts one bed's list mode, and {subject.name} has {len(subject.beds)}: "
            f"give one of them, such as {subject.beds[0]}"
        )
    beds, scanner = open_subject(subject, settings)
    frames = frames_within(beds[0], frame_lengths_ms) if frame_lengths_ms else ()
    supplied = read_corrections(
        scanner,
        mu_map=subject.mu_map,
        normalization=subject.normalization,
        calibration=subject.calibration,
        cylinder_bq_ml=subject.cylinder_bq_ml,
    )
    corrections = replace(supplied, attenuation=attenuation, scatter=scatter, randoms=randoms)
    if frames:
        return reconstruct_framed_scan(
            beds[0], scanner, frames, shares, settings, corrections, weight_kg=subject.weight_kg
        )
    acquisition = histogram_beds(beds, scanner, shares, weight_kg=subject.weight_kg)
    return acquisition, reconstruct_scans(acquisition, settings, corrections)
