"""A scanner small enough to reconstruct in milliseconds, and scans on it."""

from datetime import datetime

import numpy as np

from lowpet_data import listmode
from lowpet_data.projection import Grid, Projector
from lowpet_data.scanners import Description
from lowpet_data.volume import Injection

TINY_KEYS = {
    "rings": 8,
    "ring_pitch_mm": 4,
    "crystals_per_ring": 96,
    "diameter_mm": 120,
    "radial_bins": 41,
    "field_of_view_mm": 70,
    "voxel_mm": 2,
    "fwhm_mm": 3,
}
TINY = Description(**TINY_KEYS).scanner("tiny")
INJECTION = Injection(activity_bq=1e7, half_life_s=6586.2, delay_s=3000, weight_kg=0.03)


def blob(grid, centre_mm, sigma_mm):
    axes = np.meshgrid(*grid.axes_mm, indexing="ij")
    squares = sum((axis - centre) ** 2 for axis, centre in zip(axes, centre_mm, strict=True))
    return np.exp(-squares / (2 * sigma_mm**2)).astype(np.float32)


def cylinder(grid, radius_mm):
    """Of 1, along the whole axis, with an edge one voxel soft."""
    x, y, _ = np.meshgrid(*grid.axes_mm, indexing="ij")
    return np.clip((radius_mm - np.hypot(x, y)) / grid.voxel_mm[0] + 0.5, 0, 1).astype(np.float32)


def world_mm(volume):
    """[3, x, y, z]: where each voxel is."""
    indices = np.indices(volume.data.shape[:3])
    return np.einsum("ij,j...->i...", volume.affine[:3, :3], indices) + volume.affine[
        :3, 3
    ].reshape(3, 1, 1, 1)


def peak_mm(volume):
    """The centre of the voxels above half the maximum."""
    weights = volume.data * (volume.data > volume.data.max() / 2)
    return (world_mm(volume) * weights).sum(axis=(1, 2, 3)) / weights.sum()


def blob_counts(centre_mm, counts, scanner=TINY):
    grid = Grid.covering(scanner)
    mean = Projector(scanner, grid).forward(blob(grid, centre_mm, 3))
    return np.random.default_rng(0).poisson(mean * (counts / mean.sum()))


def write_scan(path, prompts, delayeds=None, *, scanner=TINY, keys=None, **facts):
    """Sinograms as PETLINK. `facts` replace those of the acquisition, and `keys` the header's."""

    def addresses(sinogram):
        counts = sinogram.transpose(1, 0, 2).ravel()
        return np.repeat(np.arange(counts.size, dtype=np.uint32), counts)

    words = [np.array([listmode.TIME_TAG]), addresses(prompts) | listmode.PROMPT_BIT]
    words += [] if delayeds is None else [addresses(delayeds)]
    binning = listmode.Binning(
        bins=scanner.radial_bins,
        views=scanner.views,
        rings=scanner.rings,
        max_ring_difference=scanner.max_ring_difference,
        span=scanner.span,
    )
    usual = {
        "duration_s": 60,
        "injection": INJECTION,
        "started": datetime(2024, 5, 6, 12),
        "scanner": scanner.name,
        "binning": binning,
    }
    return listmode.write_petlink(path, words, listmode.BedAcquisition(**usual | facts), keys)
