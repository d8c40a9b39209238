"""Reconstruction's defaults, apart from its code so that a command's help loads no libraries."""

from typing import Final, Literal

Algorithm = Literal["osem", "bsrem"]

ALGORITHM: Final = "osem"
ITERATIONS: Final = {"osem": 5, "bsrem": 25}
SUBSETS: Final = 8
BETA: Final = 0.05
PSF_FWHM_MM: Final = 0.0
FILTER_FWHM_MM: Final = 0.0
