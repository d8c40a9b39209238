"""The networks that a bundle may name. Trained bundles store these names and their arguments."""

from lowpet.networks.anydose import AnyDoseNet
from lowpet.networks.base import VolumeNetwork
from lowpet.networks.critic import Critic
from lowpet.networks.mprnet import MPRNet
from lowpet.networks.orsnet import ORSNet
from lowpet.networks.prior_unet import PriorUNet
from lowpet.networks.unet import UNet

__all__ = ["AnyDoseNet", "Critic", "MPRNet", "ORSNet", "PriorUNet", "UNet", "VolumeNetwork"]
