"""A simulated subject's dynamic scan: its truth, its expected counts and its images, by frame."""

import csv
from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from lowpet_data.errors import InputError
from lowpet_data.listmode import Shares, doses_of
from lowpet_data.phantoms.kinetics import STEP_S, Kinetics
from lowpet_data.reconstruction import Acquisition, Bed, live_seconds
from lowpet_data.reconstruction.dynamic import reconstruct_frames
from lowpet_data.simulation.doses import draw_doses, joined
from lowpet_data.simulation.expectation import Detector, expect
from lowpet_data.simulation.protocol import Protocol
from lowpet_data.simulation.subject import SimulatedSubject
from lowpet_data.simulation.truth import on_grid, truth_volumes
from lowpet_data.volume import BQ_PER_ML, Volume

PLASMA_NAME = "plasma.csv"


class DynamicScan:
    """`whole` is the noise-free scan of all frames together, which sets the calibration."""

    def __init__(self, subject: SimulatedSubject, protocol: Protocol) -> None:
        self.phantom, self.protocol = subject.placed(protocol)
        self.frames, half_life_s = protocol.frames, protocol.injection.half_life_s
        self.kinetics = Kinetics(
            self.phantom, self.frames, subject.rng("kinetics"), rodent=not subject.design.clinical
        )
        decays = np.zeros_like(self.phantom.activity)
        for index, frame in enumerate(self.frames):
            seconds = live_seconds(frame.start_s, frame.duration_s, half_life_s)
            decays += seconds * self.activity(index)
        if not decays.any():
            raise InputError("--frames ends before the tracer arrives: ask for 10 s or more")
        mean = replace(self.phantom, activity=decays / live_seconds(0, protocol.bed_s, half_life_s))
        self.whole = expect(mean, self.protocol, subject.rng("detectors"))
        efficiencies = np.asarray(self.whole.corrections.efficiencies)
        self._detector = Detector(mean, self.protocol, efficiencies, *protocol.positions_mm)

    def activity(self, frame: int) -> np.ndarray:
        """In Bq/mL on the phantom's grid, corrected for decay to the injection."""
        return self.kinetics.activity(frame)

    def expected(self, frame: int) -> Bed:
        bed = self._detector.expected(self.activity(frame), self.frames[frame])
        for sinogram in (*bed.prompts, *(bed.delayeds or ())):
            sinogram /= self.whole.corrections.calibration
        return bed

    def noise_free(self) -> Volume:
        return self._reconstructed(self.expected, [1.0])[0]

    def images(self, shares: Sequence[Shares], rng: np.random.Generator) -> list[Volume]:
        """The 4D image of each of `doses_of(shares)`, and then the noise-free one."""

        def drawn(frame: int) -> Bed:
            expected = Acquisition(self.protocol.scanner, (self.expected(frame),))
            return joined(draw_doses(expected, shares, rng), expected).beds[0]

        return self._reconstructed(drawn, [*(dose.fraction for dose in doses_of(shares)), 1.0])

    def truth_volumes(self, rng: np.random.Generator) -> dict[str, Volume]:
        """As for a static scan, but the truth has frames, and `ki` is the net influx rate."""
        fine, grid = self.phantom.grid, self.protocol.grid
        frames = [on_grid(self.activity(index), fine, grid) for index in range(len(self.frames))]
        truth = np.stack(frames, axis=3)
        return truth_volumes(self.phantom, grid, self.protocol.mask, rng) | {
            "truth": Volume(truth, grid.affine, BQ_PER_ML, self.frames, self.protocol.injection),
            "ki": Volume(on_grid(self.kinetics.ki_per_min, fine, grid), grid.affine, "1/min"),
        }

    def write_plasma(self, folder: Path) -> None:
        """Each second, corrected for decay as the images are."""
        plasma = self.kinetics.plasma
        seconds = slice(None, int((self.protocol.bed_s + 1) / STEP_S), round(1 / STEP_S))
        rows = zip(plasma.times_s[seconds], plasma.values[seconds], strict=True)
        with (folder / PLASMA_NAME).open("w", newline="", encoding="utf-8") as file:
            writer = csv.writer(file)
            writer.writerow(["time_s", "plasma_bq_per_ml"])
            writer.writerows((f"{time_s:g}", f"{value:.7g}") for time_s, value in rows)

    def _reconstructed(self, bed_of: Callable[[int], Bed], fractions: list[float]) -> list[Volume]:
        whole = self.whole
        facts = self.protocol.settings, whole.corrections
        return whole.filtered(
            reconstruct_frames(whole.acquisition, self.frames, bed_of, fractions, *facts)
        )
