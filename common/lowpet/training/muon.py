"""The Muon optimiser (Jordan et al. 2024) for convolutions: torch's own takes only matrices."""

import math
from collections.abc import Iterable
from typing import Any

import torch
from torch import Tensor


class Muon(torch.optim.Optimizer):
    """Momentum whose step, for each kernel as [outputs, inputs], has equal singular values.

    Each step is scaled to the size of a typical Adam step, so `lr` means what it does for Adam.
    """

    def __init__(
        self, params: Iterable[Tensor], lr: float, momentum: float = 0.95, weight_decay: float = 0.1
    ) -> None:
        super().__init__(params, {"lr": lr, "momentum": momentum, "weight_decay": weight_decay})

    @torch.no_grad()
    def step(self, closure: Any = None) -> Any:
        for group in self.param_groups:
            # Parameters of one shape go together, since a GPU's time goes on launching kernels.
            alike: dict[torch.Size, list[Tensor]] = {}
            for parameter in group["params"]:
                alike.setdefault(parameter.shape, []).append(parameter)
            for parameters in alike.values():
                gradients = torch.stack([each.grad for each in parameters])  # type: ignore[misc]
                state = self.state[parameters[0]]
                if not state:
                    state["velocity"] = torch.zeros_like(gradients)
                state["velocity"].lerp_(gradients, 1 - group["momentum"])
                ahead = gradients.lerp_(state["velocity"], group["momentum"])
                steps = _orthogonal(ahead.reshape(len(ahead), ahead.shape[1], -1))
                size = 0.2 * math.sqrt(max(steps.shape[1:])) * group["lr"]
                for parameter, step in zip(parameters, steps.reshape(ahead.shape), strict=True):
                    parameter.mul_(1 - group["lr"] * group["weight_decay"]).sub_(step, alpha=size)


def _orthogonal(matrices: Tensor) -> Tensor:
    """Five Newton-Schulz steps, which bring every singular value near 1."""
    if matrices.shape[1] > matrices.shape[2]:
        return _orthogonal(matrices.mT).mT
    matrices = matrices / (matrices.norm(dim=(1, 2), keepdim=True) + 1e-12)
    for _ in range(5 if matrices.shape[1] > 1 else 0):
        gram = matrices @ matrices.mT
        gram = torch.baddbmm(gram, gram, gram, beta=-4.7750, alpha=2.0315)
        matrices = torch.baddbmm(matrices, gram, matrices, beta=3.4445)
    return matrices
