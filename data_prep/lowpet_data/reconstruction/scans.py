"""From sinograms to corrected images, one for each scan of an acquisition."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from tqdm import tqdm

from lowpet_data.errors import InputError
from lowpet_data.projection import Grid, Projector
from lowpet_data.reconstruction.acquisition import Acquisition, live_seconds
from lowpet_data.reconstruction.attenuation import outline_grid, resampled_mu, segmented_mu
from lowpet_data.reconstruction.bsrem import bsrem
from lowpet_data.reconstruction.model import Counts, SystemModel, blurred
from lowpet_data.reconstruction.osem import osem
from lowpet_data.reconstruction.randoms import estimate_randoms
from lowpet_data.reconstruction.scatter import estimate_scatter, find_tails
from lowpet_data.reconstruction.settings import Corrections, Settings
from lowpet_data.volume import BQ_PER_ML, Frame, Volume

PROPORTIONAL = "PROPCPS"  # DICOM's word for values proportional to the count rate
OUTLINE_SUBSETS = 12
OUTLINE_PASSES = 2  # the second has the first one's attenuation and scatter
MAX_COUNTS_OUTSIDE_MU_MAP = 0.5


def reconstruct_scans(
    acquisition: Acquisition,
    settings: Settings = Settings(),  # noqa: B008
    corrections: Corrections = Corrections(),  # noqa: B008
) -> list[Volume]:
    """One image for each of the acquisition's fractions, all on the full dose's scale.

    Randoms, scatter and the body's outline are estimated from each scan's own counts. Whatever does
    not depend on the counts is computed once.
    """
    shared = _Reconstruction(acquisition, settings, corrections)
    scans = range(len(acquisition.fractions))
    progress = tqdm(scans, "reconstructing", unit="image", leave=False, disable=None)
    return [shared.volume(scan) for scan in progress]


@dataclass(frozen=True, eq=False)
class _Body:
    """For each bed, efficiency x time x attenuation, and the bins that miss the body."""

    factors: list[np.ndarray]
    tails: list[np.ndarray]


class _Reconstruction:
    def __init__(self, acquisition: Acquisition, settings: Settings, corrections: Corrections):
        self.acquisition, self.settings, self.corrections = acquisition, settings, corrections
        self.scanner = acquisition.scanner
        self.positions_mm = [bed.position_mm for bed in acquisition.beds]
        self.grid = Grid.covering(
            self.scanner,
            self.positions_mm,
            voxel_mm=settings.voxel_mm,
            field_of_view_mm=settings.field_of_view_mm,
        )
        self.half_life_s = acquisition.injection.half_life_s if corrections.decay else None
        self.seconds = [
            live_seconds(bed.start_s, bed.duration_s, self.half_life_s) for bed in acquisition.beds
        ]
        self.efficiency = self.scanner.efficiency_sinogram(corrections.efficiencies)
        self.projectors = self._projectors(self.grid)

    def volume(self, scan: int) -> Volume:
        settings, corrections = self.settings, self.corrections
        counts = self._counts_with_randoms(scan)
        body = None
        if corrections.mu_map is not None:
            body = self._mapped_body
            _require_activity_inside(body, counts)
        elif corrections.attenuation or corrections.scatter:
            body = self._segmented_body(counts)
        if body:
            counts = self._with_scatter(counts, body)
        if body and corrections.attenuation:
            model = self._mapped_model if corrections.mu_map else self._model(body.factors)
        else:
            model = self._unattenuated_model
        iterations = settings.iteration_count
        if settings.algorithm == "bsrem":
            image = bsrem(
                model, counts, iterations=iterations, beta=settings.beta, gamma=settings.gamma
            )
        else:
            image = osem(model, counts, iterations=iterations)
        image = blurred(image, settings.filter_fwhm_mm, self.grid, "reflect")
        return self._labelled(image, self.acquisition.fractions[scan])

    def _counts_with_randoms(self, scan: int) -> list[Counts]:
        return [
            Counts(
                np.ascontiguousarray(bed.prompts[scan], np.float32),
                estimate_randoms(self.scanner, bed.delayeds[scan], self.efficiency)
                if self.corrections.randoms and bed.delayeds is not None
                else np.zeros(self.scanner.sinogram_shape, np.float32),
            )
            for bed in self.acquisition.beds
        ]

    def _with_scatter(self, counts: list[Counts], body: _Body) -> list[Counts]:
        if not self.corrections.scatter:
            return counts
        corrected = []
        for bed, tails in zip(counts, body.tails, strict=True):
            net = bed.prompts - bed.background
            scatter = estimate_scatter(self.scanner, net, self.efficiency, tails)
            corrected.append(Counts(bed.prompts, np.add(scatter, bed.background, out=scatter)))
        return corrected

    def _segmented_body(self, counts: list[Counts]) -> _Body:
        model, projectors = self._outline_model, self._outline_model.projectors
        total = sum(float(bed.prompts.sum()) for bed in counts)

        def body_in(image: np.ndarray) -> _Body:
            mu = segmented_mu(image, model.grid, counts=total, fwhm_mm=self.scanner.fwhm_mm)
            return self._body(mu, projectors)

        body = body_in(osem(model, counts, iterations=1))
        for _ in range(OUTLINE_PASSES - 1):
            attenuated = replace(model, factors=body.factors)
            body = body_in(osem(attenuated, self._with_scatter(counts, body), iterations=1))
        return body

    def _body(self, mu: np.ndarray, projectors: Sequence[Projector]) -> _Body:
        body = _Body([], [])
        for projector, seconds in zip(projectors, self.seconds, strict=True):
            paths = projector.forward(mu)
            body.tails.append(find_tails(self.scanner, paths))
            factors = np.exp(np.subtract(np.float32(np.log(seconds)), paths, out=paths), out=paths)
            body.factors.append(np.multiply(factors, self.efficiency, out=factors))
        return body

    @cached_property
    def _mapped_body(self) -> _Body:
        assert self.corrections.mu_map is not None
        return self._body(resampled_mu(self.corrections.mu_map, self.grid), self.projectors)

    @cached_property
    def _mapped_model(self) -> SystemModel:
        return self._model(self._mapped_body.factors)

    @cached_property
    def _unattenuated_model(self) -> SystemModel:
        return self._model([self.efficiency * seconds for seconds in self.seconds])

    @cached_property
    def _outline_model(self) -> SystemModel:
        projectors = self._projectors(outline_grid(self.scanner, self.positions_mm))
        subsets = min(OUTLINE_SUBSETS, self.scanner.views // 4)
        return SystemModel(projectors, self._unattenuated_model.factors, subsets)

    def _model(self, factors: list[np.ndarray]) -> SystemModel:
        return SystemModel(
            self.projectors, factors, self.settings.subsets, self.settings.psf_fwhm_mm
        )

    def _projectors(self, grid: Grid) -> list[Projector]:
        return [Projector(self.scanner, grid, position) for position in self.positions_mm]

    def _labelled(self, image: np.ndarray, fraction: float) -> Volume:
        corrections, beds = self.corrections, self.acquisition.beds
        source = "segmentation" if corrections.mu_map is None else "mu-map"
        applied = {
            "decay": self.half_life_s is not None,
            "normalisation": corrections.efficiencies is not None,
            "randoms": corrections.randoms and all(bed.delayeds is not None for bed in beds),
            f"attenuation ({source})": corrections.attenuation,
            "scatter": corrections.scatter,
            "calibration": corrections.calibration is not None,
        }
        history = [
            f"reconstructed by {self.settings}",
            "corrected for " + (", ".join(name for name in applied if applied[name]) or "nothing"),
        ]
        if fraction != 1:
            history.append(f"scaled to the full dose from a fraction of {fraction:g}")
        injection = self.acquisition.injection
        return Volume(
            image * np.float32((corrections.calibration or 1) / fraction),
            self.grid.affine,
            BQ_PER_ML if corrections.calibration and corrections.attenuation else PROPORTIONAL,
            frames=(Frame(0.0, max(bed.start_s + bed.duration_s for bed in beds)),),
            # Voxels that are not corrected for decay refer to no one time.
            injection=injection if applied["decay"] else replace(injection, delay_s=None),
            history=tuple(history),
        )


def _require_activity_inside(body: _Body, counts: list[Counts]) -> None:
    outside = total = 0.0
    for bed, tails in zip(counts, body.tails, strict=True):
        net = bed.prompts - bed.background
        outside, total = outside + float((net * tails).sum()), total + float(net.sum())
    if outside > MAX_COUNTS_OUTSIDE_MU_MAP * total > 0:
        raise InputError(
            f"the mu-map does not cover the activity: {outside / total:.0%} of the counts miss it. "
            "Register it to an image reconstructed without it"
        )
