"""The transforms that a bundle may name. Trained bundles store these names and their arguments."""

from lowpet.filters import AnisotropicDiffusion, GaussianFilter, NonlocalMeans
from lowpet.training.augmentation import NoiseVariety

__all__ = ["AnisotropicDiffusion", "GaussianFilter", "NoiseVariety", "NonlocalMeans"]
