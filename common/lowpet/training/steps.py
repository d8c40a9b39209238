"""The forward pass on patches, and a limit on the backward one."""

from typing import Any

import torch
from monai.engines import IterationEvents, SupervisedTrainer
from monai.inferers import Inferer
from torch import Tensor, nn

from lowpet.networks import VolumeNetwork


class PatchInferer(Inferer):
    """Runs a network on patches that are divided by the tissue level.

    A GPU uses bfloat16. So does a CPU with `cpu_bfloat16`, which pays only if it has that type.
    """

    def __init__(self, cpu_bfloat16: bool = False) -> None:
        self.cpu_bfloat16 = cpu_bfloat16

    def __call__(self, inputs: Tensor, network: Any, *args: Any, **kwargs: Any) -> Tensor:
        # A `VolumeNetwork`'s own forward pass would scale each patch again, by its own level.
        restore = network.restore if isinstance(network, VolumeNetwork) else network
        place = "cuda" if inputs.is_cuda else "cpu"
        with torch.autocast(place, torch.bfloat16, enabled=inputs.is_cuda or self.cpu_bfloat16):
            return restore(inputs, *args, **kwargs).float()


class GradientClipper:
    """Holds the norm of the network's gradient to `max_norm`, unless that is None."""

    def __init__(self, max_norm: float | None) -> None:
        self.max_norm = max_norm

    def attach(self, engine: SupervisedTrainer) -> None:
        engine.add_event_handler(IterationEvents.BACKWARD_COMPLETED, self._clip)

    def _clip(self, engine: SupervisedTrainer) -> None:
        if self.max_norm:
            nn.utils.clip_grad_norm_(engine.network.parameters(), self.max_norm)
