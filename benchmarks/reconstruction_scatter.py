"""The scatter estimate against photons tracked through water, one Compton scattering at a time.

The simulator's scatter is a blur, as the estimate's is. This one is not, so it shows the error of
that assumption. It is the error in the unscattered counts through the body's thick parts.
"""

import numpy as np
from numba import njit

from lowpet_data.projection import Grid, Projector
from lowpet_data.reconstruction.attenuation import WATER_PER_MM
from lowpet_data.reconstruction.counts import Counts
from lowpet_data.reconstruction.scatter import estimate_scatter, find_tails, typical_path
from lowpet_data.scanners import Description, Scanner

HUMAN = Description(
    rings=24, ring_pitch_mm=8, crystals_per_ring=256, diameter_mm=740, radial_bins=131, span=7
).scanner("human")
ANIMAL = Description(
    rings=24, ring_pitch_mm=2.1, crystals_per_ring=240, diameter_mm=166, radial_bins=77, span=7
).scanner("animal")
# Uniform elliptical cylinders: scanner, half sizes in mm, energy threshold in keV, decays.
BODIES = {
    "mouse": (ANIMAL, (15.0, 15.0, 45.0), 300, 10**7),
    "head": (HUMAN, (75.0, 95.0, 70.0), 430, 10**7),
    "torso": (HUMAN, (170.0, 115.0, 250.0), 430, 5 * 10**7),
}
ENERGY_SD = 0.055
Triple = tuple[float, float, float]


@njit(cache=True)
def track(at: Triple, heading: Triple, body: Triple, radius: float) -> tuple[float, ...]:
    """The angle and z at which a photon meets the ring, and its energy over 511 keV."""
    (x, y, z), (u, v, w), energy = at, heading, 1.0
    while energy > 0.4:
        step = np.random.exponential(energy**0.4 / WATER_PER_MM)  # noqa: NPY002
        to = x + step * u, y + step * v, z + step * w
        if np.hypot(to[0] / body[0], to[1] / body[1]) > 1 or abs(to[2]) > body[2]:
            break
        while True:  # Klein and Nishina, by rejection
            cos = 2 * uniform() - 1
            kept = 1 / (1 + energy * (1 - cos))
            if 2 * uniform() < kept**2 * (kept + 1 / kept - 1 + cos**2):
                break
        turn, flat = np.sqrt(1 - cos**2) * np.exp(2j * np.pi * uniform()), np.hypot(u, v)
        (x, y, z), energy = to, energy * kept
        u, v, w = (
            cos * u + (u * w * turn.real - v * turn.imag) / flat,
            cos * v + (v * w * turn.real + u * turn.imag) / flat,
            cos * w - flat * turn.real,
        )
    a, b = u * u + v * v, x * u + y * v
    step = (np.sqrt(b * b - a * (x * x + y * y - radius**2)) - b) / a
    return np.arctan2(-x - step * u, y + step * v), z + step * w, energy


@njit(cache=True)
def uniform() -> float:
    return np.random.random()  # noqa: NPY002


@njit(cache=True)
def coincidences(decays: int, body: Triple, radius: float, half_length: float) -> np.ndarray:
    """[pair, photon, what `track` gives], for the pairs that meet the scanner."""
    np.random.seed(0)  # noqa: NPY002
    pairs = []
    for _ in range(decays):
        place, w = np.sqrt(uniform()) * np.exp(2j * np.pi * uniform()), 2 * uniform() - 1
        at = body[0] * place.real, body[1] * place.imag, body[2] * (2 * uniform() - 1)
        flat = np.sqrt(1 - w * w) * np.exp(2j * np.pi * uniform())
        one = track(at, (flat.real, flat.imag, w), body, radius)
        if abs(one[1]) < half_length:
            other = track(at, (-flat.real, -flat.imag, -w), body, radius)
            if abs(other[1]) < half_length:
                pairs.append((*one, *other))
    return np.array(pairs).reshape(-1, 2, 3)


def sinogram(scanner: Scanner, pairs: np.ndarray) -> np.ndarray:
    crystals = np.round(pairs[..., 0].T / (2 * np.pi) * scanner.crystals).astype(int)
    rings = ((scanner.axial_length_mm / 2 - pairs[..., 1].T) // scanner.ring_pitch_mm).astype(int)
    lines, planes = scanner.bins_of(rings, crystals % scanner.crystals)
    view, radial = np.divmod(lines, scanner.radial_bins)
    counts, kept = np.zeros(scanner.sinogram_shape, np.float32), (lines >= 0) & (planes >= 0)
    np.add.at(counts, (view[kept], planes[kept], radial[kept]), 1)
    return counts


def main() -> None:
    rng = np.random.default_rng(0)
    print(f"{'body':8}{'scatter fraction':>18}{'uncorrected':>13}{'corrected':>11}")
    for name, (scanner, body, threshold_kev, decays) in BODIES.items():
        pairs = coincidences(decays, body, scanner.radius_mm, scanner.axial_length_mm / 2)
        pairs = pairs[(511 * rng.normal(pairs[..., 2], ENERGY_SD) > threshold_kev).all(axis=1)]
        net = sinogram(scanner, pairs)
        trues = sinogram(scanner, pairs[(pairs[..., 2] == 1).all(axis=1)])
        grid = Grid.covering(scanner)
        x, y, z = np.meshgrid(*grid.axes_mm, indexing="ij")
        inside = (np.hypot(x / body[0], y / body[1]) < 1) & (np.abs(z) < body[2])
        paths = Projector(scanner, grid).forward(inside)
        tails = find_tails(scanner, paths, typical_path(scanner, paths))
        counts = Counts.without_background(scanner, net)
        rate = estimate_scatter(scanner, counts, scanner.efficiency_by_view(), tails)
        corrected = net - rate[:, scanner.slice_of_plane] * scanner.efficiency_sinogram()
        before, after = (
            np.vdot(each, paths) / np.vdot(trues, paths) - 1 for each in (net, corrected)
        )
        print(f"{name:8}{1 - trues.sum() / net.sum():18.0%}{before:+13.0%}{after:+11.1%}")


if __name__ == "__main__":
    main()
