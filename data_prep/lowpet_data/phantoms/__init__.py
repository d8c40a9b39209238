"""Procedural phantoms: each seed gives another subject, on any lattice."""

from lowpet_data.phantoms.catalogue import PHANTOMS, Design
from lowpet_data.phantoms.phantom import Lattice, Phantom
from lowpet_data.phantoms.tissues import ORGAN_NAMES, TRACERS

__all__ = ["ORGAN_NAMES", "PHANTOMS", "TRACERS", "Design", "Lattice", "Phantom"]
