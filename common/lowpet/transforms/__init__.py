"""The transforms that a bundle may name. Trained bundles store these names and their arguments."""

from lowpet.filters import AnisotropicDiffusion, GaussianFilter, NonlocalMeans
from lowpet.frames import JointFrames
from lowpet.inference.files import ScanFiles
from lowpet.inference.scan_frames import Method
from lowpet.training.additions import FaintLesions, HotSpots, Zeros
from lowpet.training.augmentation import NoiseVariety
from lowpet.transforms.denoise import Denoise, Denoised
from lowpet.transforms.noise_level import AddCountsd
from lowpet.transforms.scans import FrameDataset, LoadPETd, SavePETd
from lowpet.transforms.steps import (
    BackToScand,
    CropToBodyd,
    KeepActivityd,
    RestoreSpotsd,
    ScaleByTissued,
    ToNoiseGridd,
)

__all__ = [
    "AddCountsd",
    "AnisotropicDiffusion",
    "BackToScand",
    "CropToBodyd",
    "Denoise",
    "Denoised",
    "FaintLesions",
    "FrameDataset",
    "GaussianFilter",
    "HotSpots",
    "JointFrames",
    "KeepActivityd",
    "LoadPETd",
    "Method",
    "NoiseVariety",
    "NonlocalMeans",
    "RestoreSpotsd",
    "SavePETd",
    "ScaleByTissued",
    "ScanFiles",
    "ToNoiseGridd",
    "Zeros",
]
