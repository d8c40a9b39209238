"""The NEMA NU 4 image-quality phantom, for small-animal scanners.

Along its axis: five rods below z = 0, the uniform section up to 15 mm, and two cold chambers up to
30 mm. The chambers hang from the lid, so they can be at any angle to the rods.
"""

import itertools
from dataclasses import dataclass, replace

import numpy as np
from scipy import optimize, special

from lowpet_data.body import filled_slices
from lowpet_data.nema.body import Body
from lowpet_data.nema.regions import Analysis, Cylinder, View, lattice, midpoints, on_circle
from lowpet_data.volume import Volume

VOLUME_ML = (10, 40)
ROD_DIAMETERS_MM = np.arange(1, 6)
UNIFORM = Cylinder("uniform", (0, 0, 7.5), 22.5, 10)
_BORE_MM = 30
_ROD_CIRCLE_MM, _RODS_Z_MM, _ROD_LENGTH_MM = 7, -10, 10
_CHAMBER_CIRCLE_MM, _CHAMBERS_Z_MM = 7.5, 22.5
_BLUR_MM, _STEP_MM = 0.8, 0.75
_LEAST_ROD_CORRELATION = 0.75
_MOST_SPILL_OVER = 0.7


@dataclass(frozen=True, eq=False)
class Nu4Placement:
    """Where the rods and the chambers are in `view`, as [part, xyz]."""

    view: View
    rods_mm: np.ndarray
    chambers_mm: np.ndarray
    match: float

    def rods(self, *, widened: float = 1) -> list[Cylinder]:
        return [
            Cylinder(f"{size} mm", (x, y, _RODS_Z_MM), widened * size, _ROD_LENGTH_MM)
            for (x, y, _), size in zip(self.rods_mm, ROD_DIAMETERS_MM.tolist(), strict=True)
        ]


def locate(body: Body) -> Nu4Placement | None:
    found = [
        _with_parts(view)
        for rough in body.views(blur_mm=_BLUR_MM, margin_mm=25)
        for view in _from_each_end(rough)
    ]
    best = max(found, key=lambda placement: placement.match, default=None)
    if best is None or best.match < _LEAST_ROD_CORRELATION:
        return None
    return replace(best, view=replace(best.view, data=body.data, affine=body.affine))


def measure(placement: Nu4Placement, mu_map: Volume | None) -> Analysis:
    view = placement.view
    uniform = view.values(UNIFORM)
    mean, variation = uniform.mean(), uniform.std() / uniform.mean()

    def ratio(values: np.ndarray) -> tuple[float, float]:
        """To the uniform mean, with the standard's %SD: both variations, in quadrature."""
        own = values.std() / values.mean() if values.mean() else 0
        return float(values.mean() / mean), float(100 * np.hypot(own, variation))

    rods = []
    for size, rod, around in zip(
        ROD_DIAMETERS_MM.tolist(), placement.rods(), placement.rods(widened=2), strict=True
    ):
        lines = view.values(around)
        recovery, sd_percent = ratio(lines[lines.mean(axis=1).argmax()])
        rods.append(
            {
                "diameter_mm": size,
                "recovery": recovery,
                "sd_percent": sd_percent,
                "mean_recovery": ratio(view.values(rod))[0],
            }
        )
    chambers = _named_chambers(placement, mu_map)
    spill_overs = [(chamber.name, *ratio(view.values(chamber))) for chamber in chambers]
    figures = {
        "uniformity": {
            "mean": float(mean),
            "min": float(uniform.min()),
            "max": float(uniform.max()),
            "sd_percent": float(100 * variation),
        },
        "rods": rods,
        "chambers": [
            {"chamber": name, "spill_over": spill_over, "sd_percent": sd_percent}
            for name, spill_over, sd_percent in spill_overs
        ],
    }
    regions = [*placement.rods(widened=2), UNIFORM, *chambers]
    slices_mm = {"rods": _RODS_Z_MM, "uniform": UNIFORM.centre_mm[2], "chambers": _CHAMBERS_Z_MM}
    return Analysis("NU 4", figures, view, regions, slices_mm, width_mm=40)


