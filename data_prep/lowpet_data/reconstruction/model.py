"""The Poisson model: prompts ~ efficiency x (factors x projection(blurred image) + background).

All beds update one image, so where they overlap each counts in proportion to its sensitivity.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property, partial

import numpy as np
from numba import njit

from lowpet_data.errors import InputError
from lowpet_data.projection import Grid, Projector
from lowpet_data.projection.views import obliquity
from lowpet_data.reconstruction.blur import blurred
from lowpet_data.reconstruction.counts import Counts
from lowpet_data.scanners import ByView

GOLDEN_SECTION = 0.381966


@dataclass(frozen=True, eq=False)
class SystemModel:
    """For each bed a projector, and float32 views of attenuation x time.

    `efficiencies` is [ring, crystal], or None if they are all 1.
    """

    projectors: Sequence[Projector]
    efficiencies: np.ndarray | None
    factors: Sequence[Sequence[np.ndarray] | np.ndarray]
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
        sensitivities = [np.zeros(self.grid.shape, np.float32) for _ in self.subsets]
        for views, total in zip(self.subsets, sensitivities, strict=True):
            for bed, projector in enumerate(self.projectors):
                projector.add_back(partial(self._detection, bed), views, total)
            self._blur_back(total)
        return sensitivities

    @cached_property
    def sensitivity(self) -> np.ndarray:
        total = self.sensitivities[0].copy()
        for other in self.sensitivities[1:]:
            total += other
        return total

    def uniform_image(self, counts: Sequence[Counts]) -> np.ndarray:
        """The flat image that explains all prompts, wherever the scanner sees."""
        prompts = sum(float(bed.prompts.sum()) for bed in counts)
        if not (total := float(self.sensitivity.sum())):
            raise InputError("no working pair of crystals sees the image: check the efficiencies")
        return (self.sensitivity > 0) * np.float32(prompts / total)

    def back_ratio(
        self, image: np.ndarray, counts: Sequence[Counts], subset: int, zeros: np.ndarray
    ) -> np.ndarray:
        """Back-project prompts / expected prompts into `zeros`, and return that array.

        Less the sensitivity, it is the gradient.
        """
        image, views = blurred(image, self.psf_fwhm_mm, self.grid), self.subsets[subset]
        for bed, (projector, own) in enumerate(zip(self.projectors, counts, strict=True)):
            projector.add_forward_back(image, views, partial(self._ratio, bed, own), zeros)
        self._blur_back(zeros)
        return zeros

    def _detection(self, bed: int, view: int) -> np.ndarray:
        efficiency = self._efficiency(view)
        return np.multiply(efficiency, self.factors[bed][view], out=efficiency)

    def _ratio(self, bed: int, counts: Counts, view: int, bins: np.ndarray) -> None:
        projector, prompts = self.projectors[bed], counts.prompts[view]
        # The efficiency cancels, unless it is zero.
        if self._has_dead_crystals:
            prompts = prompts * (self._efficiency(view) > 0)
        _weighted_ratio(
            prompts, self.factors[bed][view], *projector.slopes(view), counts.by_line[view],
            counts.by_plane, counts.scatter[view], projector.scanner.slice_of_plane, bins,
        )  # fmt: skip

    def _blur_back(self, image: np.ndarray) -> None:
        if self.psf_fwhm_mm:
            # The blur alone would lend a sliver of sensitivity to voxels that no line crosses.
            np.multiply(blurred(image, self.psf_fwhm_mm, self.grid), self._seen, out=image)

    @cached_property
    def _efficiency(self) -> ByView:
        return self.projectors[0].scanner.efficiency_by_view(self.efficiencies)

    @cached_property
    def _has_dead_crystals(self) -> bool:
        live = self.projectors[0].scanner.live
        return not (live.all() and (self.efficiencies is None or self.efficiencies.all()))

    @cached_property
    def _seen(self) -> np.ndarray:
        return np.logical_or.reduce([projector.seen for projector in self.projectors])


def balanced_subsets(views: int, count: int) -> list[np.ndarray]:
    """Interleaved views, differing in number by one at most; each far in angle from the last."""
    order = np.argsort(np.argsort(np.arange(count) * GOLDEN_SECTION % 1))
    return [np.arange(first, views, count) for first in order]


@njit(cache=True, nogil=True, error_model="numpy")
def _weighted_ratio(
    prompts: np.ndarray,
    factors: np.ndarray,
    climbs2: np.ndarray,
    inverse_chords2: np.ndarray,
    by_line: np.ndarray,
    by_plane: np.ndarray,
    scatter: np.ndarray,
    slice_of_plane: np.ndarray,
    bins: np.ndarray,
) -> None:
    for plane, level in enumerate(slice_of_plane):
        climb2, randoms = climbs2[plane], by_plane[plane]
        for line in range(prompts.shape[1]):
            factor = factors[plane, line] * obliquity(climb2, inverse_chords2[line])
            expected = factor * bins[plane, line] + randoms * by_line[line] + scatter[level, line]
            ratio = factor * np.float32(prompts[plane, line]) / expected
            bins[plane, line] = ratio if expected > np.float32(1e-20) else np.float32(0)
