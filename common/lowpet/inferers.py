"""The inferers that a bundle may name. Trained bundles store these names and their arguments."""

from lowpet.bundles.bundle import origin
from lowpet.bundles.weights import best_device, load_weights
from lowpet.deep_image_prior import DeepImagePrior
from lowpet.inference.inferers import FilterInferer, VolumeInferer
from lowpet_data.text.switches import is_on

__all__ = [
    "DeepImagePrior",
    "FilterInferer",
    "VolumeInferer",
    "best_device",
    "is_on",
    "load_weights",
    "origin",
]
