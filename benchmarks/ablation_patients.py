"""Simulated patients on one scanner, whose counts follow from their dose, weight and timing."""

from dataclasses import dataclass, replace
from pathlib import Path

from lowpet_data.cohort import read_cohort, write_cohort
from lowpet_data.listmode import Shares
from lowpet_data.outputs import staged
from lowpet_data.phantoms import PHANTOMS, Phantom
from lowpet_data.phantoms.fields import log_uniform
from lowpet_data.scanners import Scanner
from lowpet_data.simulation import Protocol, SimulatedSubject
from lowpet_data.simulation.expectation import Expectation
from lowpet_data.simulation.images import write_image_subject
from lowpet_data.simulation.protocol import economical, usual_protocol

FRACTION = 0.125
DOSE_MBQ, WEIGHT_KG, UPTAKE_MIN, BED_S = (200, 560), (50, 120), (45, 90), (90, 300)
# Gives 400 MBq, 75 kg and 180 s about the simulator's usual counts for each slice.
CALIBRATION = 3.2e6


@dataclass(frozen=True)
class _Patient(SimulatedSubject):
    """The simulator makes its scanner as sensitive as the counts need. Here the counts give way."""

    def scan(self, protocol: Protocol) -> tuple[Phantom, Expectation]:
        phantom, expected = super().scan(protocol)
        gain = expected.corrections.calibration / CALIBRATION
        for bed in expected.acquisition.beds:
            for sinogram in (*bed.prompts, *(bed.delayeds or ())):
                sinogram *= gain
        return phantom, Expectation(
            replace(expected.protocol, counts=gain * protocol.counts),
            expected.acquisition,
            replace(expected.corrections, calibration=CALIBRATION),
        )


def simulate_patients(
    folder: Path, *, seed: int, subjects: int, realizations: int, scanner: Scanner
) -> Path:
    """A cohort of one bed over each torso. Subjects that are already in `folder` are kept."""
    scans = []
    for number in range(1, subjects + 1):
        patient = _Patient(PHANTOMS["torso"], seed, number)
        own = folder / patient.name
        if not own.exists():
            with staged(own, overwrite=False) as new:
                shares = [Shares.of(FRACTION, realizations)]
                rows = write_image_subject(patient, _protocol(patient, scanner), shares, new)
                write_cohort(rows, new)
        scans += read_cohort(own).scans
    return write_cohort(scans, folder)


def _protocol(patient: _Patient, scanner: Scanner) -> Protocol:
    rng = patient.rng("protocol")
    usual = economical(usual_protocol(patient.design, rng, scanner), patient.design)
    injection = replace(
        usual.injection,
        activity_bq=1e6 * round(log_uniform(rng, *DOSE_MBQ)),
        weight_kg=round(log_uniform(rng, *WEIGHT_KG)),
        delay_s=60 * round(rng.uniform(*UPTAKE_MIN)),
    )
    bed_s = round(log_uniform(rng, *BED_S))
    return replace(usual, injection=injection, bed_s=bed_s, beds=1, tracer="any")
