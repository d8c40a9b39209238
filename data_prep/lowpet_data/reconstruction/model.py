"""The Poisson model: prompts ~ factors x projection(blurred image) + background, for every bed.

All beds update one image, so where they overlap each counts in proportion to its sensitivity.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property, partial

import numpy as np
from numba import njit

from lowpet_data.errors import InputError
from lowpet_data.projection import Grid, Projector
from lowpet_data.reconstruction.blur import blurred

GOLDEN_SECTION = 0.381966


@dataclass(frozen=True, eq=False)
class Counts:
    """One bed of one scan: float32 sinograms of the prompts, and of their randoms and scatter."""

    prompts: np.ndarray
    background: np.ndarray


@dataclass(frozen=True, eq=False)
class SystemModel:
    """For each bed a projector, and a sinogram of efficiency x attenuation x time."""

    projectors: Sequence[Projector]
    factors: Sequence[np.ndarray]
    subset_count: int
    psf_fwhm_mm: float = 0.0

    @property
    def grid(self) -> Grid:
        return self.projectors[0].grid

    @cached_property
    def subsets(self) -> list[np.ndarray]:
        return balanced_subsets(self.projectors[0].scanner.views, self.subset_count)

    @cached_property
    def sensitivities(self) -> list[np.ndarray]:
        """For each subset, the counts that a unit of each voxel gives."""
        beds = list(zip(self.projectors, self.factors, strict=True))
        return [
            self._summed([projector.back(factors, views) for projector, factors in beds])
            for views in self.subsets
        ]

    @cached_property
    def sensitivity(self) -> np.ndarray:
        return np.add.reduce(self.sensitivities)

    def uniform_image(self, counts: Sequence[Counts]) -> np.ndarray:
        """The flat image that explains all prompts, wherever the scanner sees."""
        prompts = sum(float(bed.prompts.sum()) for bed in counts)
        if not self.sensitivity.any():
            raise InputError("no working pair of crystals sees the image: check the efficiencies")
        level = prompts / float(self.sensitivity.sum())
        return (self.sensitivity > 0) * np.float32(level)

    def back_ratio(self, image: np.ndarray, counts: Sequence[Counts], subset: int) -> np.ndarray:
        """Back-project prompts / expected prompts. Less the sensitivity, it is the gradient."""
        image = blurred(image, self.psf_fwhm_mm, self.grid)
        beds = zip(self.projectors, self.factors, counts, strict=True)
        return self._summed(
            [
                projector.forward_back(image, self.subsets[subset], partial(_ratio, factors, bed))
                for projector, factors, bed in beds
            ]
        )

    def _summed(self, images: list[np.ndarray]) -> np.ndarray:
        total = sum(images[1:], start=images[0])
        if not self.psf_fwhm_mm:
            return total
        # Without this, the blur would lend a sliver of sensitivity to voxels that no line crosses.
        return blurred(total, self.psf_fwhm_mm, self.grid) * self._seen

    @cached_property
    def _seen(self) -> np.ndarray:
        return np.logical_or.reduce([projector.seen for projector in self.projectors])


def balanced_subsets(views: int, count: int) -> list[np.ndarray]:
    """Interleaved views, differing in number by one at most; each far in angle from the last."""
    order = np.argsort(np.argsort(np.arange(count) * GOLDEN_SECTION % 1))
    return [np.arange(first, views, count) for first in order]


def _ratio(factors: np.ndarray, counts: Counts, view: int, bins: np.ndarray) -> None:
    _weighted_ratio(factors[view], counts.prompts[view], counts.background[view], bins)


@njit(cache=True, nogil=True, error_model="numpy")
def _weighted_ratio(
    factors: np.ndarray, prompts: np.ndarray, background: np.ndarray, bins: np.ndarray
) -> None:
    for plane in range(bins.shape[0]):
        for line in range(bins.shape[1]):
            factor = factors[plane, line]
            expected = factor * bins[plane, line] + background[plane, line]
            ratio = factor * prompts[plane, line] / expected
            bins[plane, line] = ratio if expected > 1e-20 else np.float32(0)
