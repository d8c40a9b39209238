"""A user's own activity image as a phantom."""

from functools import partial
from pathlib import Path

import numpy as np
from scipy import ndimage

from lowpet_data.body import body_mask, tissue_level
from lowpet_data.errors import InputError
from lowpet_data.formats import read_volume
from lowpet_data.phantoms.catalogue import Design
from lowpet_data.phantoms.phantom import Phantom
from lowpet_data.phantoms.tissues import ORGAN_NAMES
from lowpet_data.projection import Grid
from lowpet_data.reconstruction.attenuation import WATER_PER_MM
from lowpet_data.volume import BQ_PER_ML, SUV, Volume

WIDEST_ANIMAL_MM = 100


def design_from_image(path: Path) -> Design:
    """The image's body, centred in the scanner and filled with water.

    An image in Bq/mL or SUV keeps its values. Any other is scaled to a typical SUV of 1.
    """
    volume = read_volume(path)
    if volume.frame_count > 1:
        raise InputError(f"{path} has {volume.frame_count} frames: give one frame as the phantom")
    data = volume.data.reshape(volume.data.shape[:3])
    activity = np.where(np.isfinite(data) & (data > 0), data, 0)
    body = body_mask(activity)
    if not body.any():
        raise InputError(f"{path} holds no activity: give a PET image as the phantom")
    if volume.units not in (BQ_PER_ML, SUV):
        activity /= tissue_level(activity)
    places = volume.affine[:3, :3] @ np.nonzero(body) + volume.affine[:3, 3:]
    low, high = places.min(axis=1), places.max(axis=1)
    centred = volume.affine.copy()
    centred[:3, 3] -= (low + high) / 2
    x, y, z = (high - low + 4 * max(volume.spacing_mm)).tolist()
    return Design(
        "image",
        partial(_resampled, Volume(activity, centred), body),
        (x, y, z),
        clinical=bool(max((high - low)[:2]) > WIDEST_ANIMAL_MM),
        in_bq_per_ml=volume.units == BQ_PER_ML,
    )


def _resampled(
    source: Volume, body: np.ndarray, grid: Grid, rng: np.random.Generator, tracer: str
) -> Phantom:
    to_source = np.linalg.inv(source.affine) @ grid.affine
    # Where the image is the finer grid, sampling alone would miss its smallest features.
    shrink = np.linalg.norm(to_source[:3, :3], axis=1)
    activity, water = (
        ndimage.affine_transform(
            ndimage.gaussian_filter(image.astype(np.float32), shrink / 2 * (shrink > 1)),
            to_source,
            output_shape=grid.shape,
            order=1,
            mode="grid-constant",
        )
        for image in (source.data, body)
    )
    inside = water > 0.5
    organs = inside * np.uint8(ORGAN_NAMES.index("water"))
    ct = 1000 * (water - 1)
    return Phantom(grid, activity, WATER_PER_MM * water, ct, organs, 0 * organs, inside)
