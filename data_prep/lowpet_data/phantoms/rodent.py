"""Mice and rats. The template is a 25 g mouse in millimetres, nose at z = 47, tail base at -43."""

import numpy as np

from lowpet_data.phantoms import parts
from lowpet_data.phantoms.canvas import Canvas
from lowpet_data.phantoms.fields import log_uniform
from lowpet_data.phantoms.lesions import add_disease
from lowpet_data.phantoms.parts import INSIDE, SIDES, SOFT, lump
from lowpet_data.phantoms.phantom import Phantom
from lowpet_data.phantoms.solids import curve, ellipsoid, tube
from lowpet_data.phantoms.tissues import draw_tissues
from lowpet_data.projection import Grid

RESOLUTION_MM = 1.7
BLADDER = (0, 4.5, -35)
TRUNK_Z = (-26, 24)
SPINE = [(0, -2.5, 27), (0, -3, 18), (0, -6, 4), (0, -7, -12), (0, -6, -28), (0, -3.5, -43)]


def mouse(grid: Grid, rng: np.random.Generator, tracer: str) -> Phantom:
    return _rodent(grid, rng, tracer, size=rng.uniform(0.9, 1.12), head=1.0)


def rat(grid: Grid, rng: np.random.Generator, tracer: str) -> Phantom:
    return _rodent(grid, rng, tracer, size=rng.uniform(1.85, 2.3), head=0.8)


def _rodent(
    grid: Grid, rng: np.random.Generator, tracer: str, *, size: float, head: float
) -> Phantom:
    roll_deg = rng.normal(0, 9) + 180 * (rng.random() < 0.75)
    build = size * rng.uniform((0.92, 0.9, 0.95), (1.12, 1.1, 1.05))
    pose = parts.random_pose(rng, build, roll_deg=roll_deg, tilt_deg=1.5, shift_mm=1.5 * size)
    tissues = draw_tissues(tracer, rng, rodent=True)
    canvas = Canvas(grid, tissues, rng, pose=pose, warps=[(0.9, 13), (0.28, 2.6)])
    limbs = _limbs(rng)
    tail = curve([SPINE[-1], (rng.normal(0, 1), -2, -52), (rng.normal(0, 4), 0, -70)], 6)
    _add_outline(canvas, limbs, tail, head)
    _add_abdomen(canvas)
    _add_chest(canvas)
    _add_head(canvas, head)
    _add_skeleton(canvas, limbs, tail)
    # Some of the dose often stays where it was injected.
    spill = tube(tail[2:4], 1.0)
    canvas.add("muscle", *spill, gain=log_uniform(rng, 1, 60), onto=INSIDE)
    add_disease(canvas, RESOLUTION_MM, largest_mm=9 * size)
    return canvas.finish(tracer, TRUNK_Z)


def _limbs(rng: np.random.Generator) -> list[np.ndarray]:
    fore = np.array([(6, 1, 18), (9.5, 5.5, 14), (9.5, 8, 23), (9, 8.5, 28)])
    hind = np.array([(5, -2, -35), (11.5, 4, -28), (11, 6, -42), (13, 8, -52)])
    slack = np.array([0.2, 0.8, 1.3, 1.8])[:, None] * (0.8, 0.6, 1.6)
    return [
        (limb + slack * rng.normal(size=(4, 3))) * side for limb in (fore, hind) for side in SIDES
    ]


def _add_outline(canvas: Canvas, limbs: list[np.ndarray], tail: np.ndarray, head: float) -> None:
    rng = canvas.rng
    belly = rng.uniform(10.3, 12.3)
    axis = [(0, 0, 24), (0, 0, 13), (0, 0, 0), (0, 0, -15), (0, 0, -26), (0, 0, -35)]
    solids = tube(axis, (6.3, 8.3, 10.3, belly, belly - 0.8, 7.5), (1.05, 0.9, 1))
    solids += tube([(0, 0, 30), (0, 0.5, 36), (0, 2.5, 46)], head * np.r_[7.2, 5.8, 1.8])
    solids += tube(tail, (1.9, 1.2))
    for limb, radii in zip(
        limbs, [(3.2, 2.2, 1.2, 1.2)] * 2 + [(5, 3.8, 1.5, 1.3)] * 2, strict=True
    ):
        solids += tube(limb, radii)
    body = canvas.region(*solids, blend=1.2, reach=1.5)
    fat = rng.uniform(0.3, 1.1)
    canvas.paint(body, "skin", grow=fat)
    canvas.paint(body, "fat", grow=fat - 0.4)
    canvas.paint(body, "muscle", grow=-0.3)
    parts.add_muscles(canvas, [*(limb[:3] for limb in limbs), np.array(SPINE)], 1.5, 24)
    cavity = canvas.region(*tube([(0, 1, -4), (0, 1.2, -16), (0, 2.5, -31)], (9, belly - 1, 5.5)))
    cavity = cavity.cut(-4.5 - canvas.coordinates(cavity)[1])
    canvas.paint(cavity, "mesentery", onto=["muscle"])
    for side in SIDES:
        canvas.add("brown_fat", lump(rng, (2.2, -6.2, 16) * side, (2.4, 1.2, 3.2)), onto=SOFT)


