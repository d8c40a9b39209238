"""The loss of MPRNet (Zamir et al. 2021), in 3D."""

import torch
from torch import Tensor, nn


class CharbonnierLoss(nn.Module):
    """mean sqrt(error^2 + epsilon^2), plus `edge_weight` x the same on the error's Laplacian.

    A prediction with several channels, one per stage, is held to the one target in each, and the
    stages' losses are added.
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
