"""What a killed training needs in order to go on."""

import logging
import math
from collections.abc import Mapping
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn

from lowpet.bundles.weights import save_tensors
from lowpet_data.outputs import staged

log = logging.getLogger(__name__)


@dataclass
class Standing:
    """Where a training stands."""

    step: int = 0
    seconds: float = 0.0
    best_scores: dict[str, float] = field(default_factory=dict)
    best_step: int = 0
    best_weights: dict[str, Tensor] = field(default_factory=dict)

    def keep_if_best(self, scores: dict[str, float], network: nn.Module) -> None:
        if scores["val_loss"] < self.best_scores.get("val_loss", math.inf):
            self.best_scores, self.best_step = scores, self.step
            self.best_weights = {k: v.cpu().clone() for k, v in network.state_dict().items()}


class Checkpoint:
    """A hidden file beside the output. It is taken up only by a training of the same `identity`."""

    def __init__(self, output: Path, identity: str, parts: Mapping[str, Any]) -> None:
        self.file = output.with_name(f".{output.name}.checkpoint.pt")
        self.identity = identity
        self.parts = parts

    def load(self) -> Standing:
        if not self.file.is_file():
            return Standing()
        saved = torch.load(self.file, map_location="cpu", weights_only=True)
        if saved["identity"] != self.identity:
            log.info("Starting afresh: the unfinished training here had other data or settings")
            return Standing()
        for name, part in self.parts.items():
            part.load_state_dict(saved["parts"][name])
        log.info("Resuming from step %d", saved["standing"]["step"])
        return Standing(**saved["standing"])

    def save(self, standing: Standing) -> None:
        parts = {name: part.state_dict() for name, part in self.parts.items()}
        content = {"identity": self.identity, "parts": parts, "standing": asdict(standing)}
        with staged(self.file, overwrite=True) as draft:
            save_tensors(content, draft)

    def remove(self) -> None:
        self.file.unlink(missing_ok=True)
