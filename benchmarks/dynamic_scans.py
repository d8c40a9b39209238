"""Simulated dynamic and gated scans for `dynamic.py`, small enough to denoise many times."""

import pickle
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
from scipy import integrate, ndimage

from lowpet_data.boxes import bounding_box
from lowpet_data.listmode import Shares
from lowpet_data.phantoms import ORGAN_NAMES
from lowpet_data.reconstruction import Settings
from lowpet_data.simulation import Protocol, SimulationPlan
from lowpet_data.simulation.dynamic import DynamicScan
from lowpet_data.volume import Volume

FRAMES = "6x10,4x30,4x60,4x180,6x400"
GATES = 8
PATLAK_FROM_S = 600
# The phantom and its number, and the noise realisations.
SCANS = {
    "mouse 1": ("mouse", 1, 6),
    "mouse 2": ("mouse", 2, 6),
    "brain, OSEM": ("brain", 1, 5),
    "brain, BSREM": ("brain", 2, 3),
    "gated mouse": ("mouse", 3, 2),
}


@dataclass(frozen=True)
class Scene:
    """Independent realisations of one scan. `patlak` weighs the frames to give Ki."""

    noisy: list[Volume]
    clean: np.ndarray
    mask: np.ndarray
    organs: np.ndarray
    lesions: np.ndarray
    patlak: np.ndarray


class BeatingScan(DynamicScan):
    """Each frame is a gate. In systole, the heart's radius is 0.7 of that in diastole."""

    def activity(self, frame: int) -> np.ndarray:
        heart = self.phantom.organs == ORGAN_NAMES.index("myocardium")
        centre = np.reshape(ndimage.center_of_mass(heart), (3, 1, 1, 1))
        offsets = np.indices(heart.shape) - centre
        radius_mm = np.linalg.norm(offsets.T * self.phantom.grid.voxel_mm, axis=-1).T
        stretch = 0.45 * np.sin(np.pi * frame / GATES) ** 2 * np.exp(-((radius_mm / 6) ** 4))
        places = centre + offsets * (1 + stretch)
        return ndimage.map_coordinates(self.phantom.activity, places, order=1)


def scene(name: str, work: Path, seed: int) -> Scene:
    """Simulated on first use, and kept in `work`."""
    path = work / f"{name.replace(',', '').replace(' ', '_')}_{seed}.pickle"
    if not path.exists():
        work.mkdir(parents=True, exist_ok=True)
        path.write_bytes(pickle.dumps(_simulated(name, seed)))
    return pickle.loads(path.read_bytes())


def _simulated(name: str, seed: int) -> Scene:
    phantom, number, realizations = SCANS[name]
    is_gated = "gated" in name
    frames = f"{GATES}x75" if is_gated else FRAMES
    plan = SimulationPlan(phantoms=[phantom], subjects=number, seed=seed, frames=frames)
    subject, protocol = plan.scans(as_images=True)[-1]
    protocol = _small(protocol, phantom)
    protocol = replace(
        protocol,
        counts=protocol.counts * realizations / (4 if is_gated else 1),
        settings=protocol.settings if "BSREM" in name else Settings(),
    )
    scan, rng = (BeatingScan if is_gated else DynamicScan)(subject, protocol), subject.rng("counts")
    truth = scan.truth_volumes(rng)
    _, *noisy, clean = scan.images([Shares(1 / realizations, realizations)], rng)
    box = bounding_box(truth["organs"].data > 0, 4)
    labels = (truth[key].data[box] for key in ("organs", "lesions"))
    return Scene(
        [replace(volume, data=np.asfortranarray(volume.data[box])) for volume in noisy],
        clean.data[box],
        truth["mask"].data[box] > 0,
        *labels,
        _patlak_weights(scan),
    )


def _small(protocol: Protocol, phantom: str) -> Protocol:
    """A mouse with fewer oblique planes; the middle half of a head, with half the counts."""
    scanner = protocol.scanner
    if phantom == "mouse":
        scanner = replace(scanner, span=7, max_ring_difference=10)
        return replace(protocol, scanner=scanner, margin_mm=3.0)
    rings = {"ring_z_mm": scanner.ring_z_mm[9:-9], "live": scanner.live[9:-9]}
    scanner = replace(scanner, voxel_mm=(2.6, 2.6, scanner.voxel_mm[2]), **rings)
    return replace(protocol, scanner=scanner, margin_mm=8.0, counts=protocol.counts / 2)


def _patlak_weights(scan: DynamicScan) -> np.ndarray:
    """The least-squares slope of activity / plasma over the plasma's integral / plasma."""
    plasma, weights = scan.kinetics.plasma, np.zeros(len(scan.frames))
    late = np.array([frame.start_s >= PATLAK_FROM_S for frame in scan.frames])
    if late.any():
        middles_s = np.array([frame.start_s + frame.duration_s / 2 for frame in scan.frames])[late]
        areas = integrate.cumulative_trapezoid(plasma.values, plasma.times_s / 60, initial=0)
        level, area = (np.interp(middles_s, plasma.times_s, y) for y in (plasma.values, areas))
        weights[late] = np.linalg.pinv(np.c_[area / level, np.ones(len(level))])[0] / level
    return weights
