"""A human head. The template is in millimetres from the middle of the brain."""

from dataclasses import replace

import numpy as np

from lowpet_data.phantoms import parts
from lowpet_data.phantoms.canvas import Canvas, Region
from lowpet_data.phantoms.fields import maze
from lowpet_data.phantoms.lesions import add_disease
from lowpet_data.phantoms.parts import INSIDE, SIDES, SOFT, lump
from lowpet_data.phantoms.phantom import Phantom
from lowpet_data.phantoms.solids import curve, ellipsoid, tube
from lowpet_data.phantoms.tissues import draw_tissues
from lowpet_data.projection import Grid

RESOLUTION_MM = 4.3
NEURAL = ("white", "grey", "csf")


def brain(grid: Grid, rng: np.random.Generator, tracer: str) -> Phantom:
    size = rng.uniform(0.92, 1.06) * rng.uniform(0.95, 1.05, 3)
    pose = parts.random_pose(rng, size, roll_deg=rng.normal(0, 4), tilt_deg=5, shift_mm=4)
    tissues = draw_tissues(tracer, rng, rodent=False)
    if tracer == "amyloid":
        tissues["grey"] = replace(tissues["grey"], suv=rng.uniform(1, 3))
    canvas = Canvas(grid, tissues, rng, pose=pose, warps=[(1.6, 22), (0.9, 5)], mr=True)
    neck = canvas.region(*tube([(0, -12, -70), (0, -18, -220)], 54))
    canvas.paint(neck, "fat")
    canvas.paint(neck, "muscle", grow=-5)
    add_head(canvas, np.zeros(3))
    parts.add_spine(canvas, [(0, -8, -88), (0, -4, -130), (0, -10, -190)], (10, 11), 7)
    add_disease(canvas, RESOLUTION_MM, largest_mm=38)
    return canvas.finish(tracer)


def add_head(canvas: Canvas, origin: np.ndarray) -> None:
    """Scalp, face and skull, and in it a folded cortex, deep nuclei and a cerebellum."""
    rng = canvas.rng
    vault = [
        ellipsoid(origin + np.r_[0, 0, 8], (68, 86, 58)),
        ellipsoid(origin + np.r_[0, -42, -40], (54, 38, 28)),
        ellipsoid(origin + np.r_[0, 2, -22], (64, 52, 26)),
    ]
    face = ellipsoid(origin + np.r_[0, 32, -66], (56, 56, 60))
    outline = canvas.region(face, *vault, blend=10, reach=14)
    canvas.paint(outline, "skin", grow=12, onto=["air"])
    canvas.paint(outline, "fat", grow=10, onto=["skin"])
    canvas.paint(outline, "muscle", grow=7.5, onto=["fat"])
    _add_face(canvas, origin)
    skull = canvas.region(*vault, blend=10, reach=8)
    canvas.paint(skull, "bone", grow=6.5)
    canvas.paint(skull, "csf", grow=1)
    _add_cerebrum(canvas, origin)
    hind = origin + np.r_[0, -46, -42]
    cerebellum = canvas.region(*(ellipsoid(hind + (21, 0, 0) * s, (30, 30, 21)) for s in SIDES))
    canvas.paint(cerebellum, "csf", grow=1.5, onto=NEURAL)
    folia = folded(canvas, cerebellum, hind, wavelength=15, depth=11, gap=0.1)
    canvas.paint(folia, "cerebellum")
    canvas.paint(folia, "white", grow=-3)
    stem = origin + np.array([(0, -6, -8), (0, -10, -38), (0, -20, -62), (0, -22, -90)])
    canvas.add("white", *tube(stem, (11, 13, 7, 5)), gain=1.5)
    _add_nuclei(canvas, origin)
    sinus = curve(origin + np.array([(0, 62, 48), (0, 0, 67), (0, -66, 45), (0, -84, -15)]), 10)
    canvas.add("blood", *tube(sinus, (2, 4.5)), onto=INSIDE)
    for side in SIDES:
        carotid = origin + np.array([(13, 14, -30), (24, 4, -60), (25, 8, -170)]) * side
        canvas.add("blood", *tube(carotid, rng.uniform(2.5, 4)), onto=INSIDE)


