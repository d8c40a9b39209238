"""The lesions that a scan gets: their sizes, their places, and adding them with their noise."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import product

import numpy as np
from numpy.typing import ArrayLike

from lowpet.validation.spheres import ball, blurred_sphere
from lowpet.validation.tissue import Sites, Tissue
from lowpet_data.boxes import Box, grown
from lowpet_data.errors import InputError

# NEMA's sphere sizes, continued both ways, so that scans of one scanner share theirs.
DIAMETERS_MM = (0.5, 0.6, 0.8, 1, 1.3, 1.7, 2.2, 2.8, 3.7, 4.7, 6, 8, 10, 13, 17, 22, 28, 37, 47)
FAINT_SNR = (5.0, 10.0)
_BRIGHT_SNR = 12
FIXED, FAINT = "fixed", "faint"
_SIZES, _SMALLEST_IN_FWHM = 5, 1.15
_OF_EACH_KIND, _FAINT_LESIONS = 10, 60
_GAP_IN_FWHM, _REACH_IN_FWHM = 2.5, 1.5


@dataclass(frozen=True)
class Lesion:
    """A sphere of `contrast` times the `level` around it, before the scanner's blur.

    `rise` is the mean that it adds inside its diameter after the blur, and `snr` is that over the
    noise of such a mean. A `FAINT` lesion's contrast was set from the noise.
    """

    kind: str
    voxel: tuple[int, ...]
    diameter_mm: float
    contrast: float
    level: float
    rise: float
    snr: float


def usual_diameters_mm(fwhm_mm: float) -> list[float]:
    return [size for size in DIAMETERS_MM if size >= _SMALLEST_IN_FWHM * fwhm_mm][:_SIZES]


def plan_rounds(
    tissue: Tissue,
    sites: dict[float, Sites],
    contrasts: Sequence[float],
    rng: np.random.Generator,
) -> list[list[Lesion]]:
    """All of a scan's lesions, in as few rounds as keep them apart from each other."""
    sizes = sorted(sites)
    if not sizes:
        raise InputError(
            "its body has no room for a lesion: check its voxel size, --fwhm-mm and --diameters-mm"
        )
    larger = sizes[1:] or sizes
    dim: list[tuple[float, float | None]] = []
    bright: list[tuple[float, float | None]] = []
    for size, contrast in product(sizes, contrasts):
        usual = np.median(sites[size].levels / sites[size].noise) * _share_inside(size, tissue)
        group = bright if (contrast - 1) * usual > _BRIGHT_SNR else dim
        group += [(size, contrast)] * _OF_EACH_KIND
    dim += [(larger[index % len(larger)], None) for index in range(_FAINT_LESIONS)]
    # A network that sees bright lesions all around expects more, and so keeps more faint ones.
    return [lesions for group in (dim, bright) for lesions in _placed(group, tissue, sites, rng)]


def add_lesion(image: np.ndarray, lesion: Lesion, tissue: Tissue, noise: np.ndarray) -> None:
    """In place, with as much of `noise` as its counts would bring.

    That noise leaves the lesion's mean as it is, so that a method is not blamed for it.
    """
    reach_mm = lesion.diameter_mm / 2 + _REACH_IN_FWHM * tissue.fwhm_mm
    box, added = lesion_image(lesion, tissue, reach_mm)
    own = np.sqrt(added / np.maximum(tissue.level[box], lesion.level / 2)) * noise[box]
    own = np.maximum(own, tissue.lowest - image[box] - added)
    inside = voxels_of(lesion, tissue) - [side.start for side in box]
    image[box] += added * (1 - own[*inside.T].mean() / lesion.rise) + own
    image[box] = np.maximum(image[box], tissue.lowest)


def voxels_of(lesion: Lesion, tissue: Tissue) -> np.ndarray:
    return ball(lesion.diameter_mm, tissue.spacing_mm) + lesion.voxel


def lesion_image(lesion: Lesion, tissue: Tissue, reach_mm: ArrayLike) -> tuple[Box, np.ndarray]:
    """A box around the lesion, and what the lesion adds to it apart from noise."""
    box = box_around(lesion.voxel, tissue, reach_mm)
    axes = zip(np.ogrid[box], lesion.voxel, tissue.spacing_mm, strict=True)
    distance_mm = np.sqrt(sum(((index - at) * step) ** 2 for index, at, step in axes))
    shape = blurred_sphere(distance_mm, lesion.diameter_mm, tissue.fwhm_mm)
    return box, (lesion.contrast - 1) * lesion.level * shape


def box_around(voxel: Sequence[int], tissue: Tissue, reach_mm: ArrayLike) -> Box:
    alone = tuple(slice(at, at + 1) for at in voxel)
    return grown(alone, np.ceil(np.divide(reach_mm, tissue.spacing_mm)), tissue.image.shape)


def _placed(
    wanted: list[tuple[float, float | None]],
    tissue: Tissue,
    sites: dict[float, Sites],
    rng: np.random.Generator,
) -> list[list[Lesion]]:
    """Each size and contrast goes into the first round that still has room for it."""
    rounds: list[list[Lesion]] = []
    free: list[dict[float, np.ndarray]] = []
    for index in rng.permutation(len(wanted)):
        size, contrast = wanted[index]
        number = next((n for n, room in enumerate(free) if room[size].any()), len(rounds))
        if number == len(rounds):
            rounds.append([])
            free.append({each: np.ones(len(sites[each].voxels), bool) for each in sites})
        site = rng.choice(np.flatnonzero(free[number][size]))
        rounds[number].append(_lesion(tissue, sites[size], site, size, contrast, rng))
        for other in sites:
            apart_mm = (sites[other].voxels - sites[size].voxels[site]) * tissue.spacing_mm
            least_mm = (size + other) / 2 + _GAP_IN_FWHM * tissue.fwhm_mm
            free[number][other] &= np.linalg.norm(apart_mm, axis=1) > least_mm
    return rounds


def _share_inside(diameter_mm: float, tissue: Tissue) -> float:
    """The mean inside a sphere of height 1, after the blur."""
    distance_mm = np.linalg.norm(ball(diameter_mm, tissue.spacing_mm) * tissue.spacing_mm, axis=1)
    return float(blurred_sphere(distance_mm, diameter_mm, tissue.fwhm_mm).mean())


def _lesion(
    tissue: Tissue,
    sites: Sites,
    site: int,
    diameter_mm: float,
    contrast: float | None,
    rng: np.random.Generator,
) -> Lesion:
    level, noise = float(sites.levels[site]), float(sites.noise[site])
    rise_at_twice = level * _share_inside(diameter_mm, tissue)
    kind = FIXED
    if contrast is None:
        snr = math.exp(rng.uniform(*np.log(FAINT_SNR)))
        kind, contrast = FAINT, 1 + snr * noise / rise_at_twice
    rise = (contrast - 1) * rise_at_twice
    voxel = tuple(sites.voxels[site].tolist())
    return Lesion(kind, voxel, diameter_mm, contrast, level, rise, rise / noise)
