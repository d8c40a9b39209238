"""Simulated scans with known truth: list mode for `prepare`, or a cohort of images at once."""

from lowpet_data.simulation.doses import draw_doses
from lowpet_data.simulation.folders import simulate_cohort, simulate_listmode
from lowpet_data.simulation.plan import SimulationPlan
from lowpet_data.simulation.protocol import Protocol
from lowpet_data.simulation.subject import SimulatedSubject

__all__ = [
    "Protocol",
    "SimulatedSubject",
    "SimulationPlan",
    "draw_doses",
    "simulate_cohort",
    "simulate_listmode",
]