def _named_chambers(placement: Nu4Placement, mu_map: Volume | None) -> list[Cylinder]:
    """An emission image alone does not tell air from water."""
    view, names = placement.view, ["colder", "warmer"]
    if mu_map:
        view, names = View(mu_map.frame(0), mu_map.affine, view.pose), ["air", "water"]
    chambers = [
        Cylinder("chamber", (x, y, _CHAMBERS_Z_MM), 4, 7.5) for x, y, _ in placement.chambers_mm
    ]
    chambers.sort(key=lambda chamber: view.values(chamber).mean())
    return [replace(chamber, name=name) for chamber, name in zip(chambers, names, strict=True)]


def _from_each_end(rough: View) -> list[View]:
    """Centred on each end of the 30 mm bore, looking into it; none if there is no such bore."""
    steps = midpoints(96 * _STEP_MM, 96)
    block = rough.interpolated(lattice(steps, steps, steps))
    filled = filled_slices(block > 0.5)
    diameters_mm = 2 * _STEP_MM * np.sqrt(filled.sum(axis=(0, 1)) / np.pi)
    bore = np.flatnonzero(np.abs(diameters_mm - _BORE_MM) < 2)
    if len(bore) * _STEP_MM < 10:
        return []
    x, y = steps[np.argwhere(filled[:, :, bore])[:, :2]].mean(axis=0)
    profile = block[np.hypot(steps[:, None] - x, steps - y) < UNIFORM.diameter_mm / 2].mean(axis=0)
    views = []
    for inward, start in ((1, bore[0]), (-1, bore[-1])):
        heights = start + inward * np.arange(-6, 7)
        rising = np.maximum.accumulate(profile.take(heights, mode="clip"))
        edge = np.interp((rising[0] + rising[-1]) / 2, rising, heights)
        views.append(rough.moved((x, y, steps[0] + edge * _STEP_MM), reverse=inward < 0))
    return views


def _with_parts(view: View) -> Nu4Placement:
    rods_mm, match = _rods(view)
    pairs = on_circle(_CHAMBER_CIRCLE_MM, np.radians(np.arange(180)[:, None] + [0, 180]))
    chamber = Cylinder("", (0, 0, _CHAMBERS_Z_MM), 8, 7.5).points_mm()[::20, ::10].reshape(-1, 3)
    levels = view.interpolated(pairs[:, :, None] + chamber).mean(axis=(1, 2))
    # The first harmonic places the dip more steadily than its flat bottom does.
    angle = round(np.degrees(np.angle(-levels @ np.exp(2j * np.radians(np.arange(180))))) / 2)
    has_chambers = levels[angle] < _MOST_SPILL_OVER
    return Nu4Placement(view, rods_mm, pairs[angle], match if has_chambers else 0)


def _rods(view: View) -> tuple[np.ndarray, float]:
    """The five rods, in either order round the circle, and their correlation with the image."""
    across = midpoints(26, 52)
    points = lattice(across, across, _RODS_Z_MM + midpoints(_ROD_LENGTH_MM, 10))
    slab = view.interpolated(points).mean(axis=2).ravel()
    slab -= slab.mean()
    plane = points[:, :, 0, :2].reshape(-1, 1, 2)
    radii = ROD_DIAMETERS_MM / 2

    def centres(pose: np.ndarray, hand: int) -> np.ndarray:
        angles = pose[2] / _ROD_CIRCLE_MM + hand * np.radians(72 * ROD_DIAMETERS_MM)
        return on_circle(_ROD_CIRCLE_MM, angles) + np.array([pose[0], pose[1], 0])

    def mismatch(pose: np.ndarray, hand: int) -> float:
        apart = np.linalg.norm(plane - centres(pose, hand)[:, :2], axis=2)
        edges = special.ndtr(radii - apart) - special.ndtr(-radii - apart)
        pattern = edges @ -np.expm1(-(radii**2))
        pattern -= pattern.mean()
        return -float(pattern @ slab) / float(np.linalg.norm(pattern) * np.linalg.norm(slab) or 1)

    arcs_mm = _ROD_CIRCLE_MM * np.radians(np.arange(0, 360, 12))
    starts = itertools.product((np.array([0, 0, arc]) for arc in arcs_mm), (1, -1))
    pose, hand = min(starts, key=lambda start: mismatch(*start))
    fit = optimize.minimize(
        mismatch, pose, hand, "L-BFGS-B", bounds=[(part - 1.5, part + 1.5) for part in pose]
    )
    return centres(fit.x, hand), -fit.fun
