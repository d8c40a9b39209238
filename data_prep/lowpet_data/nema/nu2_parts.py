"""The NEMA NU 2 image-quality phantom, for clinical scanners: finding its parts.

The spheres hang from the lid, so they can be at any angle to the body. The two largest are hot in
the 2018 standard and cold in earlier ones, and the lung insert may be left out.
"""

from dataclasses import dataclass, replace

import numpy as np
from scipy import ndimage, optimize, special

from lowpet_data.body import filled_slices
from lowpet_data.nema.body import Body
from lowpet_data.nema.regions import View, ball, lattice, midpoints, on_circle

VOLUME_ML = (2500, 14000)
SPHERE_DIAMETERS_MM = np.array([10, 13, 17, 22, 28, 37])
SPHERE_CIRCLE_MM = 57.2
SECTION_GRID_MM = midpoints(340, 170)
_SECTION_MM2 = (42_000, 68_000)
_BLUR_MM, _STEP_MM = 4.0, 4.0
# Blurred this much, spheres of each size stand out by a different amount: the share of the Gaussian
# that lies within each one's radius.
_SEARCH_BLUR_MM = 8.0
_RESPONSES = special.gammainc(3 / 2, (SPHERE_DIAMETERS_MM / 2 / _SEARCH_BLUR_MM) ** 2 / 2)
_LEAST_MATCH = 0.9
_LEAST_SIGNAL = 0.3
_CLEAR_SIGNAL_TO_NOISE = 8
_MOST_SPHERE_SHIFT_MM = 5


@dataclass(frozen=True, eq=False)
class Nu2Placement:
    """`view` is centred on the spheres' circle. `extent_mm` is the filled length along the axis.

    `depth_mm` is each place's distance from the outer wall, on `SECTION_GRID_MM` in x and y.
    """

    view: View
    spheres_mm: np.ndarray
    cold: np.ndarray
    extent_mm: tuple[float, float]
    depth_mm: np.ndarray
    signal: float


def locate(body: Body) -> Nu2Placement | None:
    found = filter(None, map(_with_spheres, body.views(blur_mm=_BLUR_MM, margin_mm=15)))
    best = max(found, key=lambda placement: placement.signal, default=None)
    return best and replace(best, view=replace(best.view, data=body.data, affine=body.affine))


def _with_spheres(rough: View) -> Nu2Placement | None:
    steps = midpoints(92 * _STEP_MM, 92)
    block = rough.interpolated(lattice(steps, steps, steps))
    filled = filled_slices(block > 0.5)
    areas_mm2 = filled.sum(axis=(0, 1)) * _STEP_MM**2
    heights_mm = steps[(areas_mm2 > _SECTION_MM2[0]) & (areas_mm2 < _SECTION_MM2[1])]
    if len(heights_mm) * _STEP_MM < 50:
        return None
    contrast = np.where(ndimage.binary_erosion(filled, iterations=2), block - 1, 0)
    contrast = ndimage.gaussian_filter(
        contrast, np.sqrt(_SEARCH_BLUR_MM**2 - _BLUR_MM**2) / _STEP_MM
    )
    shifts_mm = np.arange(-16, 17, _STEP_MM)
    centres = lattice(shifts_mm, shifts_mm, heights_mm).reshape(-1, 3)
    turns = np.radians(np.arange(0, 360, 6))
    voxels = (centres[:, None] + on_circle(SPHERE_CIRCLE_MM, turns) - steps[0]) / _STEP_MM
    around = ndimage.map_coordinates(contrast, np.moveaxis(voxels, -1, 0), order=1)
    hands = np.array([1, -1])[:, None, None]
    slots = (np.arange(len(turns))[:, None] + hands * np.arange(0, 60, 10)) % len(turns)
    explained = _explained(around[:, slots])
    with_cold, centre, hand, turn = np.unravel_index(explained.argmax(), explained.shape)
    signal, chosen = explained.max(), slots[hand, turn]
    if signal < max(_LEAST_SIGNAL, _LEAST_MATCH * (around[centre, chosen] ** 2).sum()):
        return None
    cold = (SPHERE_DIAMETERS_MM > 25) & bool(with_cold)
    signs = np.where(cold, -1, 1)
    noise = np.median(np.abs(block[filled] - np.median(block[filled]))) / special.ndtri(3 / 4)
    together = _fitted(rough, centres[centre], turns[chosen], signs)
    spheres_mm = np.array(
        [
            _settled(rough, *sphere, noise)
            for sphere in zip(together, SPHERE_DIAMETERS_MM, signs, strict=True)
        ]
    )
    origin = spheres_mm.mean(axis=0)
    view = rough.moved(origin)
    extent_mm = heights_mm[0] - origin[2], heights_mm[-1] - origin[2]
    return Nu2Placement(view, spheres_mm - origin, cold, extent_mm, _depth_mm(view), signal)


def _explained(responses: np.ndarray) -> np.ndarray:
    """How much of the six responses' sum of squares is explained: by six hot spheres of any one
    concentration, and by four such with two cold ones."""

    def by_hot(count: int) -> np.ndarray:
        pattern = _RESPONSES[:count] / np.linalg.norm(_RESPONSES[:count])
        return np.maximum(responses[..., :count] @ pattern, 0) ** 2

    large = _RESPONSES[4:]
    return np.stack([by_hot(6), by_hot(4) - 2 * responses[..., 4:] @ large - large @ large])


def _fitted(view: View, centre: np.ndarray, angles: np.ndarray, signs: np.ndarray) -> np.ndarray:
    """Shift and turn the six spheres as one, until they hold the most contrast."""
    balls = [ball(size, round(size / 2.5)) for size in SPHERE_DIAMETERS_MM]
    sphere = np.repeat(np.arange(len(balls)), [len(each) for each in balls])
    offsets = np.concatenate(balls)

    def spheres(pose: np.ndarray) -> np.ndarray:
        return pose[:3] + on_circle(SPHERE_CIRCLE_MM, angles + pose[3] / SPHERE_CIRCLE_MM)

    start = np.r_[centre, 0]
    fit = optimize.minimize(
        lambda pose: -signs[sphere] @ view.interpolated(spheres(pose)[sphere] + offsets),
        start,
        method="Nelder-Mead",
        options={"initial_simplex": start + 2 * np.eye(5, 4), "xatol": 0.05, "fatol": 0.1},
    )
    return spheres(fit.x)


def _depth_mm(view: View) -> np.ndarray:
    points = lattice(SECTION_GRID_MM, SECTION_GRID_MM, midpoints(40, 10))
    inside = ndimage.binary_fill_holes(view.interpolated(points).mean(axis=2) > 0.5)
    return (ndimage.distance_transform_edt(inside) - 0.5) * np.diff(SECTION_GRID_MM)[0]


def _settled(view: View, start: np.ndarray, size_mm: float, sign: int, noise: float) -> np.ndarray:
    """Stems bend, so a sphere goes to its own centroid, unless it is too faint to follow."""
    offsets = ball(size_mm + 4 * _BLUR_MM, 15)
    centre = start
    for _ in range(8):
        excess = sign * (view.interpolated(centre + offsets) - 1)
        if excess.max() <= _CLEAR_SIGNAL_TO_NOISE * noise:
            return start
        weights = np.maximum(excess - excess.max() / 2, 0)
        centre = centre + weights @ offsets / weights.sum()
    return centre if np.linalg.norm(centre - start) < _MOST_SPHERE_SHIFT_MM else start
