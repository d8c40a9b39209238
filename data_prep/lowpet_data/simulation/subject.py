"""One simulated subject: its name, its random numbers, and its phantom ready to scan."""

import zlib
from dataclasses import dataclass, fields, replace
from typing import Any

import numpy as np

from lowpet_data.isotopes import decay_factor
from lowpet_data.phantoms import Design, Phantom
from lowpet_data.projection import Grid
from lowpet_data.simulation.expectation import Expectation, expect
from lowpet_data.simulation.protocol import Protocol, closed_in
from lowpet_data.volume import Injection

_PURPOSES = ("anatomy", "protocol", "detectors", "counts", "kinetics")


@dataclass(frozen=True)
class SimulatedSubject:
    """Subjects that differ in design, seed or number share no random numbers."""

    design: Design
    seed: int
    number: int

    @property
    def name(self) -> str:
        return f"{self.design.name}-{self.seed}-{self.number:03d}"

    def rng(self, purpose: str) -> np.random.Generator:
        key = zlib.crc32(self.design.name.encode()), self.number, _PURPOSES.index(purpose)
        return np.random.default_rng(np.random.SeedSequence(self.seed, spawn_key=key))

    def scan(self, protocol: Protocol) -> tuple[Phantom, Expectation]:
        """The phantom, in Bq/mL, and its noise-free scan."""
        phantom, protocol = self.placed(protocol)
        return phantom, expect(phantom, protocol, self.rng("detectors"))

    def placed(self, protocol: Protocol) -> tuple[Phantom, Protocol]:
        """The phantom, in Bq/mL, and the protocol closed in on it."""
        grid = _finer_grid(self.design, protocol)
        phantom = _trimmed(self.design.build(grid, self.rng("anatomy"), protocol.tracer), protocol)
        if not self.design.in_bq_per_ml:
            phantom = replace(phantom, activity=phantom.activity * _bq_per_ml(protocol.injection))
        x, y, _ = phantom.grid.axes_mm
        radius_mm = np.hypot(x[:, None], y)[phantom.body.any(axis=2)].max(initial=1)
        return phantom, closed_in(protocol, float(radius_mm))


def _bq_per_ml(injection: Injection) -> float:
    """At an SUV of 1."""
    dose_bq, weight_kg = injection.activity_bq or 1e3, injection.weight_kg or 1
    return (
        dose_bq
        / (1e3 * weight_kg)
        / decay_factor(injection.half_life_s or 1, injection.delay_s or 0)
    )


def _finer_grid(design: Design, protocol: Protocol) -> Grid:
    """Finer than the reconstruction's voxels and the resolution, and in step with neither."""
    coarse, scanner = protocol.grid, protocol.scanner
    voxel_mm = np.minimum(np.divide(coarse.voxel_mm, 1.3), scanner.fwhm_mm / 2.4)
    length_mm = coarse.shape[2] * coarse.voxel_mm[2] + 2 * scanner.fwhm_mm
    across_mm = np.minimum(design.size_mm[:2], scanner.field_of_view_mm)
    x, y, z = np.ceil(np.r_[across_mm, length_mm] / voxel_mm).astype(int).tolist()
    return Grid((x, y, z), tuple(voxel_mm.tolist()), coarse.centre_z_mm)


def _trimmed(phantom: Phantom, protocol: Protocol) -> Phantom:
    """With just enough air on each side for the blur, and nothing outside the field of view."""
    grid, scanner = phantom.grid, protocol.scanner
    x, y, _ = grid.axes_mm
    outside = np.hypot(x[:, None], y) > scanner.field_of_view_mm / 2
    filled = (phantom.activity + phantom.mu_per_mm).any(axis=2) & ~outside
    air = round(1.5 * scanner.fwhm_mm / grid.voxel_mm[0])
    spare = [min(row.argmax(), row[::-1].argmax()) for row in (filled.any(1), filled.any(0))]
    images: dict[str, Any] = {}
    for field in fields(phantom):
        if isinstance(image := getattr(phantom, field.name), np.ndarray):
            image[outside] = image.min()
            image = image[*(slice(n, -n or None) for n in spare)]
            images[field.name] = np.pad(image, [(air,), (air,), (0,)], constant_values=image.min())
    return replace(phantom, grid=replace(grid, shape=images["activity"].shape), **images)
