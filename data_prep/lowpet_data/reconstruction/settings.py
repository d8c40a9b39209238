"""How to reconstruct, and what to correct for."""

import math
from dataclasses import dataclass

import numpy as np

from lowpet_data import reconstruction_defaults as defaults
from lowpet_data.errors import InputError, require
from lowpet_data.volume import Volume

MAX_ITERATIONS = 10_000
MAX_FWHM_MM = 50


@dataclass(frozen=True, kw_only=True)
class Settings:
    """`voxel_mm` and `field_of_view_mm` default to the scanner's; one voxel size is for x and y.

    `beta` and `gamma` are BSREM's: the prior's weight, as a share of the typical sensitivity, and
    how much it spares edges.
    """

    algorithm: defaults.Algorithm = defaults.ALGORITHM
    iterations: int | None = None
    subsets: int = defaults.SUBSETS
    voxel_mm: tuple[float, ...] | None = None
    field_of_view_mm: float | None = None
    psf_fwhm_mm: float = defaults.PSF_FWHM_MM
    filter_fwhm_mm: float = defaults.FILTER_FWHM_MM
    beta: float = defaults.BETA
    gamma: float = 2.0

    def __post_init__(self) -> None:
        rules = {
            "the algorithm must be osem or bsrem": self.algorithm in defaults.ITERATIONS,
            f"iterations must be from 1 to {MAX_ITERATIONS}": self.iterations is None
            or 1 <= self.iterations <= MAX_ITERATIONS,
            "subsets must be 1 or more": self.subsets >= 1,
            "a voxel's size takes one number above 0, for x and y, or three": self.voxel_mm is None
            or (
                len(self.voxel_mm) in (1, 3) and all(0 < size < math.inf for size in self.voxel_mm)
            ),
            "the field of view must be above 0": self.field_of_view_mm is None
            or self.field_of_view_mm > 0,
            f"a FWHM must be from 0 to {MAX_FWHM_MM} mm": all(
                0 <= width <= MAX_FWHM_MM for width in (self.psf_fwhm_mm, self.filter_fwhm_mm)
            ),
            "beta and gamma must be from 0 to 100, and a vendor's beta is on another scale": all(
                0 <= value <= 100 for value in (self.beta, self.gamma)
            ),
        }
        require(rules)

    @property
    def iteration_count(self) -> int:
        return self.iterations or defaults.ITERATIONS[self.algorithm]

    def __str__(self) -> str:
        parts = [
            f"{self.algorithm.upper()}, {self.iteration_count} iterations x {self.subsets} subsets"
        ]
        if self.algorithm == "bsrem":
            parts.append(f"beta {self.beta:g}, gamma {self.gamma:g}")
        if self.psf_fwhm_mm:
            parts.append(f"resolution model {self.psf_fwhm_mm:g} mm")
        if self.filter_fwhm_mm:
            parts.append(f"post-filter {self.filter_fwhm_mm:g} mm")
        return ", ".join(parts)


@dataclass(frozen=True, kw_only=True, eq=False)
class Corrections:
    """What was supplied beside the scan, and switches for what the scan alone can give.

    `efficiencies` is [ring, crystal], with a mean of 1. `mu_map` is in 1/mm, in the image's world
    coordinates; without it the body is segmented. `calibration` is in Bq/mL for each count per
    second, per crystal pair and per millimetre of its line.
    """

    efficiencies: np.ndarray | None = None
    mu_map: Volume | None = None
    calibration: float | None = None
    attenuation: bool = True
    scatter: bool = True
    randoms: bool = True
    decay: bool = True

    def __post_init__(self) -> None:
        if self.calibration is not None and not 1e-12 < self.calibration < 1e20:
            raise InputError(f"the calibration must be from 1e-12 to 1e20, not {self.calibration}")
