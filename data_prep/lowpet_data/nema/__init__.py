"""The NEMA NU 4 and NU 2 image-quality phantoms: found in an image, and measured."""

from lowpet_data.nema.analysis import analyse, analyse_pair
from lowpet_data.nema.regions import Analysis, Cylinder, View

__all__ = ["Analysis", "Cylinder", "View", "analyse", "analyse_pair"]
