"""Classical denoising filters, as MONAI transforms in array and dictionary form."""

from lowpet.filters.diffusion import AnisotropicDiffusion, AnisotropicDiffusiond
from lowpet.filters.gaussian import GaussianFilter, GaussianFilterd
from lowpet.filters.nonlocal_means import NonlocalMeans, NonlocalMeansd

__all__ = [
    "AnisotropicDiffusion",
    "AnisotropicDiffusiond",
    "GaussianFilter",
    "GaussianFilterd",
    "NonlocalMeans",
    "NonlocalMeansd",
]
