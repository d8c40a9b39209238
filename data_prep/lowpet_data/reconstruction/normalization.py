"""Crystal efficiencies and the calibration, from a scan of a uniform water cylinder."""

import numpy as np
from numba import njit
from scipy import ndimage

from lowpet_data.errors import InputError
from lowpet_data.reconstruction.acquisition import Acquisition
from lowpet_data.reconstruction.attenuation import resampled_mu
from lowpet_data.reconstruction.estimation import Estimation
from lowpet_data.reconstruction.randoms import ratio
from lowpet_data.reconstruction.scans import reconstruct_scans
from lowpet_data.reconstruction.settings import Corrections, Settings
from lowpet_data.scanners import Scanner
from lowpet_data.volume import Volume

FAN_ITERATIONS = 8
MIN_COUNTS_PER_CRYSTAL = 400  # 5% noise, about as much as crystals differ
MAX_UNEVENNESS = 0.25  # of the smoothed image inside the cylinder: SD over mean


def estimate_efficiencies(uniform: Acquisition) -> np.ndarray:
    """[ring, crystal], with a mean of 1: each crystal's counts over those that it should have.

    The cylinder may be of any size and in any place. It is found as a body is, and filled evenly.
    """
    scanner, estimation = uniform.scanner, Estimation(uniform, Corrections())
    counts = estimation.with_randoms(0)
    efficiency = scanner.efficiency_sinogram()
    net = np.array([sum(bed.net(*view) for bed in counts) for view in enumerate(efficiency)])
    if (per_crystal := 2 * net.sum() / scanner.live.sum()) < MIN_COUNTS_PER_CRYSTAL:
        raise InputError(
            f"it has {per_crystal:.0f} counts per crystal, and a normalisation needs "
            f"{MIN_COUNTS_PER_CRYSTAL}: scan the cylinder for longer"
        )
    body = estimation.segmented_body(counts)
    by_slice = np.add.reduce([bed.scatter for bed in estimation.with_scatter(counts, body)])
    scatter = efficiency * by_slice.take(scanner.slice_of_plane, axis=1)
    beds = zip(estimation.outline_model.projectors, body.factors, strict=True)
    trues = np.add.reduce([projector.forward(body.mu) * factors for projector, factors in beds])
    trues *= efficiency
    trues *= (net.sum() - scatter.sum()) / trues.sum()
    return fit_efficiencies(scanner, net, ratio(trues + scatter, efficiency))


def fit_efficiencies(scanner: Scanner, net: np.ndarray, per_pair: np.ndarray) -> np.ndarray:
    """The most likely efficiencies, if a pair of crystals of efficiency 1 counts `per_pair`."""
    efficiencies = scanner.live.astype(np.float32)
    planes = scanner.plane_of_rings[tuple(scanner.ring_pairs)]
    layout = scanner.line_crystals, scanner.ring_pairs, planes
    for _ in range(FAN_ITERATIONS):
        found = ratio(net, scanner.efficiency_sinogram(efficiencies))
        measured, expected = (_fan_sums(each, efficiencies, *layout) for each in (found, per_pair))
        efficiencies *= np.sqrt(np.maximum(ratio(measured, expected), 0))
    return efficiencies / efficiencies[efficiencies > 0].mean()


def cylinder_level(uniform: Acquisition, efficiencies: np.ndarray) -> float:
    """The uncalibrated value in the middle of the cylinder, at the start of its scan."""
    corrections = Corrections(efficiencies=efficiencies)
    estimation = Estimation(uniform, corrections)
    grid = estimation.outline_model.grid
    mu = estimation.segmented_body(estimation.with_randoms(0)).mu
    mu_map = Volume(mu, uniform.to_patient @ grid.affine)
    corrections = Corrections(efficiencies=efficiencies, mu_map=mu_map)
    [image] = reconstruct_scans(uniform, Settings(voxel_mm=grid.voxel_mm), corrections)
    water = resampled_mu(mu_map, image.affine, grid.shape) > mu.max() / 2
    depth = ndimage.distance_transform_edt(np.pad(water, 1), grid.voxel_mm)[1:-1, 1:-1, 1:-1]
    inside = ndimage.uniform_filter(image.data, 3)[depth > 0.4 * depth.max()]
    if not inside.std() < MAX_UNEVENNESS * inside.mean():
        raise InputError("its image is not uniform: give a scan of a well-mixed cylinder")
    return float(inside.mean())


@njit(cache=True, nogil=True)
def _fan_sums(
    sinogram: np.ndarray,
    efficiencies: np.ndarray,
    line_crystals: np.ndarray,
    ring_pairs: np.ndarray,
    planes: np.ndarray,
) -> np.ndarray:
    """For each crystal, the sum of its bins, each times its partner's efficiency."""
    sums = np.zeros(efficiencies.shape)
    for view in range(sinogram.shape[0]):
        for pair, plane in enumerate(planes):
            for line in range(sinogram.shape[2]):
                first = ring_pairs[0, pair], line_crystals[0, view, line]
                second = ring_pairs[1, pair], line_crystals[1, view, line]
                sums[first] += sinogram[view, plane, line] * efficiencies[second]
                sums[second] += sinogram[view, plane, line] * efficiencies[first]
    return sums
