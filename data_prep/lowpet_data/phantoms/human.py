"""A human from head to ankles. The template is in millimetres from the dome of the liver."""

import numpy as np

from lowpet_data.phantoms import parts
from lowpet_data.phantoms.brain import RESOLUTION_MM, add_head
from lowpet_data.phantoms.canvas import Canvas
from lowpet_data.phantoms.fields import log_uniform, random_turn
from lowpet_data.phantoms.lesions import add_disease
from lowpet_data.phantoms.parts import INSIDE, SIDES, SOFT, lump
from lowpet_data.phantoms.phantom import Phantom
from lowpet_data.phantoms.solids import curve, ellipsoid, tube
from lowpet_data.phantoms.tissues import draw_tissues
from lowpet_data.projection import Grid

BLADDER = (0, 28, -375)
TRUNK_Z = (-310, 290)
SPINE = [(0, -15, 365), (0, -30, 240), (0, -52, 100), (0, -42, -80), (0, -22, -230), (0, -55, -345)]


def torso(grid: Grid, rng: np.random.Generator, tracer: str) -> Phantom:
    size = rng.uniform(0.88, 1.05) * rng.uniform((0.94, 0.92, 0.97), (1.05, 1.12, 1.03))
    pose = parts.random_pose(rng, size, roll_deg=rng.normal(0, 2.5), tilt_deg=0.5, shift_mm=8)
    tissues = draw_tissues(tracer, rng, rodent=False)
    canvas = Canvas(grid, tissues, rng, pose=pose, warps=[(4.5, 70), (2, 17)])
    limbs = _limbs(rng)
    _add_outline(canvas, limbs)
    _add_abdomen(canvas)
    _add_chest(canvas)
    add_head(canvas, np.array([0, 0, 450]))
    _add_skeleton(canvas, limbs)
    add_disease(canvas, RESOLUTION_MM, largest_mm=95)
    return canvas.finish(tracer, TRUNK_Z)


def _limbs(rng: np.random.Generator) -> list[np.ndarray]:
    lowered = [(165, -10, 215), (200, -25, -60), (188, 25, -310)]
    raised = [(160, -10, 225), (165, 25, 500), (60, 10, 640)]
    arm = np.array(lowered if rng.random() < 0.4 else raised)
    leg = np.array([(88, 0, -385), (88, 10, -810), (80, -15, -1200)])
    slack = np.array([[2], [7], [9]])
    return [
        (limb + slack * rng.normal(size=(3, 3))) * side for limb in (arm, leg) for side in SIDES
    ]


def _add_outline(canvas: Canvas, limbs: list[np.ndarray]) -> None:
    rng = canvas.rng
    waist, fat = rng.uniform(128, 155), log_uniform(rng, 5, 28)
    axis = [(0, -5, 185), (0, 0, 60), (0, 0, -70), (0, 5, -200), (0, -8, -360)]
    solids = tube(axis, (148, 154, 152, waist, 156), (1, 0.69, 0.5))
    solids += tube([(0, -10, 250), (0, -10, 380)], 56 - fat / 2)
    solids += tube([(-150, -12, 212), (0, -20, 225), (150, -12, 212)], 46)
    for limb, radii in zip(limbs, [(44, 33, 20)] * 2 + [(80, 68, 46, 50, 26)] * 2, strict=True):
        solids += tube(curve(limb, len(radii)), np.array(radii) - fat / 3)
    body = canvas.region(*solids, blend=12, reach=fat)
    canvas.paint(body, "skin", grow=fat)
    canvas.paint(body, "fat", grow=fat - 2.5)
    for side in SIDES[: 2 * rng.integers(2)]:
        breast = canvas.region(lump(rng, (78, 88 + fat, 70) * side, (54, 42, 54)))
        canvas.paint(breast, "skin", onto=["air"])
        canvas.paint(breast, "fat", grow=-2.5)
        canvas.paint(breast, "gland", grow=-22, gain=0.4)
    canvas.paint(body, "muscle")
    parts.add_muscles(canvas, [*limbs, np.array(SPINE) - (0, 25, 0)], 17, 50)
    axis = [(0, 5, -40), (0, 14, -190), (0, 10, -350)]
    cavity = canvas.region(*tube(axis, (136, waist - 14, 80), (1, 0.62, 0.5)))
    canvas.paint(cavity, "mesentery", onto=["muscle"])
    for side in SIDES:
        psoas = tube(
            np.array([(28, -32, -130), (45, -10, -270), (75, 20, -380)]) * side, (9, 21, 13)
        )
        canvas.add("muscle", *psoas)
        pads = (55, -5, 255) * side + rng.normal(0, (18, 10, 18), (4, 3))
        canvas.add("brown_fat", *(lump(rng, pad, (10, 7, 12)) for pad in pads), onto=SOFT)
    for limb in limbs:
        canvas.add("blood", *tube(limb + np.r_[0, 24, 0], (6, 3)), onto=SOFT)


