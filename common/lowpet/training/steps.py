"""One iteration of supervised training."""

from collections.abc import Sequence
from typing import Any

from monai.inferers import Inferer
from torch import Tensor, nn

from lowpet.training.patches import Batch


class PatchInferer(Inferer):
    """Runs a `VolumeNetwork` on patches of volumes that are already scaled."""

    def __call__(self, inputs: Tensor, network: Any, *args: Any, **kwargs: Any) -> Tensor:
        return network.restore(inputs)


class SupervisedStep:
    """Predict, compare and descend, with the gradient's norm held to `max_gradient_norm`."""

    def __init__(self, max_gradient_norm: float | None = None) -> None:
        self.max_gradient_norm = max_gradient_norm

    def __call__(self, trainer: Any, batch: Batch) -> Tensor:
        loss = trainer.loss(*trainer.predict(batch))
        trainer.optimizer.zero_grad()
        loss.backward()
        if self.max_gradient_norm:
            nn.utils.clip_grad_norm_(trainer.network.parameters(), self.max_gradient_norm)
        trainer.optimizer.step()
        return loss


def centre_cropped(batch: Batch, size: Sequence[int]) -> Batch:
    """The middle of each patch: a network may predict only where it has all its context."""
    sides = zip(batch["label"].shape[2:], size, strict=True)
    x, y, z = [slice((whole - side) // 2, (whole - side) // 2 + side) for whole, side in sides]
    shape = batch["label"].shape[2:]
    return {k: v[..., x, y, z] if v.shape[2:] == shape else v for k, v in batch.items()}
