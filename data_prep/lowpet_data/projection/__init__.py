"""Forward and back projection between images and sinograms."""

from lowpet_data.projection.grid import Grid
from lowpet_data.projection.projector import Projector

__all__ = ["Grid", "Projector"]