def _add_abdomen(canvas: Canvas) -> None:
    rng = canvas.rng
    parts.add_bowel(canvas, parts.coil(rng, (0, 3, -19), (9, 5, 10), 26), 1.3)
    parts.add_bowel(canvas, parts.coil(rng, (-2, 3, -24), (6, 4, 5), 5), 2.0)
    parts.add_bowel(canvas, curve([(3, 2, -16), (0, -2, -28), (0, -0.5, -41)], 9), 1.1)
    lobes = [lump(rng, (0.5, 1, -1), (8.8, 7, 5)), lump(rng, (4.5, 2, -6), (4.5, 5, 4.5))]
    canvas.paint(canvas.region(*lobes, blend=1), "liver", onto=(*SOFT[1:], "bowel", "contents"))
    canvas.add("gall", lump(rng, (1, 4.5, -0.5), (1.1, 1.1, 1.6)), onto=["liver"])
    parts.add_wall(canvas, canvas.region(lump(rng, (-4.8, 1, -7.5), (4, 3.3, 3.6))), "stomach", 0.9)
    spleen = tube(curve([(-6, -4.5, -8), (-9, -1.5, -11), (-9, 2.5, -14)], 5), (1.2, 1.6, 1.1))
    canvas.add("spleen", *spleen, onto=INSIDE)
    for centre in ((5, -3.3, -12.5), (-5, -3.3, -15)):
        parts.add_kidney(canvas, np.array(centre), (3, 2.6, 4.8), BLADDER)
    radii = rng.uniform(1.8, 3.6) * np.r_[1, 0.9, 1.1]
    canvas.add("bladder", ellipsoid(BLADDER, radii), onto=INSIDE)
    for side in SIDES[: 2 * rng.integers(2)]:
        canvas.add("gland", lump(rng, (2.5, 3.5, -40) * side, (2, 2, 2.8)), gain=0.6, onto=SOFT)


def _add_chest(canvas: Canvas) -> None:
    rng = canvas.rng
    lungs = [lump(rng, (3.2, -0.8, 8) * side, (4.2, 4.8, 7.5)) for side in SIDES]
    canvas.add("lung", *lungs, onto=SOFT[1:])
    aorta = curve([(0, 1.5, 12), (-0.5, -1, 15), (-0.7, -3.5, 6), (0, -4.5, -12), (0, -3, -32)], 12)
    cava = curve([(2.5, 1.5, 26), (1.5, 1, 13), (1.5, -1, 0), (1.2, -3.5, -15), (0.8, -3, -32)], 9)
    canvas.add("blood", *tube(aorta, (0.8, 0.5)), *tube(cava, (0.6, 1, 0.7)), onto=INSIDE)
    parts.add_heart(canvas, (-1, 2.8, 8.5), (-0.5, 0.45, -0.75), 3.1)


def _add_head(canvas: Canvas, head: float) -> None:
    rng = canvas.rng

    def at(*offset: float) -> np.ndarray:
        return (0, 0, 32) + head * np.array(offset)

    cerebrum = ellipsoid(at(0, -2, 1), head * np.r_[4.9, 3.2, 5.4])
    cerebellum = ellipsoid(at(0, -2.2, -5), head * np.r_[3.8, 2.5, 2.2])
    bulbs = ellipsoid(at(0, -1.8, 7), head * np.r_[1.7, 1.4, 2])
    brain = canvas.region(cerebrum, cerebellum, bulbs, reach=0.5)
    canvas.paint(brain, "bone", grow=0.4, onto=INSIDE)
    canvas.paint(brain, "grey", onto=INSIDE)
    canvas.paint(brain, "white", grow=-1.3 * head)
    canvas.add("cerebellum", cerebellum, onto=INSIDE)
    canvas.add("thalamus", lump(rng, at(0, -1.3, -0.5), head * np.r_[2, 1.2, 1.3]))
    for side in SIDES:
        canvas.add("striatum", lump(rng, at(2, -1.7, 2.6) * side, head * 1.25))
        harderian = lump(rng, at(3, -0.5, 7) * side, (1.3, 1.5, 1.6))
        canvas.add("gland", harderian, gain=2.2, onto=SOFT)
        canvas.add("gland", lump(rng, (2.2, 4, 25) * side, (2, 1.3, 2.8)), gain=0.8, onto=SOFT)
        jaw = tube([at(4.2, 2, 0) * side, at(3, 3.8, 4) * side, at(0.5, 3.5, 12) * side], 0.6)
        canvas.add("bone", *jaw, onto=SOFT)


def _add_skeleton(canvas: Canvas, limbs: list[np.ndarray], tail: np.ndarray) -> None:
    parts.add_spine(canvas, SPINE, (0.8, 0.85, 1.15, 0.9), 26)
    parts.add_ribs(canvas, (4, 3.5, 18, 2), (9.6, 7.8, 0, 4), 0.25)
    canvas.add("marrow", *tube([(0, 5, 17), (0, 7.8, 3)], 0.5), *tube(tail, 0.7), onto=SOFT)
    for limb in limbs:
        parts.add_limb_bones(canvas, limb, 0.75)
    for side in SIDES:
        pelvis = tube(np.array([(3, -5.5, -27), (4.3, -2.5, -35), (2.5, 1, -41)]) * side, 0.8)
        parts.add_bone(canvas, [*pelvis, ellipsoid((5.3, -3, 16) * side, (0.4, 2.2, 3))], 0.3)
