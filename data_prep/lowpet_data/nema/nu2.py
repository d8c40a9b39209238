"""The NEMA NU 2 image-quality figures: contrast recovery, background variability, lung error,
and EARL's maximum and peak recovery."""

import logging
from dataclasses import replace

import numpy as np
from scipy.spatial import distance

from lowpet_data.errors import InputError
from lowpet_data.nema.nu2_parts import SECTION_GRID_MM, SPHERE_DIAMETERS_MM, Nu2Placement
from lowpet_data.nema.regions import Analysis, Cylinder, View, ball, lattice

BACKGROUND_CIRCLES = 12
BACKGROUND_HEIGHTS_MM = (0, -20, -10, 10, 20)
_BACKGROUND_MM, _CLEARANCE_MM = 37, 15
_LUNG_INSERT_MM, _LUNG_REGION_MM, _LUNG_END_MM = 50, 30, 30
_NO_INSERT_ABOVE_PERCENT = 75
_IMPLAUSIBLE_PERCENT = 120
_ONE_ML_ACROSS_MM = 12.407

log = logging.getLogger(__name__)


def measure(placement: Nu2Placement, ratio: float) -> Analysis:
    """`ratio` is the hot spheres' true concentration over the background's."""
    view = placement.view
    backgrounds = [
        Cylinder("background", (x, y, z), _BACKGROUND_MM)
        for z in BACKGROUND_HEIGHTS_MM
        for x, y in _background_centres(placement)
    ]
    circles, spheres = [], []
    for size, (x, y, z), cold in zip(
        SPHERE_DIAMETERS_MM.tolist(), placement.spheres_mm, placement.cold, strict=True
    ):
        circles.append(Cylinder(f"{size} mm", (x, y, z), size))
        means = np.array([view.values(replace(b, diameter_mm=size)).mean() for b in backgrounds])
        measured = float(view.values(circles[-1]).mean() / means.mean())
        spheres.append(
            {
                "diameter_mm": size,
                "filling": "cold" if cold else "hot",
                "measured_ratio": measured,
                "contrast_recovery_percent": 100 * (measured - 1) / (-1 if cold else ratio - 1),
                "background_variability_percent": float(100 * means.std(ddof=1) / means.mean()),
            }
        )
    if max(sphere["contrast_recovery_percent"] for sphere in spheres) > _IMPLAUSIBLE_PERCENT:
        log.warning(f"the spheres are hotter than {ratio:g}:1 allows: check --ratio")
    background = float(means.mean())  # the last sphere is as wide as the background circles
    for sphere, centre in zip(spheres, placement.spheres_mm, strict=True):
        if sphere["filling"] == "hot":
            highest, peak = _max_and_peak(view, centre, sphere["diameter_mm"])
            sphere["max_recovery"] = highest / (ratio * background)
            sphere["peak_recovery"] = peak / (ratio * background)
    figures = {"true_ratio": ratio, "background_mean": background, "spheres": spheres}
    low, high = placement.extent_mm
    length_mm = max(high - low - 2 * _LUNG_END_MM, 0)
    lung = Cylinder("lung", (0, 0, (low + high) / 2), _LUNG_REGION_MM, length_mm)
    residual_percent = float(100 * view.values(lung).mean() / background)
    if residual_percent < _NO_INSERT_ABOVE_PERCENT:
        figures["lung_residual_percent"] = residual_percent
        circles.append(lung)
    regions = [*circles, *backgrounds]
    return Analysis("NU 2", figures, view, regions, {"spheres": 0, "+20 mm": 20}, width_mm=320)


def _max_and_peak(view: View, centre_mm: np.ndarray, size_mm: int) -> tuple[float, float]:
    """A sphere's highest voxel, and the mean of the hottest 1 mL sphere that is centred in it."""
    name = f"{size_mm} mm"
    highest = view.values_at(centre_mm + ball(size_mm, 31), name).max()
    one_ml = centre_mm + ball(size_mm, 13)[:, None] + ball(_ONE_ML_ACROSS_MM, 13)
    return float(highest), float(view.values_at(one_ml, name).mean(axis=1).max())


def _background_centres(placement: Nu2Placement) -> np.ndarray:
    """As far apart as they can be while 15 mm clear of the wall, the spheres and the insert."""
    reach_mm = _BACKGROUND_MM / 2 + _CLEARANCE_MM
    places = lattice(SECTION_GRID_MM, SECTION_GRID_MM, 0)[:, :, 0, :2]
    places = places[placement.depth_mm >= reach_mm]
    obstacles = np.vstack([placement.spheres_mm[:, :2], [0, 0]])
    radii_mm = np.r_[SPHERE_DIAMETERS_MM, _LUNG_INSERT_MM] / 2
    places = places[(distance.cdist(places, obstacles) >= radii_mm + reach_mm).all(axis=1)]
    if len(places) < BACKGROUND_CIRCLES:
        raise InputError("the phantom leaves no room for the background regions")
    chosen = [places[np.linalg.norm(places, axis=1).argmax()]]
    for _ in range(10 * BACKGROUND_CIRCLES):
        # Once there are twelve, the oldest moves to the largest gap.
        chosen = chosen[1 - BACKGROUND_CIRCLES :]
        chosen.append(places[distance.cdist(places, chosen).min(axis=1).argmax()])
    return np.array(chosen)
