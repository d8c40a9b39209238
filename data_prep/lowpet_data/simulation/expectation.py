"""The counts that a phantom is expected to give in each sinogram bin."""

from dataclasses import dataclass, replace

import numpy as np
from scipy import ndimage

from lowpet_data.phantoms import Phantom
from lowpet_data.projection import Grid, Projector
from lowpet_data.reconstruction import (
    Acquisition,
    Bed,
    Corrections,
    live_seconds,
    reconstruct_scans,
)
from lowpet_data.reconstruction.blur import FWHM_PER_SIGMA
from lowpet_data.scanners import Scanner
from lowpet_data.simulation.protocol import Protocol
from lowpet_data.volume import Frame, Volume


@dataclass(frozen=True, eq=False)
class Expectation:
    """A noise-free scan, and the corrections that its scanner's user would have."""

    protocol: Protocol
    acquisition: Acquisition
    corrections: Corrections

    def reconstruct(self, acquisition: Acquisition) -> list[Volume]:
        """By the protocol: this scan's own `acquisition`, or one that was drawn from it."""
        return self.filtered(
            reconstruct_scans(acquisition, self.protocol.settings, self.corrections)
        )

    def filtered(self, volumes: list[Volume]) -> list[Volume]:
        if not (fwhm_mm := self.protocol.in_plane_filter_mm):
            return volumes
        sigma = fwhm_mm / FWHM_PER_SIGMA / volumes[0].spacing_mm[0]
        return [
            volume.derived(
                ndimage.gaussian_filter(volume.data, sigma, axes=(0, 1)),
                f"Gaussian of {fwhm_mm:.2f} mm within slices",
            )
            for volume in volumes
        ]


def expect(phantom: Phantom, protocol: Protocol, rng: np.random.Generator) -> Expectation:
    """Scan a phantom whose activity is in Bq/mL at the start of the first bed.

    The scanner is made as sensitive as `protocol.counts` needs; the calibration records that.
    """
    efficiencies = _efficiencies(protocol.scanner, protocol.efficiency_spread, rng)
    beds = [
        Detector(phantom, protocol, efficiencies, position_mm).expected(
            phantom.activity, Frame(number * protocol.bed_s, protocol.bed_s)
        )
        for number, position_mm in enumerate(protocol.positions_mm)
    ]
    calibration = sum(_total(bed.prompts[0]) for bed in beds) / protocol.counts
    for bed in beds:
        for sinogram in (*bed.prompts, *(bed.delayeds or ())):
            sinogram /= calibration
    corrections = Corrections(
        efficiencies=efficiencies,
        mu_map=Volume(phantom.mu_per_mm, phantom.grid.affine, "1/mm"),
        calibration=calibration,
        attenuation=protocol.correct_attenuation,
        scatter=protocol.correct_scatter and protocol.correct_attenuation,
    )
    acquisition = Acquisition(protocol.scanner, tuple(beds), injection=protocol.injection)
    return Expectation(protocol, acquisition, corrections)


class Detector:
    """The scanner at one bed position, around a phantom's attenuation."""

    def __init__(
        self, phantom: Phantom, protocol: Protocol, efficiencies: np.ndarray, position_mm: float
    ) -> None:
        self.protocol, self.position_mm = protocol, position_mm
        # Photons fill a crystal's width, whatever rays the reconstruction assumes.
        self._scanner = replace(protocol.scanner, ray_width=1.0)
        self._projector = Projector(self._scanner, phantom.grid, position_mm)
        self._survival = np.exp(-self._projector.forward(phantom.mu_per_mm))
        self._detection = self._scanner.efficiency_sinogram(efficiencies)

    def expected(self, activity: np.ndarray, time: Frame) -> Bed:
        """The counts at a calibration of 1, from an activity that is corrected to time 0."""
        protocol, scanner, survival = self.protocol, self._scanner, self._survival
        unscattered = self._projector.forward(_blurred(activity, self._projector.grid, scanner))
        unscattered *= survival
        unscattered *= live_seconds(time.start_s, time.duration_s, protocol.injection.half_life_s)
        trues = unscattered * self._detection
        scatter = _scattered(unscattered * (1.001 - survival), scanner) * self._detection
        prompts = trues + _share_of(trues, scatter, protocol.scatter_fraction)
        randoms = _share_of(prompts, self._detection, protocol.randoms_fraction)
        return Bed([prompts + randoms], [randoms], time.duration_s, time.start_s, self.position_mm)


def _efficiencies(scanner: Scanner, spread: float, rng: np.random.Generator) -> np.ndarray:
    """[ring, crystal], with a mean of 1: each crystal differs, and so does each block of 8 x 8."""
    ring, crystal = np.indices(scanner.live.shape) // 8
    blocks = rng.normal(0, spread / 2, scanner.live.shape)[ring, crystal]
    efficiencies = np.exp(blocks + rng.normal(0, spread, scanner.live.shape))
    return (efficiencies / efficiencies[scanner.live].mean()).astype(np.float32)


def _blurred(activity: np.ndarray, grid: Grid, scanner: Scanner) -> np.ndarray:
    """By the part of the resolution that the width of the projector's rays leaves over."""
    rays_mm = (
        np.array([scanner.crystal_pitch_mm, scanner.crystal_pitch_mm, scanner.ring_pitch_mm]) / 2
    )
    left_mm = np.sqrt(np.maximum(scanner.fwhm_mm**2 - rays_mm**2, 0))
    sigmas = left_mm / FWHM_PER_SIGMA / grid.voxel_mm
    return ndimage.gaussian_filter(activity, sigmas, mode="nearest", truncate=3)


def _scattered(source: np.ndarray, scanner: Scanner) -> np.ndarray:
    """Convolution scatter (Bergstrom et al. 1983): exponential tails around each line."""
    reach_mm = 0.3 * scanner.radius_mm

    def spread(places_mm: np.ndarray) -> np.ndarray:
        return np.exp(-np.abs(places_mm[:, None] - places_mm) / reach_mm).astype(np.float32)

    offsets_mm = scanner.line_offset_mm.mean(axis=0)
    radial = spread(offsets_mm) * np.abs(np.gradient(offsets_mm)).astype(np.float32)[:, None]
    # Planes at one height scatter alike, so the axial kernel acts on their means.
    heights_mm, height = np.unique(scanner.plane_z_mm.round(3), return_inverse=True)
    members = (height == np.arange(len(heights_mm))[:, None]).astype(np.float32)
    axial = spread(heights_mm) @ members
    axial /= axial.sum(axis=1, keepdims=True)
    return (axial @ source @ radial)[:, height]


def _share_of(base: np.ndarray, shape: np.ndarray, fraction: float) -> np.ndarray:
    """`shape`, scaled to be `fraction` of its sum with `base`."""
    return shape * (fraction / (1 - fraction) * _total(base) / (_total(shape) or 1))


def _total(sinogram: np.ndarray) -> float:
    return float(sinogram.sum(dtype=np.float64))
