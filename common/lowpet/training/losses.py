"""How a loss meets a batch of patches, and the loss of MPRNet."""

from collections.abc import Callable
from typing import Any

import torch
from monai.engines import default_prepare_batch
from torch import Tensor, nn

from lowpet.training.patches import Batch
from lowpet_data.errors import InputError


class BatchLoss(nn.Module):
    """A loss that gets every channel of the prediction, and the batch's entries in `needs`."""

    needs: tuple[str, ...] = ()


class PatchLoss:
    """Applies `loss` to the middle of each patch: a network may predict only where it has context.

    Any loss but a `BatchLoss` gets channel 0, the denoised image, and the label. MONAI's trainer
    shows its loss nothing but the label, so give it `prepare_batch` too.
    """

    def __init__(self, loss: Callable[..., Tensor]) -> None:
        self.loss = loss

    def prepare_batch(self, batch: Batch, *args: Any, **kwargs: Any) -> Any:
        self._batch = batch
        return default_prepare_batch(batch, *args, **kwargs)

    def __call__(self, prediction: Tensor, label: Tensor) -> Tensor:
        given, found = list(label.shape[2:]), list(prediction.shape[2:])
        if any(side > whole for side, whole in zip(found, given, strict=True)):
            raise InputError(
                f"the network turns patches of {given} into {found}: set a patch_size whose "
                "sides divide by its strides"
            )
        if not isinstance(self.loss, BatchLoss):
            return self.loss(prediction[:, :1], middle(label, prediction))
        needed = self._batch.keys() & self.loss.needs
        extras = {name: middle(self._batch[name], prediction) for name in needed}
        return self.loss(prediction, middle(label, prediction), **extras)


def middle(patches: Tensor, prediction: Tensor) -> Tensor:
    """The part of `patches` that `prediction` covers. One number for each patch stays as it is."""
    for axis in range(2, patches.ndim):
        if (spare := patches.shape[axis] - prediction.shape[axis]) > 0:
            patches = patches.narrow(axis, spare // 2, prediction.shape[axis])
    return patches


class CharbonnierLoss(BatchLoss):
    """mean sqrt(error^2 + epsilon^2), plus `edge_weight` x the same on the error's Laplacian.

    The loss of Zamir et al. 2021, in 3D. A prediction with several channels, one per stage, is held
    to the one target in each, and the stages' losses are added.
    """

    def __init__(self, epsilon: float = 1e-3, edge_weight: float = 0.05) -> None:
        super().__init__()
        self.epsilon = epsilon
        self.edge_weight = edge_weight

    def forward(self, prediction: Tensor, target: Tensor) -> Tensor:
        error = prediction - target
        return self._penalty(error) + self.edge_weight * self._penalty(_laplacian(error))

    def _penalty(self, error: Tensor) -> Tensor:
        return torch.sqrt(error.square() + self.epsilon**2).mean() * error.shape[1]


def _laplacian(volume: Tensor) -> Tensor:
    """The 7-point Laplacian, where all six neighbours exist."""
    return (
        volume[..., 1:-1, 1:-1].diff(2, dim=-3)
        + volume[..., 1:-1, :, 1:-1].diff(2, dim=-2)
        + volume[..., 1:-1, 1:-1, :].diff(2, dim=-1)
    )
