"""What a bundle's train.json gives MONAI's trainer, besides `lowpet.losses` and `lowpet.handlers`.

Trained bundles store these names and their arguments.
"""

from lowpet.bundles.weights import best_device, starting_from
from lowpet.training.centres import BodyCentres
from lowpet.training.dataset import TrainingSet
from lowpet.training.muon import Muon
from lowpet.training.noise_bins import NoiseBinCentres
from lowpet.training.patches import PatchSampler
from lowpet.training.schedule import CosineSchedule
from lowpet.training.steps import PatchInferer
from lowpet.training.tuner import FilterTuner

__all__ = [
    "BodyCentres",
    "CosineSchedule",
    "FilterTuner",
    "Muon",
    "NoiseBinCentres",
    "PatchInferer",
    "PatchSampler",
    "TrainingSet",
    "best_device",
    "starting_from",
]
