"""The NEMA NU 4 and NU 2 image-quality phantoms: found in an image, and measured."""

from lowpet_data.nema.analysis import analyse, analyse_pair
from lowpet_data.nema.regions import Analysis, Region, View

__all__ = ["Analysis", "Region", "View", "analyse", "analyse_pair"]
