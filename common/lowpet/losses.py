"""The losses that a bundle may name. Trained bundles store these names and their arguments."""

from lowpet.training.anydose_loss import AnyDoseLoss
from lowpet.training.losses import BatchLoss, CharbonnierLoss, PatchLoss

__all__ = ["AnyDoseLoss", "BatchLoss", "CharbonnierLoss", "PatchLoss"]
