"""Scanners from a list of every crystal's position."""

import re
from dataclasses import replace
from pathlib import Path

import numpy as np

from lowpet_data.errors import InputError
from lowpet_data.scanners.description import LENGTHS_MM, MAX_COUNT, Description
from lowpet_data.scanners.scanner import Scanner

COLUMNS = ("ring", "detector", "layer", "x", "y", "z")
MAX_CRYSTALS = 1 << 20
SAME_PLACE_MM = 0.05
MAX_RADIUS_RATIO = 1.5  # a square ring's corners are 1.41 times as far out as its sides
NUMBERS = (256, MAX_COUNT, 16)  # of rings, detectors and layers


def read_crystal_map(path: Path) -> Scanner:
    """Lines of `ring detector [layer] x y z`, in millimetres. `#` starts a comment."""
    table = _read_table(path)
    numbers = np.zeros((len(table), 3))
    numbers[:, : table.shape[1] - 3] = table[:, :-3]
    if not ((numbers >= 0) & (numbers < NUMBERS) & (numbers == numbers.round())).all():
        raise InputError(f"{path}: ring, detector and layer must be whole numbers below {NUMBERS}")
    numbers, rows = np.unique(numbers.astype(int), axis=0, return_index=True)
    if len(rows) < len(table):
        raise InputError(f"{path} lists a crystal twice: remove one of the lines")
    return scanner_from_crystals(path, numbers, table[rows, -3:])


def scanner_from_crystals(source: Path, numbers: np.ndarray, xyz_mm: np.ndarray) -> Scanner:
    """Crystals at one z form a ring, and rings may be any distance apart.

    `numbers` is [crystal, part]: what list mode calls each. Where a ring lacks a crystal that
    another has, it gets a gap. Layers become crystals of their own.
    """
    if not (len(xyz_mm) and (np.abs(xyz_mm) < LENGTHS_MM[1]).all()):
        raise InputError(f"{source} needs crystals, all within {LENGTHS_MM[1]:g} mm of the origin")
    radius = np.hypot(xyz_mm[:, 0], xyz_mm[:, 1])
    if not radius.max() < MAX_RADIUS_RATIO * radius.min():
        raise InputError(
            f"{source} cannot be reconstructed: its crystals are {radius.min():.0f} to "
            f"{radius.max():.0f} mm from the z axis, so they are not rings of one size around it"
        )
    x_group, y_group, ring = (_groups(values) for values in xyz_mm.T)
    place = np.unique(x_group * len(xyz_mm) + y_group, return_inverse=True)[1]
    if not (1 <= ring.max() < MAX_COUNT and 7 <= place.max() < MAX_COUNT):
        raise InputError(
            f"{source} cannot be reconstructed: it has crystals at {ring.max() + 1} values of z "
            f"and {place.max() + 1} places around, and needs 2 to {MAX_COUNT} and 8 to {MAX_COUNT}"
        )
    xy = np.stack([_means(place, values) for values in xyz_mm.T[:2]], axis=1)
    order = _once_around(xy, first=place[0], second=place[1])
    crystal, xy = np.argsort(order)[place], xy[order]
    if len(xy) % 2:  # a sinogram needs an even number, so add a gap
        xy = np.vstack([xy, (xy[0] + xy[-1]) / 2])
    ring = ring.max() - ring if ring[0] > ring[-1] else ring
    z = _means(ring, xyz_mm[:, 2])
    live = np.zeros((len(z), len(xy)), bool)
    live[ring, crystal] = True
    numbering = np.full(numbers.max(axis=0) + 1, -1, np.int32)
    numbering[tuple(numbers.T)] = ring * len(xy) + crystal
    description = Description(
        rings=len(z),
        ring_pitch_mm=round(float(np.median(np.abs(np.diff(z)))), 4),
        crystals_per_ring=len(xy),
        diameter_mm=2 * float(radius.mean()),
    )
    return replace(description.with_crystals(source.name, xy, z, live), numbering=numbering)


def _read_table(path: Path) -> np.ndarray:
    rows: list[list[float]] = []
    for number, line in enumerate(path.read_text("utf-8-sig", "replace").splitlines(), 1):
        cells = re.findall(r'[^\s,;"]+', line.partition("#")[0])
        if not rows and sum(cell[-1].isdigit() for cell in cells) < 4:  # a title, or names
            named = [word for word in re.findall("[a-z]+", line.lower()) if word in COLUMNS]
            if len(set(named)) == len(named) >= 5 and named != sorted(named, key=COLUMNS.index):
                raise InputError(f"{path}: put the columns in the order {', '.join(COLUMNS)}")
            continue
        try:
            row = [float(cell) for cell in cells]
        except ValueError:
            row = []
        if cells and len(row) not in ([len(rows[0])] if rows else [5, 6]):
            raise InputError(
                f"{path}, line {number}: expected 'ring detector [layer] x y z' with decimal "
                f"points, and the same columns on every line, but found {line[:60]!r}"
            )
        rows += [row] if cells else []
    if not rows:
        raise InputError(f"{path} is not a crystal map: it has no lines of 'ring detector x y z'")
    return np.array(rows)


def _groups(values: np.ndarray) -> np.ndarray:
    """Number the values in rising order; those that all but coincide share a number."""
    distinct, index = np.unique(values, return_inverse=True)
    return np.cumsum(np.diff(distinct, prepend=distinct[0]) > SAME_PLACE_MM)[index]


def _means(groups: np.ndarray, values: np.ndarray) -> np.ndarray:
    return np.bincount(groups, values) / np.bincount(groups)


def _once_around(xy: np.ndarray, *, first: int, second: int) -> np.ndarray:
    """The places in order of angle, starting and turning as the map does."""
    points = xy @ (1, 1j)
    angle = np.angle(points / points[first])
    angle[first] = 0
    return np.argsort(angle * (-1 if angle[second] < 0 else 1) % (2 * np.pi), kind="stable")
