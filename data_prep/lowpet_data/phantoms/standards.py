"""Phantoms made of plastic: NEMA NU 4, NEMA NU 2 and uniform cylinders. Their background is 1."""

import numpy as np

from lowpet_data.phantoms.canvas import Canvas, Region
from lowpet_data.phantoms.phantom import Phantom
from lowpet_data.phantoms.solids import ellipsoid, tube
from lowpet_data.phantoms.tissues import draw_tissues
from lowpet_data.projection import Grid

NU2_SPHERES_MM = (10, 13, 17, 22, 28, 37)
NU2_RATIO = 4.0


def cylinder(grid: Grid, rng: np.random.Generator, tracer: str) -> Phantom:
    """Water, 30 mm across and 90 mm long."""
    canvas = _canvas(grid, rng)
    canvas.paint(_rod(canvas, 0, 0, 30, (-45, 45)), "water")
    return canvas.finish()


def large_cylinder(grid: Grid, rng: np.random.Generator, tracer: str) -> Phantom:
    """Water, 200 mm across and 190 mm long."""
    canvas = _canvas(grid, rng)
    canvas.paint(_rod(canvas, 0, 0, 200, (-95, 95)), "water")
    return canvas.finish()


def nu4(grid: Grid, rng: np.random.Generator, tracer: str) -> Phantom:
    """From -z: five rods, labelled as lesions by diameter; a uniform part; two cold chambers."""
    canvas = _canvas(grid, rng)
    canvas.paint(_rod(canvas, 0, 0, 33.5, (-28, 28)), "plastic")
    canvas.paint(_rod(canvas, 0, 0, 30, (-5, 25)), "water")
    for diameter in range(1, 6):
        angle = np.radians(72 * diameter)
        rod = _rod(canvas, 7 * np.cos(angle), 7 * np.sin(angle), diameter, (-25, -4))
        canvas.paint(rod, "water")
        canvas.lesions[rod.box][(rod.distance <= 0) & (canvas.coordinates(rod)[2] < -5)] = diameter
    for x, filling in ((-7.5, "gas"), (7.5, "water")):
        canvas.paint(_rod(canvas, x, 0, 10, (10, 26)), "plastic")
        canvas.paint(_rod(canvas, x, 0, 8, (11, 25)), filling, gain=0)
    return canvas.finish()


def nu2(grid: Grid, rng: np.random.Generator, tracer: str) -> Phantom:
    """The 300 x 230 mm body with its lung insert, and six spheres at 4:1, labelled by size."""
    canvas = _canvas(grid, rng)
    x, y, z = canvas.points
    # A half circle of 150 mm on a base whose corners have a radius of 80 mm.
    above = y + 35
    base = np.hypot(np.maximum(np.abs(x) - 70, 0), above) - 80
    outline = np.where(above > 0, np.hypot(x, above) - 150, base)
    body = Region((slice(None),) * 3, np.maximum(outline, np.abs(z + 20) - 93))
    canvas.paint(body, "plastic")
    canvas.paint(body, "water", grow=-3)
    canvas.paint(_rod(canvas, 0, 0, 50, (-110, 70)), "lung", gain=0)
    for label, diameter in enumerate(NU2_SPHERES_MM, start=1):
        angle = np.radians(60 * label)
        centre = 57.2 * np.cos(angle), 57.2 * np.sin(angle), 0
        sphere = canvas.region(ellipsoid(centre, diameter / 2))
        canvas.paint(sphere, "lesion", gain=NU2_RATIO)
        canvas.lesions[sphere.box][sphere.distance <= 0] = label
    return canvas.finish()


def _canvas(grid: Grid, rng: np.random.Generator) -> Canvas:
    return Canvas(grid, draw_tissues("fdg", rng, rodent=False), rng)


def _rod(canvas: Canvas, x: float, y: float, diameter: float, z: tuple[float, float]) -> Region:
    rod = canvas.region(*tube([(x, y, z[0] - 3), (x, y, z[1] + 3)], diameter / 2))
    height = canvas.coordinates(rod)[2]
    return rod.cut(np.maximum(z[0] - height, height - z[1]))
