"""A simulated subject straight from sinograms to the images of a cohort."""

from collections.abc import Sequence
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

import numpy as np

from lowpet_data.boxes import bounding_box, box_affine
from lowpet_data.cohort import Scan
from lowpet_data.cohort.scans import SUBJECT_IMAGES
from lowpet_data.formats import write_volume
from lowpet_data.listmode import Shares, doses_of
from lowpet_data.phantoms import Phantom
from lowpet_data.simulation.doses import draw_doses, joined
from lowpet_data.simulation.dynamic import DynamicScan
from lowpet_data.simulation.protocol import Protocol
from lowpet_data.simulation.subject import SimulatedSubject
from lowpet_data.simulation.truth import truth_volumes
from lowpet_data.text.json_files import write_json
from lowpet_data.volume import Volume

_SCANNER_FACTS = (
    *("name", "fwhm_mm", "rings", "ring_pitch_mm"),
    *("crystals", "crystal_pitch_mm", "span", "ray_width"),
)


def write_image_subject(
    subject: SimulatedSubject, protocol: Protocol, shares: Sequence[Shares], folder: Path
) -> list[Scan]:
    """Write the full dose, its shares, the truth and `simulation.json`; return the table's rows.

    A dynamic scan has no rows, since each row is one 3D image.
    """
    if protocol.frames:
        _write_dynamic_subject(subject, protocol, shares, folder)
        return []
    phantom, expected = subject.scan(protocol)
    protocol, rng = expected.protocol, subject.rng("counts")
    volumes = truth_volumes(phantom, protocol.grid, protocol.mask, rng)
    doses = draw_doses(expected.acquisition, shares, rng)
    *images, volumes["noise_free"] = expected.reconstruct(joined(doses, expected.acquisition))
    paths: dict[str, Any] = {name: folder / f"{name}.nii" for name in SUBJECT_IMAGES}
    scans = []
    for dose, image, counts in zip(doses_of(shares), images, doses.prompt_counts, strict=True):
        volumes[dose.name], file = image, folder / f"{dose.name}.nii"
        scans.append(Scan(subject.name, dose.fraction, file, dose.realization, counts, **paths))
    _write(volumes, subject, phantom, protocol, folder)
    return scans


def _write_dynamic_subject(
    subject: SimulatedSubject, protocol: Protocol, shares: Sequence[Shares], folder: Path
) -> None:
    scan, rng = DynamicScan(subject, protocol), subject.rng("counts")
    volumes = scan.truth_volumes(rng)
    names = [*(dose.name for dose in doses_of(shares)), "noise_free"]
    volumes |= zip(names, scan.images(shares, rng), strict=True)
    _write(volumes, subject, scan.phantom, scan.protocol, folder)
    scan.write_plasma(folder)


def _write(
    volumes: dict[str, Volume],
    subject: SimulatedSubject,
    phantom: Phantom,
    protocol: Protocol,
    folder: Path,
) -> None:
    folder.mkdir(parents=True)
    for name, volume in _closed_in(volumes, protocol.margin_mm).items():
        write_volume(volume, folder / f"{name}.nii")
    write_json(_record(subject, phantom, protocol), folder / "simulation.json")


def _closed_in(volumes: dict[str, Volume], margin_mm: float | None) -> dict[str, Volume]:
    """With only `margin_mm` of air around the body."""
    organs = volumes["organs"]
    if margin_mm is None or not organs.data.any():
        return volumes
    box = bounding_box(organs.data > 0, np.round(margin_mm / np.array(organs.spacing_mm)))
    return {
        name: replace(volume, data=volume.data[box], affine=box_affine(volume.affine, box))
        for name, volume in volumes.items()
    }


def _record(subject: SimulatedSubject, phantom: Phantom, protocol: Protocol) -> dict[str, Any]:
    scanner = protocol.scanner
    return {
        "phantom": subject.design.name,
        **{name: value for name, value in vars(protocol).items() if name != "frames"},
        "tracer": phantom.tracer,
        "voxel_mm": protocol.grid.voxel_mm,
        "scanner": {key: getattr(scanner, key) for key in _SCANNER_FACTS},
        "settings": asdict(protocol.settings),
        "injection": asdict(protocol.injection),
    }
