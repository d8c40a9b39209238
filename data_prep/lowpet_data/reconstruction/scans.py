"""From sinograms to corrected images, one for each scan of an acquisition."""

import logging
import math
from collections.abc import Callable, Sequence
from functools import partial

import numpy as np
from tqdm import tqdm

from lowpet_data.errors import InputError
from lowpet_data.projection import Grid
from lowpet_data.reconstruction.acquisition import Acquisition
from lowpet_data.reconstruction.attenuation import resampled_mu
from lowpet_data.reconstruction.blur import blurred
from lowpet_data.reconstruction.bsrem import bsrem
from lowpet_data.reconstruction.counts import Counts
from lowpet_data.reconstruction.estimation import BodyEstimate, Estimation
from lowpet_data.reconstruction.labels import has_unknown_randoms, labelled
from lowpet_data.reconstruction.model import SystemModel
from lowpet_data.reconstruction.osem import osem
from lowpet_data.reconstruction.settings import Corrections, Settings
from lowpet_data.scanners import Scanner
from lowpet_data.volume import Volume

VOXELS_IN_CRYSTALS = (0.1, 10)
MAX_POSITION_MM = 10_000
MAX_SENSITIVITY_VOXELS = 2**31
# The attenuation's exponent in a body 85 mm across. Beyond it, bone, lung and cold skin matter.
DEEP_BODY = 0.7

log = logging.getLogger(__name__)


def image_grid(scanner: Scanner, positions_mm: list[float], settings: Settings) -> Grid:
    """The grid that `settings` ask for; refuses those that do not suit the scanner."""
    if settings.subsets > scanner.views:
        raise InputError(
            f"{settings.subsets} subsets are more than the scanner's {scanner.views} views"
        )
    low, high = (share * scanner.crystal_pitch_mm for share in VOXELS_IN_CRYSTALS)
    if not all(low <= size <= high for size in settings.voxel_mm or scanner.voxel_mm):
        raise InputError(f"on this scanner, voxels must be from {low:.2g} to {high:.3g} mm")
    if max(map(abs, positions_mm)) > MAX_POSITION_MM:
        raise InputError(f"a bed's position is beyond {MAX_POSITION_MM} mm: check its header")
    grid = Grid.covering(
        scanner,
        positions_mm,
        voxel_mm=settings.voxel_mm,
        field_of_view_mm=settings.field_of_view_mm,
    )
    if settings.subsets * math.prod(grid.shape) > MAX_SENSITIVITY_VOXELS:
        raise InputError("subsets x voxels is over the limit of 2^31: use fewer of either")
    return grid


def reconstruct_scans(
    acquisition: Acquisition,
    settings: Settings = Settings(),  # noqa: B008
    corrections: Corrections = Corrections(),  # noqa: B008
) -> list[Volume]:
    """One image for each of the acquisition's fractions, all on the full dose's scale.

    Randoms, scatter and the body's outline are estimated from each scan's own counts. Whatever does
    not depend on the counts is computed once.
    """
    reconstruction = Reconstruction(acquisition, settings, corrections)

    def image_of(scan: int) -> tuple[np.ndarray, bool]:
        counts = reconstruction.estimation.with_randoms(scan)
        body, model = reconstruction.body_and_model(
            counts, last=scan == len(acquisition.fractions) - 1
        )
        return reconstruction.image(counts, body, model), reconstruction.is_rough(body)

    scans = tqdm(range(len(acquisition.fractions)), "reconstructing", leave=False, disable=None)
    images, rough = zip(*map(image_of, scans), strict=True)
    return reconstruction.labelled(images, acquisition.fractions, rough_attenuation=rough[0])


class Reconstruction:
    """What the images of one acquisition share, and the steps that each of them takes."""

    def __init__(
        self, acquisition: Acquisition, settings: Settings, corrections: Corrections
    ) -> None:
        self.acquisition, self.settings, self.corrections = acquisition, settings, corrections
        positions_mm = [bed.position_mm for bed in acquisition.beds]
        grid = image_grid(acquisition.scanner, positions_mm, settings)
        self.affine = acquisition.to_patient @ grid.affine
        self.estimation = estimation = Estimation(acquisition, corrections)
        projectors = estimation.projectors(grid)
        self._model_with = partial(
            SystemModel,
            projectors,
            corrections.efficiencies,
            subset_count=settings.subsets,
            psf_fwhm_mm=settings.psf_fwhm_mm,
        )
        self._mapped = corrections.mu_map and estimation.body(
            resampled_mu(corrections.mu_map, self.affine, grid.shape), projectors
        )
        if self._mapped:
            estimation.require_activity_inside(self._mapped)
        if corrections.attenuation:
            self._model = self._mapped and self._model_with(self._mapped.factors)
        else:
            self._model = self._model_with(estimation.factors_in_air)

    def body_and_model(
        self, counts: list[Counts], *, last: bool
    ) -> tuple[BodyEstimate | None, SystemModel]:
        """From the mu-map, or else from `counts`. There is no body if no correction needs one.

        The `last` call frees what finding an outline takes.
        """
        if self._model and not self.corrections.scatter:
            return None, self._model
        body = self._mapped or self.estimation.segmented_body(counts)
        if last and not self._mapped:
            del self.estimation.outline_model
        return body, self._model or self._model_with(body.factors)

    def is_rough(self, body: BodyEstimate | None) -> bool:
        """Whether attenuation rests on the outline of a body that is too large for that."""
        return body is not None and not self._model and body.depth > DEEP_BODY

    def image(
        self, counts: list[Counts], body: BodyEstimate | None, model: SystemModel
    ) -> np.ndarray:
        if body:
            counts = self.estimation.with_scatter(counts, body)
        image = _algorithm(self.settings)(model, counts)
        return blurred(image, self.settings.filter_fwhm_mm, model.grid, "symmetric")

    def labelled(
        self, images: Sequence[np.ndarray], fractions: Sequence[float], *, rough_attenuation: bool
    ) -> list[Volume]:
        if rough_attenuation:
            log.warning(
                "this body is too large to be taken for plain water, so its image is not "
                "quantitative: give a mu-map or a CT"
            )
        if self.corrections.calibration and has_unknown_randoms(self.acquisition, self.corrections):
            log.warning(
                "this scan does not record its randoms, so its image is not quantitative: if it "
                "has next to none, give lowpet reconstruct --no-randoms"
            )
        facts = self.acquisition, self.settings, self.corrections
        return [
            labelled(Volume(image, self.affine), share, *facts, rough_attenuation=rough_attenuation)
            for image, share in zip(images, fractions, strict=True)
        ]


def _algorithm(settings: Settings) -> Callable[[SystemModel, list[Counts]], np.ndarray]:
    iterations = settings.iteration_count
    if settings.algorithm == "osem":
        return partial(osem, iterations=iterations)
    return partial(bsrem, iterations=iterations, beta=settings.beta, gamma=settings.gamma)
