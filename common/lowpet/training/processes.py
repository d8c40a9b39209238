"""Training in several processes under torchrun. Alone, each of these does nothing."""

import os
from typing import Any

import torch
from torch import Tensor, distributed
from torch.nn.utils import parameters_to_vector


def join_processes(device: torch.device) -> None:
    if int(os.environ.get("WORLD_SIZE", 1)) > 1 and not distributed.is_initialized():
        if device.type == "cuda":
            torch.cuda.set_device(device)
        distributed.init_process_group("nccl" if device.type == "cuda" else "gloo")


def leave_processes() -> None:
    if distributed.is_initialized():
        distributed.barrier()
        distributed.destroy_process_group()


def averaged(values: Tensor) -> Tensor:
    """The mean over the processes, so that all of them take the same decisions."""
    if distributed.is_initialized():
        distributed.all_reduce(values)
        values /= distributed.get_world_size()
    return values


def share_gradients(optimizer: torch.optim.Optimizer) -> None:
    """Average gradients before each step. Unlike DistributedDataParallel, this suits a GAN too."""

    def average(*_: Any) -> None:
        parameters = [each for group in optimizer.param_groups for each in group["params"]]
        gradients = [each.grad for each in parameters if each.grad is not None]
        flat = averaged(parameters_to_vector(gradient.contiguous() for gradient in gradients))
        for gradient, part in zip(
            gradients, flat.split([g.numel() for g in gradients]), strict=True
        ):
            gradient.copy_(part.view(gradient.shape))

    if distributed.is_initialized():
        optimizer.register_step_pre_hook(average)


def averaged_number(value: float, device: torch.device) -> float:
    if not distributed.is_initialized():
        return value
    return averaged(torch.tensor(value, device=device)).item()
