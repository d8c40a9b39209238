"""The inferers that a bundle may name. Trained bundles store these names and their arguments."""

from lowpet.inference.inferers import FilterInferer

__all__ = ["FilterInferer"]
