"""Scanners from the .hroot header in which STIR describes a GATE simulation."""

import math
from pathlib import Path

import numpy as np

from lowpet_data.errors import InputError
from lowpet_data.interfile.keys import Keys
from lowpet_data.scanners.crystal_map import MAX_CRYSTALS, scanner_from_crystals
from lowpet_data.scanners.description import LENGTHS_MM
from lowpet_data.scanners.scanner import Scanner


def read_hroot(path: Path) -> Scanner:
    """A cylinder, with sector 0 on +x and the numbers running towards +y, as GATE's defaults are.

    Crystals are numbered as GATE does: sector or block, module, submodule and crystal.
    """
    keys = Keys.read(path)
    repeats = [_repeats(keys, level) for level in ("modules", "submodules", "crystals")]
    is_ecat = "number of blocks_Y" in keys
    sectors = _repeats(keys, "blocks") if is_ecat else (keys.integer("number of Rsectors"), 1)
    across, along = zip(sectors, *repeats, strict=True)
    stated = keys.integer("number of detectors per ring"), keys.integer("number of rings")
    detectors, rings = math.prod(across), math.prod(along)
    if min(*across, *along) < 1 or detectors * rings > MAX_CRYSTALS or (detectors, rings) != stated:
        raise InputError(
            f"{path} has {stated[1]} rings of {stated[0]}, but its repeats make {rings} of "
            f"{detectors}: check them. Gaps that count as crystals need the ROOT file's positions"
        )
    numbers = np.indices(np.multiply(across, along).tolist()).reshape(4, -1).T
    axial, transaxial = np.divmod(numbers, across)
    ring = np.ravel_multi_index(axial.T, along) - (rings - 1) / 2
    detector = np.ravel_multi_index(transaxial.T, across) - (detectors / across[0] - 1) / 2
    radius = _mm(keys, "inner ring diameter") / 2 + _mm(keys, "average depth of interaction", 0)
    points = radius * np.exp(2j * np.pi * detector / detectors)
    z = ring * _mm(keys, "distance between rings")
    return scanner_from_crystals(path, numbers, np.stack([points.real, points.imag, z], axis=1))


def _repeats(keys: Keys, level: str) -> tuple[int, int]:
    if keys.integer(f"number of {level}_X", 1) != 1:
        raise InputError(f"{keys.path} repeats its {level} in depth, which cannot be reconstructed")
    return keys.integer(f"number of {level}_Y", 1), keys.integer(f"number of {level}_Z", 1)


def _mm(keys: Keys, name: str, default: float | None = None) -> float:
    if not 0 <= (mm := 10 * keys.number(f"{name} (cm)", default)) < LENGTHS_MM[1]:
        raise InputError(f"{keys.path}: '{name} (cm)' should be from 0 to {LENGTHS_MM[1] / 10:g}")
    return mm
