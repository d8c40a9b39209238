"""Training in several processes under torchrun. Alone, each of these does nothing."""

import os
from collections.abc import Mapping
from typing import Any

import torch
from ignite.engine import Events
from monai.engines import Trainer
from torch import Tensor, distributed, nn
from torch.nn.utils import parameters_to_vector


class ProcessGroup:
    """Gives every process the same weights and gradients in the modules and optimisers of `parts`.

    Unlike DistributedDataParallel, this suits a GAN too. List it first: it sets the engine's rank.
    """

    def __init__(self, parts: Mapping[str, Any]) -> None:
        self.parts = parts

    def attach(self, engine: Trainer) -> None:
        if int(os.environ.get("WORLD_SIZE", 1)) > 1:
            if engine.state.device.type == "cuda":
                torch.cuda.set_device(engine.state.device)
            if not distributed.is_initialized():
                distributed.init_process_group(
                    "nccl" if engine.state.device.type == "cuda" else "gloo"
                )
            engine.state.rank = distributed.get_rank()
            engine.add_event_handler(Events.STARTED, self._share)

    def _share(self, engine: Trainer) -> None:
        for part in self.parts.values():
            if isinstance(part, nn.Module):
                for parameter in part.parameters():
                    parameter.data.copy_(averaged(parameter.data.contiguous()))
            elif isinstance(part, torch.optim.Optimizer):
                part.register_step_pre_hook(_average_gradients)
        # Added only now, so that they come after every other handler.
        engine.add_event_handler(Events.COMPLETED, lambda: distributed.barrier())
        engine.add_event_handler(Events.COMPLETED, lambda: distributed.destroy_process_group())


def from_first_process(value: Any) -> Any:
    values = [value]
    if distributed.is_initialized():
        distributed.broadcast_object_list(values, src=0)
    return values[0]


def averaged(values: Tensor) -> Tensor:
    """The mean over the processes, so that all of them take the same decisions."""
    if distributed.is_initialized():
        distributed.all_reduce(values)
        values /= distributed.get_world_size()
    return values


def averaged_number(value: float, device: torch.device) -> float:
    if not distributed.is_initialized():
        return value
    return averaged(torch.tensor(value, device=device)).item()


def _average_gradients(optimizer: torch.optim.Optimizer, *_: Any) -> None:
    parameters = [each for group in optimizer.param_groups for each in group["params"]]
    gradients = [each.grad for each in parameters if each.grad is not None]
    flat = averaged(parameters_to_vector(gradient.contiguous() for gradient in gradients))
    for gradient, part in zip(gradients, flat.split([g.numel() for g in gradients]), strict=True):
        gradient.copy_(part.view(gradient.shape))
