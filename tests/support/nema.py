"""NEMA phantoms drawn from the standards' dimensions, apart from the simulator's."""

import numpy as np
from scipy import ndimage
from scipy.spatial.transform import Rotation

from lowpet_data.volume import Volume

SPHERES_MM = (10, 13, 17, 22, 28, 37)


def rod_mm(diameter):
    angle = np.radians(72 * diameter)
    return np.array([7 * np.cos(angle), 7 * np.sin(angle), -10])


def chamber_mm(side, lid_degrees=25):
    angle = np.radians(lid_degrees)
    return np.array([side * 7.5 * np.cos(angle), side * 7.5 * np.sin(angle), 22.5])


def sphere_mm(index, lid_degrees=0):
    angle = np.radians(lid_degrees + 60 * index)
    return np.array([57.2 * np.cos(angle), 57.2 * np.sin(angle), 0])


def _inside(signed_mm, edge_mm):
    return np.clip(0.5 - signed_mm / edge_mm, 0, 1)


def _cylinder(x, y, z, centre, diameter, length, edge_mm):
    radial = _inside(np.hypot(x - centre[0], y - centre[1]) - diameter / 2, edge_mm)
    return radial * _inside(np.abs(z - centre[2]) - length / 2, edge_mm)


def nu4(x, y, z, edge_mm, chambers=(0.1, 0.2), rods=True):
    image = _cylinder(x, y, z, (0, 0, 15), 30, 30, edge_mm)
    for diameter in range(1, 6) if rods else ():
        image += _cylinder(x, y, z, rod_mm(diameter), diameter, 20, edge_mm)
    for side, level in zip((1, -1), chambers, strict=True):
        image -= (1 - level) * _cylinder(x, y, z, chamber_mm(side), 10, 15, edge_mm)
    return image


def nu2(x, y, z, edge_mm, ratios=(4,) * 6, lung=0.1, lid_degrees=0):
    above = y + 35
    base = np.hypot(np.maximum(np.abs(x) - 70, 0), above) - 77
    outline = np.where(above > 0, np.hypot(x, above) - 147, base)
    image = _inside(outline, edge_mm) * _inside(np.abs(z + 20) - 90, edge_mm)
    image -= (1 - lung) * _cylinder(x, y, z, (0, 0, -20), 50, 180, edge_mm)
    for index, (diameter, ratio) in enumerate(zip(SPHERES_MM, ratios, strict=True)):
        a, b, c = sphere_mm(index, lid_degrees)
        apart = np.sqrt((x - a) ** 2 + (y - b) ** 2 + (z - c) ** 2)
        image += (ratio - 1) * _inside(apart - diameter / 2, edge_mm)
    return image


def random_pose(rng, shift_mm):
    """Any rotation, mirrored half of the time."""
    pose = np.eye(4)
    pose[:3, :3] = Rotation.from_quat(rng.normal(size=4)).as_matrix() * rng.choice([-1, 1])
    pose[:3, 3] = rng.uniform(-shift_mm, shift_mm, 3)
    return pose


def scan(phantom, shape, voxel_mm, *, pose=None, fwhm_mm=0, noise=0, seed=0, **options):
    """`phantom` at 1000 Bq/mL, where `pose` puts it, on a grid around the origin."""
    affine = np.diag([*voxel_mm, 1.0])
    affine[:3, 3] = -(np.array(shape) - 1) / 2 * voxel_mm
    to_phantom = np.linalg.solve(np.eye(4) if pose is None else pose, affine).astype(np.float32)
    places = np.tensordot(to_phantom[:3, :3], np.indices(shape, np.float32), 1)
    image = phantom(*(places + to_phantom[:3, 3, None, None, None]), min(voxel_mm), **options)
    image = ndimage.gaussian_filter(image, fwhm_mm / 2.355 / np.array(voxel_mm), mode="nearest")
    image += noise * np.sqrt(np.abs(image)) * np.random.default_rng(seed).normal(size=shape)
    return Volume((1000 * image).astype(np.float32), affine, "Bq/mL")
