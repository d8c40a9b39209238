"""Random scanners, reconstructions and doses, for a model that is told none of them."""

import math
from dataclasses import replace

import numpy as np

from lowpet_data.phantoms import Design
from lowpet_data.phantoms.fields import log_uniform
from lowpet_data.reconstruction import Settings
from lowpet_data.scanners import Description, Scanner
from lowpet_data.simulation.protocol import Protocol, usual_protocol

LOWEST_DOSE = 0.01
DOSES = 6
MOST_CRYSTALS = 448
SECTION_MM = {
    "mouse": (-25, 25),
    "rat": (-65, 65),
    "torso": (-620, 380),
    "brain": (-30, 35),
}


def varied_protocol(design: Design, rng: np.random.Generator) -> Protocol:
    """One bed on a random section, and fractions from 1% of the usual counts upwards.

    The full dose has one to six times the usual counts for each millimetre of the body.
    """
    usual = usual_protocol(design, rng)
    width_mm = max(design.size_mm[:2])
    if not design.clinical:
        fwhm_mm = log_uniform(rng, 1.4 if width_mm > 70 else 1.05, 2.3)
        voxel_mm = fwhm_mm * log_uniform(rng, 0.28, 0.5 if rng.random() < 0.8 else 1.1)
    elif width_mm < 260:
        fwhm_mm = log_uniform(rng, 2.8, 5.6)
        voxel_mm = max(1.5, fwhm_mm * log_uniform(rng, 0.3, 0.7))
    else:
        fwhm_mm = log_uniform(rng, 3.8, 7)
        voxel_mm = log_uniform(rng, *((2, 2.8) if rng.random() < 0.15 else (2.7, 5.5)))
    scanner = _random_scanner(rng, width_mm, fwhm_mm, voxel_mm)
    plenty = log_uniform(rng, 1, 6)
    usual_mm = usual.grid.shape[2] * usual.grid.voxel_mm[2]
    smoothed = rng.random() < (0.55 if design.clinical else 0.3)
    # One in each of several equal steps of log dose, so that every subject spans the range.
    steps = (np.arange(DOSES) + rng.random(DOSES)) / DOSES
    lowest, highest = LOWEST_DOSE / plenty, 0.7
    return replace(
        usual,
        scanner=scanner,
        settings=_random_settings(rng, fwhm_mm, smoothed=smoothed, clinical=design.clinical),
        counts=plenty * usual.counts * scanner.axial_length_mm / usual_mm,
        beds=1,
        scatter_fraction=usual.scatter_fraction * rng.uniform(0.4, 1.15),
        randoms_fraction=usual.randoms_fraction * rng.uniform(0.1, 1.5),
        centre_z_mm=round(rng.uniform(*SECTION_MM.get(design.name, (0, 0)))),
        fractions=tuple(float(f"{lowest * (highest / lowest) ** step:.3g}") for step in steps),
        tracer="any",
        mask="body",
        efficiency_spread=rng.uniform(0.02, 0.15),
        correct_attenuation=rng.random() < (0.92 if design.clinical else 0.65),
        correct_scatter=rng.random() < (0.85 if design.clinical else 0.5),
        in_plane_filter_mm=fwhm_mm * rng.uniform(0.4, 1.2) * (smoothed and rng.random() < 0.35),
        margin_mm=fwhm_mm * rng.uniform(2, 5),
    )


def _random_scanner(
    rng: np.random.Generator, width_mm: float, fwhm_mm: float, voxel_mm: float
) -> Scanner:
    """A tight ring with few oblique planes: noise like a large scanner's at a part of the cost."""
    diameter_mm = width_mm * rng.uniform(1.3, 1.4 if width_mm > 300 else 2.4)
    smallest_mm = max(0.85 * fwhm_mm, math.pi * diameter_mm / MOST_CRYSTALS)
    crystal_mm = max(smallest_mm, fwhm_mm * rng.uniform(0.9, 1.3))
    # Thin rays give whiter noise, but draw rings unless they are about as close as the voxels.
    ray_width = 0.0 if rng.random() < 0.5 and 3.2 * voxel_mm > smallest_mm else 1.0
    crystal_mm = crystal_mm if ray_width else min(crystal_mm, 3.2 * voxel_mm)
    crystals = 16 * max(6, round(math.pi * diameter_mm / crystal_mm / 16))
    isotropic = rng.random() < 0.4
    slice_mm = voxel_mm if isotropic else fwhm_mm * log_uniform(rng, 0.42, 0.85)
    ring_pitch_mm = 2 * min(slice_mm, 0.7 * fwhm_mm) * (1 if slice_mm > 0.4 * fwhm_mm else 1.5)
    # The projector works on 16 slices at a time.
    slices = 64 if width_mm / voxel_mm < 85 else 48 if width_mm / voxel_mm < 200 else 40
    rings = int(slices * slice_mm / ring_pitch_mm + 0.5)
    span = int(rng.choice([3, 5, 7]))
    scanner = Description(
        rings=rings,
        ring_pitch_mm=ring_pitch_mm,
        crystals_per_ring=crystals,
        diameter_mm=crystals * crystal_mm / math.pi,
        flat_blocks=16 * (rng.random() < 0.4),
        max_ring_difference=min(span + span // 2, rings - 1),
        span=span,
        fwhm_mm=fwhm_mm,
    ).scanner("random")
    return replace(scanner, voxel_mm=(voxel_mm, voxel_mm, slice_mm), ray_width=ray_width)


def _random_settings(
    rng: np.random.Generator, fwhm_mm: float, *, smoothed: bool, clinical: bool
) -> Settings:
    psf_fwhm_mm = fwhm_mm * rng.uniform(0.5, 1) * (rng.random() < 0.4)
    if not smoothed and rng.random() < (0.4 if clinical else 0.12):
        beta = log_uniform(rng, 0.01, 0.12)
        return Settings(
            algorithm="bsrem", iterations=4, subsets=10, psf_fwhm_mm=psf_fwhm_mm, beta=beta
        )
    iterations = int(rng.integers(2, 5 if clinical else 7))
    return Settings(
        iterations=iterations,
        subsets=int(rng.choice([n for n in (6, 8, 12, 16, 24) if 20 <= n * iterations <= 80])),
        psf_fwhm_mm=psf_fwhm_mm,
        filter_fwhm_mm=fwhm_mm * log_uniform(rng, 0.45, 1.7) * smoothed,
    )
