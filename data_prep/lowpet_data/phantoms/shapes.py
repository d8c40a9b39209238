"""Abstract phantoms: blobs, rods, shells, sheets and folded layers, like no anatomy at all."""

import numpy as np

from lowpet_data.phantoms import brain, parts, rodent
from lowpet_data.phantoms.canvas import Canvas
from lowpet_data.phantoms.fields import log_uniform, random_turn
from lowpet_data.phantoms.lesions import add_disease
from lowpet_data.phantoms.parts import INSIDE
from lowpet_data.phantoms.phantom import Phantom
from lowpet_data.phantoms.solids import ellipsoid, tube
from lowpet_data.phantoms.tissues import Tissue, draw_tissues
from lowpet_data.projection import Grid

RADIUS = 24
"""The container's greatest radius. The template's unit is the scanner's resolution."""

_FILLINGS = ("muscle", "liver", "spleen", "kidney", "gland", "grey", "lung", "marrow")


def small_shapes(grid: Grid, rng: np.random.Generator, tracer: str) -> Phantom:
    return _shapes(grid, rng, rodent.RESOLUTION_MM, rng.uniform(0.35, 0.65))


def large_shapes(grid: Grid, rng: np.random.Generator, tracer: str) -> Phantom:
    return _shapes(grid, rng, brain.RESOLUTION_MM, rng.uniform(0.8, 1.35))


def _shapes(grid: Grid, rng: np.random.Generator, resolution_mm: float, girth: float) -> Phantom:
    tissues = draw_tissues("fdg", rng, rodent=False)
    tissues |= {name: Tissue(1, tissues[name].hounsfield, 0) for name in _FILLINGS}
    # Unwarped ones have the straight edges and true spheres of a phantom made of plastic.
    warps = [(1.2, 9), (0.35, 2)] if rng.random() < 0.65 else []
    pose = np.diag([*[1 / resolution_mm] * 3, 1])
    canvas = Canvas(grid, tissues, rng, pose=pose, warps=warps)
    radii = RADIUS * girth * np.array([1, rng.uniform(0.65, 1), rng.uniform(0.6, 1.6)])
    container = canvas.region(*tube([(0, 0, -radii[2]), (0, 0, radii[2])], 1, radii))
    container = container.cut(np.abs(canvas.coordinates(container)[2]) - 1.2 * float(radii[2]))
    canvas.paint(container, "muscle", gain=log_uniform(rng, 0.15, 1.5))
    contrast = rng.uniform(0.4, 1.2)
    reach = min(1.3 * radii[2], 0.65 * grid.shape[2] * grid.voxel_mm[2] / resolution_mm)
    count = round(log_uniform(rng, 15, 200))
    for size in sorted(log_uniform(rng, 0.8, 0.55 * radii[0]) for _ in range(count))[::-1]:
        centre = rng.uniform(-0.85, 0.85, 3) * (*radii[:2], reach)
        _add_shape(canvas, centre, size, contrast)
    add_disease(canvas, resolution_mm, largest_mm=10 * girth * resolution_mm)
    return canvas.finish("arbitrary")


def _add_shape(canvas: Canvas, centre: np.ndarray, size: float, contrast: float) -> None:
    rng = canvas.rng
    kind = rng.choice(["blob", "rods", "worm", "shell", "sheet", "folds"])
    thin = log_uniform(rng, 0.25, 1.2)
    turn = random_turn(rng) if rng.random() < 0.7 else np.eye(3)
    if kind == "rods":
        offsets = [(i, j, 0) for i in range(rng.integers(1, 4)) for j in range(rng.integers(1, 4))]
        starts = centre + 4 * thin * np.array(offsets) @ turn.T
        solids = [tube([start, start + 3 * size * turn[:, 2]], thin)[0] for start in starts]
    elif kind == "worm":
        solids = tube(parts.coil(rng, centre, 2 * size, 5), thin * rng.uniform(0.6, 1.5, 3))
    elif kind == "sheet":
        solids = [ellipsoid(centre, rng.permutation([thin, 1.6 * size, 1.6 * size]), turn)]
    else:
        solids = [ellipsoid(centre, size * np.exp(rng.normal(0, 0.25, 3)), turn)]
    region = canvas.region(*solids)
    if kind == "folds" and size > 3:
        wavelength = rng.uniform(4, 10)
        region = brain.folded(
            canvas, region, centre, wavelength=wavelength, depth=size / 2, gap=0.4
        )
    outer, inner = np.exp(np.clip(rng.normal((0.6, -0.3), contrast), -3, 3))
    filling = rng.choice(_FILLINGS)
    canvas.paint(region, filling, gain=outer * (rng.random() > 0.08), onto=INSIDE)
    if kind in ("shell", "folds"):
        canvas.paint(region, filling, grow=-1.3 * thin, gain=inner, onto=INSIDE)