def folded(
    canvas: Canvas,
    region: Region,
    centre: np.ndarray,
    *,
    wavelength: float,
    depth: float,
    gap: float,
) -> Region:
    """`region` cut by winding clefts, about `depth` deep and `gap` wide, that run inwards."""
    if min(region.distance.shape) < 2:
        return region
    below = np.maximum(-region.distance, 0)
    offsets = canvas.coordinates(region) - centre.astype(np.float32)[:, None, None, None]
    # Read the pattern near the surface above each point, so that clefts stand upright in it.
    offsets *= 1 + 0.75 * below / (np.linalg.norm(offsets, axis=0) + 0.3 * wavelength)
    pattern = maze(offsets, wavelength, canvas.rng)
    steps = np.multiply(canvas.grid.voxel_mm, canvas.units_per_mm).tolist()
    slope = np.sqrt(sum(part**2 for part in np.gradient(pattern, *steps)))
    across = np.abs(pattern) / np.maximum(slope, 8 / wavelength)
    floor = depth * (1 + 0.1 * maze(offsets[:, ::2, ::2, ::2], 2 * wavelength, canvas.rng))
    floor = floor.repeat(2, 0).repeat(2, 1).repeat(2, 2)[*map(slice, below.shape)]
    return region.cut(gap / 2 - np.hypot(across, np.maximum(below - floor, 0)))


def _add_cerebrum(canvas: Canvas, origin: np.ndarray) -> None:
    rng = canvas.rng
    gap, cortex = rng.uniform(0.4, 2.4), rng.uniform(2.5, 3.6)
    wavelength, depth = rng.uniform(30, 42), rng.uniform(13, 19)
    for side in SIDES:
        lobes = [
            ellipsoid(origin + (4, 0, 10) * side, (62, 84, 54)),
            ellipsoid(origin + (40, 4, -24) * side, (22, 44, 21)),
        ]
        half = canvas.region(*lobes, blend=6)
        half = half.cut(0.6 + gap / 2 - int(side[0]) * canvas.coordinates(half)[0])
        centre = origin + (26, 0, 4) * side
        gyri = folded(canvas, half, centre, wavelength=wavelength, depth=depth, gap=gap)
        canvas.paint(gyri, "grey")
        canvas.paint(gyri, "white", grow=-cortex)
    for _ in range(rng.integers(4)):
        patch = lump(rng, origin + rng.uniform(-55, 55, 3), rng.uniform(15, 35))
        canvas.add("grey", patch, gain=rng.uniform(0.55, 1.2), onto=["grey"])


def _add_nuclei(canvas: Canvas, origin: np.ndarray) -> None:
    rng = canvas.rng
    ventricle = rng.uniform(2.5, 7.5)
    canvas.add("white", ellipsoid(origin + np.r_[0, 0, 6], (33, 40, 24)), onto=NEURAL)
    for side in SIDES:

        def path(*points: tuple[float, float, float], side: np.ndarray = side) -> np.ndarray:
            return origin + curve(points, 7) * side

        horn = path((8, 28, 8), (8, 5, 21), (15, -24, 17), (25, -42, 3))
        canvas.add("csf", *tube(horn, ventricle * np.r_[1, 1, 1.1, 0.5]))
        caudate = path((13, 21, 2), (15, 11, 14), (19, -14, 19))
        canvas.add("striatum", *tube(caudate, (6.5, 4.5, 2)))
        putamen = tube(path((21, 15, -1), (27, 4, 1), (29, -11, 2)), (5, 6, 3), (1, 1, 1.7))
        canvas.add("striatum", *putamen, gain=rng.uniform(0.8, 1.15))
        canvas.add("thalamus", lump(rng, origin + (11, -13, 3) * side, (9, 15, 9)))
        hippocampus = path((25, 8, -23), (29, -12, -17), (23, -30, -6))
        canvas.add("grey", *tube(hippocampus, (6.5, 4.5, 3)), gain=0.75)
        canvas.add("thalamus", ellipsoid(origin + (6, -10, -17) * side, (4, 4, 3)), gain=0.8)


def _add_face(canvas: Canvas, origin: np.ndarray) -> None:
    rng = canvas.rng
    airway = origin + np.array([(0, 80, -52), (0, 30, -62), (0, 20, -110), (0, 20, -170)])
    canvas.add("gas", *tube(airway, (8, 10, 7)), onto=SOFT)
    for side in SIDES:
        canvas.add("csf", ellipsoid(origin + (31, 74, -36) * side, 12), onto=INSIDE)
        for shift in (-9, 9):
            muscle = origin + np.array([(31 + shift, 66, -36), (18, 38, -32)]) * side
            canvas.add("muscle", *tube(muscle, 2.8), gain=5, onto=SOFT)
        canvas.add("gas", lump(rng, origin + (25, 62, -66) * side, (12, 15, 14)), onto=SOFT)
        jaw = (
            origin + curve([(50, 12, -58), (46, 22, -100), (28, 62, -116), (0, 80, -118)], 7) * side
        )
        parts.add_bone(canvas, tube(jaw, 6.5), 3)
        for centre, radii in (
            ((52, 2, -76), (10, 14, 22)),
            ((26, 34, -116), (9, 13, 11)),
            ((15, 24, -88), (6, 7, 11)),
        ):
            gland = lump(rng, origin + centre * side, radii)
            canvas.add("gland", gland, gain=rng.uniform(0.9, 1.4), onto=SOFT)
