"""Organs that rodents and humans share. Each takes its place and size, and varies them."""

from collections.abc import Collection

import numpy as np
from numpy.typing import ArrayLike
from scipy.spatial.transform import Rotation

from lowpet_data.phantoms.canvas import Canvas, Region
from lowpet_data.phantoms.fields import log_uniform, random_turn
from lowpet_data.phantoms.solids import Solid, curve, ellipsoid, tube
from lowpet_data.phantoms.tissues import ORGAN_NAMES

SIDES = (np.array([1, 1, 1]), np.array([-1, 1, 1]))
INSIDE = ORGAN_NAMES[1:]
SOFT = ("fat", "muscle", "mesentery")


def random_pose(
    rng: np.random.Generator, size: ArrayLike, *, roll_deg: float, tilt_deg: float, shift_mm: float
) -> np.ndarray:
    """The matrix from millimetres to a template that is scaled by `size`, turned and moved."""
    turn = Rotation.from_euler("xyz", [*rng.normal(0, tilt_deg, 2), roll_deg], degrees=True)
    placed = np.eye(4)
    placed[:3, :3] = turn.as_matrix() * size
    placed[:3, 3] = rng.uniform(-shift_mm, shift_mm, 3)
    return np.linalg.inv(placed)


def lump(rng: np.random.Generator, centre: ArrayLike, radii: ArrayLike) -> Solid:
    """An ellipsoid a little off its given place, size and direction."""
    varied = np.asarray(radii) * rng.uniform(0.85, 1.15) * rng.uniform(0.9, 1.1, 3)
    return ellipsoid(centre + rng.normal(0, 0.08, 3) * varied, varied, random_turn(rng, 7))


def add_muscles(canvas: Canvas, paths: list[np.ndarray], radius: float, count: int) -> None:
    """Spindles along the limbs and the back, each more or less active than the rest."""
    rng = canvas.rng
    unrest = log_uniform(rng, 0.1, 0.6)
    for _ in range(count):
        path = curve(paths[rng.integers(len(paths))], 12)
        first = rng.integers(8)
        belly = path[first : first + 5 : 2] + rng.normal(0, 1.3 * radius, 3)
        spindle = canvas.region(*tube(belly, radius * rng.uniform(0.5, 1.3) * np.r_[0.4, 1, 0.4]))
        canvas.paint(spindle, "fat", grow=0.08 * radius, onto=["muscle"])
        gain = np.exp(rng.normal(0.1, unrest))
        canvas.paint(spindle, "muscle", gain=gain, onto=["muscle", "fat"])


def add_bone(canvas: Canvas, solids: list[Solid], cortex: float, gain: float = 1) -> None:
    bone = canvas.region(*solids)
    canvas.paint(bone, "bone", onto=INSIDE)
    canvas.paint(bone, "marrow", grow=-cortex, gain=gain, onto=INSIDE)


def add_limb_bones(canvas: Canvas, joints: np.ndarray, radius: float) -> None:
    add_bone(canvas, tube(joints, (radius, 0.75 * radius)), 0.4 * radius, gain=0.45)
    for joint in joints[:-1]:
        head = lump(canvas.rng, joint, 1.6 * radius)
        canvas.add("joint", head, gain=canvas.rng.uniform(0.6, 1.4), onto=INSIDE)


def add_spine(canvas: Canvas, path: ArrayLike, radii: ArrayLike, count: int) -> None:
    """Vertebrae with discs between them, and the cord in its canal behind."""
    centres, sizes = curve(path, count), curve(radii, count)
    height = float(np.linalg.norm(centres[1] - centres[0]))
    canal = centres - np.outer(sizes, (0, 1.4, 0))
    canvas.add("bone", *tube(canal, 0.65 * sizes), onto=INSIDE)
    canvas.add("white", *tube(canal, 0.35 * sizes), gain=0.6, onto=INSIDE)
    for centre, size in zip(centres, sizes, strict=True):
        body = canvas.region(ellipsoid(centre, (1.15 * size, size, 1.2 * height)))
        body = body.cut(np.abs(canvas.coordinates(body)[2] - float(centre[2])) - 0.39 * height)
        canvas.paint(body, "bone", onto=INSIDE)
        gain = canvas.rng.uniform(0.85, 1.15)
        canvas.paint(body, "marrow", grow=-0.1 * size, gain=gain, onto=INSIDE)
        process = centre - size * np.array([(0, 2, 0.2), (0, 2.9, 0.6)])
        canvas.add("marrow", *tube(process, 0.25 * size), gain=0.6, onto=INSIDE)


def add_ribs(canvas: Canvas, top: ArrayLike, bottom: ArrayLike, radius: float) -> None:
    """Twelve pairs. `top` and `bottom` are a ring's half-width, half-depth, height and drop."""
    angles = np.linspace(0.25, 2.6, 7)
    ribs = []
    for share in np.linspace(0, 1, 12):
        width, depth = np.add(top, np.subtract(bottom, top) * np.sin(share * 1.9) ** 0.7)[:2]
        height, drop = np.add(top, np.subtract(bottom, top) * share)[2:]
        arc = np.c_[width * np.sin(angles), -depth * np.cos(angles), height - drop * angles / 2.6]
        ribs += [solid for side in SIDES for solid in tube(arc * side, radius)]
    canvas.add("marrow", *ribs, gain=0.7, onto=SOFT)


