"""A simulated subject straight from sinograms to the images of a cohort."""

import json
from collections.abc import Sequence
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

import numpy as np
from scipy import ndimage

from lowpet_data.cohort import Scan
from lowpet_data.formats import write_volume
from lowpet_data.listmode import Shares
from lowpet_data.phantoms import Phantom
from lowpet_data.simulation.doses import draw_doses
from lowpet_data.simulation.protocol import Protocol
from lowpet_data.simulation.subject import Subject
from lowpet_data.simulation.truth import truth_volumes
from lowpet_data.volume import Volume

_IN_TABLE = ("mask", "lesions", "anatomy", "noise_free")


def write_image_subject(
    subject: Subject, protocol: Protocol, shares: Sequence[Shares], folder: Path
) -> list[Scan]:
    """Write the full dose, its shares, the truth and `simulation.json`; return the table's rows."""
    phantom, expected = subject.scan(protocol)
    protocol, rng = expected.protocol, subject.rng("counts")
    volumes = truth_volumes(phantom, protocol.grid, protocol.mask, rng)
    doses = draw_doses(expected.acquisition, shares, rng)
    # In one call, the noise-free image shares the sensitivities with the noisy ones.
    beds = tuple(
        replace(
            bed, prompts=[*bed.prompts, *mean.prompts], delayeds=[*bed.delayeds, *mean.delayeds]
        )
        for bed, mean in zip(doses.beds, expected.acquisition.beds, strict=True)
        if bed.delayeds and mean.delayeds
    )
    *images, volumes["noise_free"] = expected.reconstruct(
        replace(doses, beds=beds, fractions=(*doses.fractions, 1.0))
    )
    numbers = [0, *(number + 1 for share in shares for number in range(share.realizations))]
    paths: dict[str, Any] = {name: folder / f"{name}.nii" for name in _IN_TABLE}
    scans = []
    for index, (fraction, number) in enumerate(zip(doses.fractions, numbers, strict=True)):
        name = f"f{fraction:g}_r{number}" if number else "full"
        volumes[name] = images[index]
        counts = sum(int(bed.prompts[index].sum()) for bed in doses.beds)
        scans.append(Scan(subject.name, fraction, folder / f"{name}.nii", number, counts, **paths))
    box = _box_around(volumes["organs"], protocol.margin_mm)
    folder.mkdir(parents=True)
    for name, volume in volumes.items():
        write_volume(_cropped(volume, box), folder / f"{name}.nii")
    (folder / "simulation.json").write_text(_record(subject, phantom, protocol))
    return scans


def _box_around(organs: Volume, margin_mm: float | None) -> tuple[slice, ...]:
    found = ndimage.find_objects((organs.data > 0).astype(np.uint8))
    if margin_mm is None or not found:
        return (slice(0, None),) * 3
    margins = np.round(margin_mm / np.array(organs.spacing_mm)).astype(int)
    return tuple(
        slice(max(part.start - margin, 0), part.stop + margin)
        for part, margin in zip(found[0], margins, strict=True)
    )


def _cropped(volume: Volume, box: tuple[slice, ...]) -> Volume:
    affine = volume.affine.copy()
    affine[:3, 3] += affine[:3, :3] @ [part.start for part in box]
    return replace(volume, data=volume.data[box], affine=affine)


def _record(subject: Subject, phantom: Phantom, protocol: Protocol) -> str:
    scanner = protocol.scanner
    keys = (
        "name",
        "fwhm_mm",
        "rings",
        "ring_pitch_mm",
        "crystals",
        "crystal_pitch_mm",
        "span",
        "ray_width",
    )
    record = {
        "phantom": subject.design.name,
        **vars(protocol),
        "tracer": phantom.tracer,
        "voxel_mm": protocol.grid.voxel_mm,
        "scanner": {key: getattr(scanner, key) for key in keys},
        "settings": asdict(protocol.settings),
        "injection": asdict(protocol.injection),
    }
    return json.dumps(record, indent=2) + "\n"
