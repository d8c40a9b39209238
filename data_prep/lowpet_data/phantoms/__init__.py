"""Procedural phantoms: each seed gives another subject, on any grid."""

from lowpet_data.phantoms.catalogue import PHANTOMS, Design
from lowpet_data.phantoms.phantom import Phantom
from lowpet_data.phantoms.tissues import ORGAN_NAMES, TRACERS
from lowpet_data.phantoms.user_image import design_from_image

__all__ = ["ORGAN_NAMES", "PHANTOMS", "TRACERS", "Design", "Phantom", "design_from_image"]
