"""Everything that is estimated from a scan before it is reconstructed, in the right order."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial

import numpy as np

from lowpet_data.errors import InputError
from lowpet_data.projection import Grid, Projector
from lowpet_data.reconstruction.acquisition import Acquisition, Bed, live_seconds
from lowpet_data.reconstruction.attenuation import outline_grid, segmented_mu
from lowpet_data.reconstruction.counts import Counts, each_view
from lowpet_data.reconstruction.model import SystemModel
from lowpet_data.reconstruction.osem import osem
from lowpet_data.reconstruction.randoms import estimate_randoms
from lowpet_data.reconstruction.scatter import estimate_scatter, find_tails, typical_path
from lowpet_data.reconstruction.settings import Corrections

OUTLINE_SUBSETS = 12
FIRST_OUTLINE_SHARE = 0.85  # of the field of view
MAX_OUTLINE_PASSES = 6
MAX_COUNTS_OUTSIDE_MU_MAP = 0.5


@dataclass(frozen=True, eq=False)
class BodyEstimate:
    """A mu-map, with its typical line integral. For each bed, `factors` is time x attenuation,
    and `tails` marks the bins that miss the body."""

    mu: np.ndarray
    depth: float
    factors: Sequence[np.ndarray]
    tails: Sequence[np.ndarray]


class Estimation:
    """Keeps what an acquisition's scans have in common."""

    def __init__(self, acquisition: Acquisition, corrections: Corrections) -> None:
        self.scanner, self.beds = acquisition.scanner, acquisition.beds
        self.corrections = corrections
        self.half_life_s = acquisition.injection.half_life_s if corrections.decay else None
        self.seconds = [
            live_seconds(bed.start_s, bed.duration_s, self.half_life_s) for bed in self.beds
        ]
        self.efficiency = self.scanner.efficiency_by_view(corrections.efficiencies)

    def projectors(self, grid: Grid) -> list[Projector]:
        return [Projector(self.scanner, grid, bed.position_mm) for bed in self.beds]

    @cached_property
    def factors_in_air(self) -> list[list[np.ndarray]]:
        views, *shape = self.scanner.sinogram_shape
        return [[np.full(shape, seconds, np.float32)] * views for seconds in self.seconds]

    @cached_property
    def outline_model(self) -> SystemModel:
        grid = outline_grid(self.scanner, [bed.position_mm for bed in self.beds])
        subsets = min(OUTLINE_SUBSETS, self.scanner.views // 4)
        efficiencies = self.corrections.efficiencies
        return SystemModel(self.projectors(grid), efficiencies, self.factors_in_air, subsets)

    def with_randoms(self, scan: int, beds: Sequence[Bed] = ()) -> list[Counts]:
        """Of the acquisition's beds, or of the parts of them that are given."""

        def of(bed: Bed) -> Counts:
            counts = Counts.without_background(self.scanner, bed.prompts[scan])
            if bed.delayeds is None or not self.corrections.randoms:
                return counts
            by_line, by_plane = estimate_randoms(self.scanner, bed.delayeds[scan], self.efficiency)
            return replace(counts, by_line=by_line, by_plane=by_plane)

        return [of(bed) for bed in beds or self.beds]

    def with_scatter(self, counts: list[Counts], body: BodyEstimate) -> list[Counts]:
        if not self.corrections.scatter:
            return counts
        return [
            replace(bed, scatter=estimate_scatter(self.scanner, bed, self.efficiency, tails))
            for bed, tails in zip(counts, body.tails, strict=True)
        ]

    def body(self, mu: np.ndarray, projectors: Sequence[Projector]) -> BodyEstimate:
        beds = zip(projectors, self.seconds, strict=True)
        depths, factors, tails = zip(*(self._bed_body(mu, *bed) for bed in beds), strict=True)
        return BodyEstimate(mu, max(depths), factors, tails)

    def _bed_body(
        self, mu: np.ndarray, projector: Projector, seconds: float
    ) -> tuple[float, np.ndarray, np.ndarray]:
        sinogram = projector.forward(mu)
        depth, tails = typical_path(self.scanner, sinogram), np.empty(sinogram.shape, bool)

        def to_factors(view: int) -> None:
            paths = sinogram[view]
            tails[view] = find_tails(self.scanner, paths, depth)
            np.exp(np.subtract(np.float32(np.log(seconds)), paths, out=paths), out=paths)

        each_view(self.scanner, to_factors)
        return depth, sinogram, tails

    def require_activity_inside(self, body: BodyEstimate) -> None:
        def sums(counts: Counts, tails: np.ndarray, view: int) -> tuple[float, float]:
            net = counts.net(view, self.efficiency(view))
            return (net * tails[view]).sum(), net.sum()

        beds = zip(self.with_randoms(0), body.tails, strict=True)
        by_view = [each_view(self.scanner, partial(sums, *bed)) for bed in beds]
        outside, total = np.sum(by_view, axis=(0, 1), dtype=float)
        if outside > MAX_COUNTS_OUTSIDE_MU_MAP * total > 0:
            raise InputError(
                f"the mu-map does not cover the activity: {outside / total:.0%} of the counts miss "
                "it. Register it to an image reconstructed without it"
            )

    def segmented_body(self, counts: list[Counts]) -> BodyEstimate:
        """The body in a quick image on `outline_model`'s grid.

        In an uncorrected image scatter passes for tissue, so the first outline is too large. Each
        one gives the attenuation and scatter for the next image, until the outline stays put.
        """
        model, grid = self.outline_model, self.outline_model.grid
        total = sum(float(bed.prompts.sum()) for bed in counts)
        mu_of = partial(segmented_mu, grid=grid, counts=total, fwhm_mm=self.scanner.fwhm_mm)
        image = osem(model, counts, iterations=1)
        leaves_tails = grid.within(FIRST_OUTLINE_SHARE * self.scanner.field_of_view_mm)[..., None]
        body = self.body(mu_of(image) * leaves_tails, model.projectors)
        for _ in range(MAX_OUTLINE_PASSES):
            attenuated = replace(model, factors=body.factors)
            image = osem(attenuated, self.with_scatter(counts, body), iterations=1, start=image)
            before = body.depth
            del attenuated, body  # their sinograms make room for the next
            body = self.body(mu_of(image), model.projectors)
            if np.isclose(before, body.depth, rtol=0.1, atol=0.03):
                break
        return body
