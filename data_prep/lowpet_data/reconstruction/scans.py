"""From sinograms to corrected images, one for each scan of an acquisition."""

import logging
import math
from collections.abc import Callable
from functools import partial

import numpy as np
from tqdm import tqdm

from lowpet_data.errors import InputError
from lowpet_data.projection import Grid
from lowpet_data.reconstruction.acquisition import Acquisition
from lowpet_data.reconstruction.attenuation import resampled_mu
from lowpet_data.reconstruction.blur import blurred
from lowpet_data.reconstruction.bsrem import bsrem
from lowpet_data.reconstruction.estimation import Estimation
from lowpet_data.reconstruction.labels import labelled
from lowpet_data.reconstruction.model import Counts, SystemModel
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
    grid = image_grid(acquisition.scanner, [bed.position_mm for bed in acquisition.beds], settings)
    affine = acquisition.to_patient @ grid.affine
    estimation = Estimation(acquisition, corrections)
    projectors = estimation.projectors(grid)
    model_with = partial(
        SystemModel, projectors, subset_count=settings.subsets, psf_fwhm_mm=settings.psf_fwhm_mm
    )
    mapped = corrections.mu_map and estimation.body(
        resampled_mu(corrections.mu_map, affine, grid.shape), projectors
    )
    if mapped:
        mapped.require_activity_inside(estimation.with_randoms(0))
    if corrections.attenuation:
        shared_model = mapped and model_with(mapped.factors)
    else:
        shared_model = model_with(estimation.factors_in_air)
    solve = _algorithm(settings)

    def image_of(scan: int) -> tuple[np.ndarray, bool]:
        """And whether its attenuation is rough."""
        counts, model, rough = estimation.with_randoms(scan), shared_model, False
        if corrections.scatter or not model:
            body = mapped or estimation.segmented_body(counts)
            rough = not model and body.depth > DEEP_BODY
            counts, model = estimation.with_scatter(counts, body), model or model_with(body.factors)
        return blurred(solve(model, counts), settings.filter_fwhm_mm, grid, "symmetric"), rough

    scans = tqdm(range(len(acquisition.fractions)), "reconstructing", leave=False, disable=None)
    images, rough = zip(*map(image_of, scans), strict=True)
    if rough[0]:
        log.warning(
            "this body is too large to be taken for plain water, so its image is not quantitative: "
            "give a mu-map or a CT"
        )
    facts = acquisition, settings, corrections
    return [
        labelled(Volume(image, affine), fraction, *facts, rough_attenuation=rough[0])
        for image, fraction in zip(images, acquisition.fractions, strict=True)
    ]


def _algorithm(settings: Settings) -> Callable[[SystemModel, list[Counts]], np.ndarray]:
    iterations = settings.iteration_count
    if settings.algorithm == "osem":
        return partial(osem, iterations=iterations)
    return partial(bsrem, iterations=iterations, beta=settings.beta, gamma=settings.gamma)
