"""Labelled lesions, and the unevenness of real tissue."""

import numpy as np

from lowpet_data.body import root_weighted_level
from lowpet_data.phantoms.canvas import Canvas, Region
from lowpet_data.phantoms.fields import log_uniform, maze, random_turn
from lowpet_data.phantoms.parts import INSIDE, lump
from lowpet_data.phantoms.solids import ellipsoid
from lowpet_data.phantoms.tissues import ORGAN_NAMES

_NO_LESIONS = ("air", "skin", "gas", "contents", "bladder", "urine", "blood", "gall", "csf")


def add_disease(canvas: Canvas, resolution_mm: float, *, largest_mm: float) -> None:
    """Texture from none to strong, a few cold spots, and 6 to 20 hot lesions that do not touch.

    Most lesions are 0.8 to 4 times `resolution_mm` across; one in six is up to `largest_mm`.
    """
    rng = canvas.rng
    strength = log_uniform(rng, 0.06, 0.45) if rng.random() < 0.88 else 0.0
    sites = _sites(canvas, 80)
    typical = root_weighted_level(canvas.activity[::3, ::3, ::3])
    resolution = resolution_mm * canvas.units_per_mm
    for site in sites[: rng.integers(4)]:
        cyst = lump(rng, canvas.points[:, *site], resolution * log_uniform(rng, 0.6, 2))
        canvas.add("cyst", cyst, onto=[ORGAN_NAMES[canvas.organs[site]]])
    canvas.add_texture(resolution_mm, strength)
    placed: list[tuple[np.ndarray, float]] = []
    wanted = rng.integers(6, 21)
    for site in sites[4:]:
        span = (3, largest_mm / resolution_mm) if rng.random() < 1 / 6 else (0.8, 4)
        radius = resolution * log_uniform(rng, *sorted(span)) / 2
        centre = canvas.points[:, *site].astype(float)
        if any(np.linalg.norm(centre - at) < 1.5 * (radius + r) + resolution for at, r in placed):
            continue
        around = float(canvas.activity[site])
        suv = max(around * rng.uniform(1.3, 2.2), around + typical * log_uniform(rng, 0.4, 9))
        # A large mass at the top contrast would hold most of the scan's counts.
        suv = around + (suv - around) * min(1, (2 * resolution / radius) ** 0.5)
        placed.append((centre, radius))
        _add_lesion(canvas, centre, radius, suv, len(placed), lobed=radius > resolution)
        if len(placed) == wanted:
            break


def _sites(canvas: Canvas, count: int) -> list[tuple[int, int, int]]:
    """Voxels in any solid organ; small organs get more than their share by volume."""
    organs = canvas.organs[::2, ::2, ::2]
    sizes = np.bincount(organs.ravel(), minlength=len(ORGAN_NAMES))
    chance = np.where(np.isin(ORGAN_NAMES, _NO_LESIONS), 0, np.maximum(sizes, 1) ** -0.4)
    chance[ORGAN_NAMES.index("fat")] *= 0.3
    weights = chance[organs.ravel()]
    if not weights.any():
        return []
    chosen = canvas.rng.choice(organs.size, count, p=weights / weights.sum())
    return [(x, y, z) for x, y, z in 2 * np.transpose(np.unravel_index(chosen, organs.shape))]


def _add_lesion(
    canvas: Canvas, centre: np.ndarray, radius: float, suv: float, label: int, *, lobed: bool
) -> None:
    rng = canvas.rng
    stretch = np.exp(rng.normal(0, 0.18, 3))
    solids = [ellipsoid(centre, radius * stretch / stretch.prod() ** (1 / 3), random_turn(rng))]
    for _ in range(rng.integers(4) if lobed else 0):
        solids.append(lump(rng, centre + 0.75 * radius * random_turn(rng)[0], 0.55 * radius))
    region = canvas.region(*solids)
    onto = [name for name in INSIDE if name != "bladder"]
    canvas.paint(region, "lesion", gain=suv, onto=onto)
    inside = (region.distance <= 0) & (canvas.organs[region.box] == ORGAN_NAMES.index("lesion"))
    canvas.lesions[region.box][inside] = label
    if lobed:
        _add_necrosis_and_unevenness(canvas, region, inside, radius, suv)


def _add_necrosis_and_unevenness(
    canvas: Canvas, region: Region, inside: np.ndarray, radius: float, suv: float
) -> None:
    rng = canvas.rng
    if rng.random() < 0.4:
        rim, gain = radius * rng.uniform(0.3, 0.55), suv * rng.uniform(0.05, 0.4)
        canvas.paint(region, "lesion", grow=-rim, gain=gain, onto=["lesion"])
    pattern = maze(canvas.coordinates(region)[:, inside], radius * rng.uniform(0.7, 2), rng)
    canvas.activity[region.box][inside] *= np.exp(rng.uniform(0, 0.12) * pattern)
