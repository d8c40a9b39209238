"""Classical denoising filters, as MONAI transforms in array and dictionary form."""

from lowpet.filters.gaussian import GaussianFilter, GaussianFilterd

__all__ = ["GaussianFilter", "GaussianFilterd"]