def add_heart(canvas: Canvas, centre: ArrayLike, apex: ArrayLike, radius: float) -> None:
    """A thick left ventricle open at its base, a thin right one, and the atria."""
    rng = canvas.rng
    radius *= rng.uniform(0.88, 1.15)
    axis = np.asarray(apex) / np.linalg.norm(apex) + rng.normal(0, 0.12, 3)
    turn = Rotation.align_vectors([axis], [(0, 0, 1)])[0].as_matrix()
    axis, middle = turn[:, 2], np.asarray(centre, float)
    beside = middle + radius * np.array([0.7, 0.35, 0]) - 0.3 * radius * axis
    right = canvas.region(ellipsoid(beside, radius * np.r_[0.9, 0.9, 1.25], turn))
    canvas.paint(right, "myocardium", gain=rng.uniform(0.25, 0.5))
    canvas.paint(right, "blood", grow=-0.13 * radius)
    left = canvas.region(ellipsoid(middle, radius * np.r_[1, 1, 1.45], turn))
    canvas.paint(left, "myocardium")
    # The scan averages over the beat, so the inner wall is myocardium only part of the time.
    wall = radius * rng.uniform(0.25, 0.4)
    canvas.paint(left, "myocardium", grow=-wall, gain=0.55)
    canvas.paint(left, "blood", grow=-wall - 0.2 * radius)
    base = middle - 1.25 * radius * axis
    atria = [lump(rng, base + np.array([shift * radius, 0, 0]), 0.7 * radius) for shift in (0, 0.8)]
    canvas.add("blood", *atria)
    defect = lump(rng, middle + radius * random_turn(rng)[0], 0.7 * radius)
    canvas.add("myocardium", defect, gain=min(rng.uniform(0.2, 3), 1), onto=["myocardium"])


def add_kidney(canvas: Canvas, centre: np.ndarray, radii: ArrayLike, bladder: ArrayLike) -> None:
    """Cortex, medulla, calyces and a ureter that holds urine here and there."""
    rng, size = canvas.rng, np.asarray(radii)
    kidney = canvas.region(lump(rng, centre, size))
    canvas.paint(kidney, "kidney")
    canvas.paint(kidney, "kidney", grow=-0.42 * size[1], gain=rng.uniform(0.4, 1.1))
    hilum = centre - np.array([np.sign(centre[0]) * 0.5 * size[0], 0, 0])
    for tip in centre + rng.uniform(-0.55, 0.55, (4, 3)) * size:
        canvas.add("urine", *tube([hilum, tip], 0.17 * size[1]), gain=rng.uniform(0.5, 1.5))
    bend = (hilum + bladder) / 2 + np.array([0.3 * centre[0], 0, 0])
    for piece in tube(curve(np.array([hilum, bend, bladder]), 7), 0.11 * size[1]):
        canvas.add("urine", piece, gain=log_uniform(rng, 0.1, 1.5), onto=SOFT)


def add_bowel(canvas: Canvas, path: np.ndarray, radius: float) -> None:
    """A tube whose uptake drifts along it, with contents or gas in places."""
    rng, onto = canvas.rng, ("mesentery", "bowel", "contents")
    level = 0.0
    for first in range(0, len(path) - 2, 2):
        level = 0.7 * level + rng.normal(0, 0.35)
        width = radius * rng.uniform(0.75, 1.2)
        loop = canvas.region(*tube(path[first : first + 3], width))
        canvas.paint(loop, "bowel", gain=np.exp(level), onto=onto)
        if filling := rng.choice(["", "contents", "gas"], p=(0.55, 0.35, 0.1)):
            canvas.paint(loop, filling, grow=-0.45 * width, onto=onto)


def coil(rng: np.random.Generator, centre: ArrayLike, radii: ArrayLike, turns: int) -> np.ndarray:
    """A path that wanders in short steps inside an ellipsoid."""
    stops = [np.zeros(3)]
    for _ in range(turns):
        step = stops[-1] + 0.6 * random_turn(rng)[0]
        stops.append(step / max(1, float(np.linalg.norm(step))))
    return centre + curve(stops, 3 * turns) * radii


def add_vessels(
    canvas: Canvas, root: np.ndarray, heading: np.ndarray, radius: float, onto: Collection[str]
) -> None:
    """A tree that forks four times. `heading` is its first branch."""
    tips, branches = [(root, heading)], []
    for depth in range(4):
        forks = [(at, 0.8 * random_turn(canvas.rng, 35) @ way) for at, way in tips for _ in "ab"]
        width = radius * 0.72**depth
        branches += [tube([at, at + way], (width, 0.72 * width))[0] for at, way in forks]
        tips = [(at + way, way) for at, way in forks]
    canvas.add("blood", *branches, onto=onto)


def add_wall(canvas: Canvas, region: Region, organ: str, thickness: float) -> None:
    canvas.paint(region, organ, onto=INSIDE)
    canvas.paint(region, "contents", grow=-thickness, onto=INSIDE)
