"""Gain by noise bin. A job measures each patch; edges are fitted later, inside each fold."""

from collections.abc import Iterable, Iterator, Mapping
from typing import Any

import numpy as np

from lowpet.study.results import LOW_DOSE
from lowpet_data import noise_levels
from lowpet_data.noise_levels import BIN_NAMES, NoiseBins, Patches


def measure(image: np.ndarray, mask: np.ndarray, counts: float | None) -> Patches:
    scale = noise_levels.counts_per_unit(image, counts)
    return noise_levels.measure_patches(image, scale, noise_levels.patch_corners(mask))


def patch_errors(
    image: np.ndarray, truth: np.ndarray, mask: np.ndarray, patches: Patches
) -> list[float]:
    """The squared error in the body's part of each patch."""
    squares = np.square((image - truth) * mask)
    return [float(squares[patches.window(i)].sum(dtype=np.float64)) for i in range(len(patches))]


def as_record(patches: Patches) -> dict[str, list]:
    return {key: getattr(patches, key).tolist() for key in ("corners", "noise_level", "lumpiness")}


def fit_bins(records: Iterable[Mapping[str, Any]]) -> NoiseBins:
    return NoiseBins.fit(map(_patches, records))


def gains(record: Mapping[str, Any], bins: NoiseBins) -> Iterator[dict[str, Any]]:
    """For each method and bin of one scan, the mean over its patches of the PSNR gained."""
    kinds = bins.assign(_patches(record))
    before = np.array(record["methods"][LOW_DOSE]["patch_errors"])
    for method, measured in record["methods"].items():
        after = np.array(measured["patch_errors"])
        for kind, name in enumerate(BIN_NAMES):
            members = (kinds == kind) & (before > 0) & (after > 0)
            if members.any():
                gain_db = 10 * np.log10(before[members] / after[members]).mean()
                yield {**record["scan"], "method": method, "bin": name, "gain_db": gain_db}


def _patches(record: Mapping[str, Any]) -> Patches:
    arrays = {key: np.array(values) for key, values in record["patches"].items()}
    return Patches(size=noise_levels.PATCH_SIZE, **arrays)
