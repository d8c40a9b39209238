"""A bundle's weights: stored as float16, and loaded as data, never as code."""

import io
import os
import pickle
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn

from lowpet.bundles.bundle import WEIGHTS, open_bundle
from lowpet_data.errors import InputError


def best_device() -> torch.device:
    """This process's GPU if there is one, and otherwise the CPU."""
    if torch.cuda.is_available():
        return torch.device("cuda", int(os.environ.get("LOCAL_RANK", 0)))
    return torch.device("cpu")


def load_weights(network: nn.Module, bundle_root: Path | str) -> nn.Module:
    file = Path(str(bundle_root), WEIGHTS)
    if not file.is_file():
        raise InputError(f"{file} does not exist: that bundle has no trained weights")
    try:
        weights = torch.load(file, map_location="cpu", weights_only=True)
    except (RuntimeError, EOFError, OSError, LookupError, pickle.UnpicklingError):
        raise InputError(f"{file} is damaged, or holds more than tensors") from None
    try:
        network.load_state_dict(weights)
    except (RuntimeError, TypeError):
        raise InputError(
            f"{file} does not fit this {type(network).__name__}: "
            "the two bundles must have the same network_def"
        ) from None
    return network


def starting_from(network: nn.Module, init: Path | str | None) -> nn.Module:
    """`network` with the weights of the bundle `init`, a name or a folder, if there is one."""
    return load_weights(network, open_bundle(init).folder) if init else network


def save_weights(weights: Mapping[str, Tensor], bundle_root: Path) -> None:
    save_tensors(
        {name: _compact(tensor) for name, tensor in weights.items()}, bundle_root / WEIGHTS
    )


def save_tensors(content: Any, file: Path) -> None:
    # Through memory, so that a full disk is an OSError and not an internal error of torch's.
    buffer = io.BytesIO()
    torch.save(content, buffer)
    file.parent.mkdir(exist_ok=True)
    file.write_bytes(buffer.getbuffer())


def _compact(tensor: Tensor) -> Tensor:
    tensor = tensor.detach().cpu().contiguous()
    fits = tensor.is_floating_point() and bool(tensor.half().isfinite().all())
    return tensor.half() if fits else tensor
