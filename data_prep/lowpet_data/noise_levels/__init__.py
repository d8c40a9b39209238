"""Noise levels of image patches, and the four bins of Li et al. 2022."""

from lowpet_data.noise_levels.bins import BIN_NAMES, NoiseBins
from lowpet_data.noise_levels.counts import counts_per_unit
from lowpet_data.noise_levels.index import PatchIndex
from lowpet_data.noise_levels.patches import (
    PATCH_SIZE,
    Patches,
    measure_patches,
    noise_level,
    patch_corners,
)

__all__ = [
    "BIN_NAMES",
    "PATCH_SIZE",
    "NoiseBins",
    "PatchIndex",
    "Patches",
    "counts_per_unit",
    "measure_patches",
    "noise_level",
    "patch_corners",
]
