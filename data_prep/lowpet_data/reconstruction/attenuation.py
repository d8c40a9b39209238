"""Attenuation coefficients on the image's grid: from a mu-map, or from the body's outline."""

import numpy as np
from scipy import ndimage

from lowpet_data.body import body_mask, tissue_level
from lowpet_data.boxes import bounding_box
from lowpet_data.projection import Grid
from lowpet_data.reconstruction.blur import blurred
from lowpet_data.reconstruction.randoms import ratio
from lowpet_data.scanners import Scanner
from lowpet_data.volume import Volume

WATER_PER_MM = 0.0096
# Noise goes as (body's size / FWHM)^2 / sqrt(counts); this keeps it well below the threshold.
SMOOTHING_COUNTS = 30
HOTTEST_TISSUE = 20


def resampled_mu(mu_map: Volume, affine: np.ndarray, shape: tuple[int, ...]) -> np.ndarray:
    """The map's mean over each voxel of an image, and air beyond the map."""
    to_map = np.linalg.inv(mu_map.affine) @ affine
    spans = np.linalg.norm(to_map[:3, :3], axis=1)
    sigma = np.minimum(np.sqrt(np.maximum(spans**2 - 1, 0) / 12), mu_map.data.shape)
    smooth = ndimage.gaussian_filter(mu_map.data.astype(np.float32), sigma)
    return ndimage.affine_transform(
        smooth, to_map, output_shape=shape, order=1, mode="grid-constant"
    )


def outline_grid(scanner: Scanner, positions_mm: list[float]) -> Grid:
    """A grid just fine enough to find the body on."""
    across = 0.75 * scanner.crystal_pitch_mm
    return Grid.covering(scanner, positions_mm, voxel_mm=(across, across, scanner.ring_pitch_mm))


def segmented_mu(image: np.ndarray, grid: Grid, *, counts: float, fwhm_mm: float) -> np.ndarray:
    """Two levels: water inside the body's outline, and air outside.

    A threshold alone would put a blurred edge too far out. So a voxel in the rim holds as much
    water as its value bears to that of the tissue just below it.
    """
    if not image.any():
        return image
    # A bladder's counts tell nothing of the outline, and its blur would pass for tissue.
    whole, image = image.sum(), np.minimum(image, HOTTEST_TISSUE * tissue_level(image))
    counts *= float(image.sum() / whole)
    smooth, width_mm = image, fwhm_mm
    for _ in range(2):  # noise makes the body look small, so measure it again once it is smooth
        size_mm = np.cbrt(smooth.sum() / tissue_level(smooth) * np.prod(grid.voxel_mm))
        width_mm = max(fwhm_mm, float(size_mm) * (SMOOTHING_COUNTS / counts) ** 0.25)
        smooth = blurred(image, width_mm, grid, "edge")
    body = body_mask(smooth)
    rim_mm = np.hypot(np.hypot(width_mm, fwhm_mm), 2 * grid.voxel_mm[0])
    core = np.zeros_like(body)
    if body.any():
        box = bounding_box(body, margin=1)
        core[box] = ndimage.distance_transform_edt(body[box], sampling=grid.voxel_mm) > rim_mm
    typical = tissue_level(smooth)
    near = blurred(core.astype(np.float32), 2 * rim_mm, grid, "edge")
    below = blurred(np.minimum(smooth, 2 * typical) * core, 2 * rim_mm, grid, "edge")
    level = (below + 1e-3 * typical) / (near + 1e-3)  # thin parts have no core of their own
    water = np.where(core, 1, body * np.minimum(ratio(smooth, level), 1))
    return (WATER_PER_MM * water).astype(np.float32)