def _add_abdomen(canvas: Canvas) -> None:
    rng = canvas.rng
    colon = [(85, 20, -290), (100, 15, -180), (40, 62, -160), (-50, 62, -150), (-105, 0, -130)]
    colon += [(-100, 5, -260), (-35, 25, -320), (0, -35, -350), (0, -35, -420)]
    parts.add_bowel(canvas, curve(colon + rng.normal(0, 7, (9, 3)), 31), 18)
    parts.add_bowel(canvas, parts.coil(rng, (-5, 38, -225), (88, 42, 95), 30), 11)
    lobes = [
        lump(rng, (68, 0, -48), (66, 76, 66)),
        lump(rng, (0, 42, -35), (72, 38, 34)),
        lump(rng, (96, -4, -105), (34, 50, 56)),
    ]
    liver = canvas.region(*lobes, blend=20)
    canvas.paint(liver, "liver", onto=("mesentery", "bowel", "contents", "gas"))
    parts.add_vessels(canvas, np.r_[35, 5, -70], np.r_[36, 0, 12], 6, ["liver"])
    canvas.add("gall", lump(rng, (55, 45, -102), (14, 22, 16)), onto=INSIDE)
    canvas.add("spleen", lump(rng, (-96, -36, -55), (28, 42, 52)), onto=INSIDE)
    stomach = tube(curve([(-52, 0, -35), (-58, 36, -85), (5, 52, -115)], 6), (32, 28, 14))
    parts.add_wall(canvas, canvas.region(*stomach), "stomach", rng.uniform(6, 14))
    pancreas = tube(curve([(25, 20, -135), (-10, 24, -112), (-70, -12, -95)], 5), (14, 9))
    canvas.add("gland", *pancreas, gain=0.7, onto=SOFT)
    for centre in ((64, -40, -150), (-64, -42, -132)):
        parts.add_kidney(canvas, np.array(centre), (29, 25, 54), BLADDER)
        adrenal = lump(rng, np.multiply(centre, (0.6, 1, 1)) + np.r_[0, 5, 62], (6, 11, 13))
        canvas.add("gland", adrenal, onto=SOFT)
    canvas.add("bladder", lump(rng, BLADDER, rng.uniform(22, 44) * np.r_[1.1, 1, 0.85]))
    canvas.add("gland", lump(rng, (0, 5, -418), (21, 17, 18)), gain=0.8, onto=SOFT)


def _add_chest(canvas: Canvas) -> None:
    rng = canvas.rng
    for side in SIDES:
        lobes = np.array([(74, -6, 45), (68, -6, 120), (48, -10, 195)]) * side
        lung = canvas.region(*tube(lobes, np.r_[60, 55, 32] * rng.uniform(0.92, 1.04), (1, 1.4, 1)))
        canvas.paint(lung, "lung", onto=SOFT[1:])
        for heading in ((30, 0, 32), (34, -10, -30)):
            root, way = np.r_[32, -5, 110] * side, random_turn(rng, 10) @ (heading * side)
            parts.add_vessels(canvas, root, way, 6, ["lung"])
        canvas.add("gland", lump(rng, (15, 24, 280) * side, (8, 8, 20)), onto=SOFT)
    canvas.add("mesentery", lump(rng, (-8, 25, 75), (55, 50, 70)), gain=1.5, onto=["lung"])
    parts.add_heart(canvas, (-38, 36, 42), (-0.65, 0.6, -0.45), 34)
    aorta = [(5, 28, 80), (8, 25, 135), (-12, -5, 165), (-24, -36, 120), (-20, -28, 20)]
    aorta += [(-10, -10, -100), (-5, 6, -240)]
    cava = [(24, 14, 215), (30, 12, 80), (26, -8, -30), (20, 0, -240)]
    vessels = tube(curve(aorta, 16), (15, 12, 9)) + tube(curve(cava, 7), 10)
    for side in SIDES:
        vessels += tube(np.array([(5, 5, -240), (50, 8, -320), (88, 24, -385)]) * side, 7)
        vessels += tube(np.array([(12, 5, 165), (26, 8, 270), (25, 8, 300)]) * side, 6)
    canvas.add("blood", *vessels, onto=INSIDE)
    canvas.add("gas", *tube([(0, -8, 135), (0, 18, 290)], 8), onto=SOFT)
    gullet = tube([(0, 0, 280), (-3, -24, 110), (-22, 0, -20)], 6)
    canvas.add("stomach", *gullet, gain=0.8, onto=SOFT)


def _add_skeleton(canvas: Canvas, limbs: list[np.ndarray]) -> None:
    parts.add_spine(canvas, SPINE, (9, 13, 16, 20, 17), 26)
    parts.add_ribs(canvas, (62, 48, 238, 25), (143, 97, -45, 65), 5.5)
    parts.add_bone(canvas, tube([(0, 62, 205), (0, 92, 120), (0, 98, 30)], 7, (2, 1, 1)), 2)
    for limb, radius in zip(limbs, (11, 11, 14, 14), strict=True):
        parts.add_limb_bones(canvas, limb, radius)
    for side in SIDES:
        crest = curve([(28, -62, -295), (85, -42, -285), (118, 20, -300)], 6) * side
        ring = curve([(80, -15, -320), (72, 0, -385), (55, -25, -435), (8, 45, -415)], 7) * side
        collar = np.array([(15, 55, 215), (85, 30, 228), (150, -5, 240)]) * side
        blade = ellipsoid((100, -76, 165) * side, (42, 6, 62))
        bones = [*tube(crest, 9, (1, 1, 3.6)), *tube(ring, (16, 10)), *tube(collar, 7), blade]
        parts.add_bone(canvas, bones, 2.5, gain=0.8)
