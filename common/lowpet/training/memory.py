"""How much of a cohort training holds in memory, and whether that fits."""

from pathlib import Path

import numpy as np
import psutil
import torch

from lowpet.inference.regions import body_box
from lowpet_data.boxes import Box
from lowpet_data.cohort import Cohort, Scan
from lowpet_data.errors import InputError
from lowpet_data.formats import read_volume
from lowpet_data.volume import finite_or_zero

_MARGIN_VOXELS = 8
_SAMPLED_SUBJECTS = 5
_CONTAINER_LIMIT = Path("/sys/fs/cgroup/memory.max")


def stored_box(full_dose: np.ndarray) -> Box:
    return body_box(full_dose, margin=_MARGIN_VOXELS)


def require_room(cohort: Cohort, device: torch.device) -> None:
    """Estimate the cohort's size from a few of its subjects, before reading them all."""
    references = [scan for scan in cohort.scans if scan.fraction == 1]
    sample = references[:: -(-len(references) // _SAMPLED_SUBJECTS)]
    # Two bytes a voxel, for each image and for each subject's labels.
    needed = 2 * np.mean([*map(_stored_voxels, sample)]) * (len(cohort.scans) + len(references))
    free = {"memory": psutil.virtual_memory().available}
    if _CONTAINER_LIMIT.is_file() and (limit := _CONTAINER_LIMIT.read_text().strip()).isdigit():
        free["memory"] = min(free["memory"], int(limit))
    if device.type == "cuda":
        free["the GPU's memory"] = torch.cuda.mem_get_info(device)[0]
    for place, size in free.items():
        if needed > size:
            raise InputError(
                f"{cohort.table} needs about {needed / 1e9:.3g} GB for training, and {place} has "
                f"{size / 1e9:.3g} GB free: list fewer realisations or subjects"
            )


def _stored_voxels(scan: Scan) -> int:
    try:
        image = finite_or_zero(read_volume(scan.image).frame(0))
    except InputError:
        return 0  # `check_images` will name it, with every other fault
    return image[stored_box(image)].size
