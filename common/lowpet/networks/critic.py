"""The Wasserstein critic of Amirrashedi et al. 2021."""

from collections.abc import Sequence
from itertools import pairwise

from torch import Tensor, nn

from lowpet_data.errors import InputError


class Critic(nn.Module):
    """Scores how much each slice of [batch, 1, size, size, z] looks like a full dose.

    `norm` is "none" or, as published, "batch". Batch norm ties the samples together, so the
    gradient penalty no longer bounds each sample's own gradient.
    """

    def __init__(
        self,
        size: int,
        widths: Sequence[int] = (64, 128, 256, 512),
        dense: int = 1024,
        norm: str = "none",
    ) -> None:
        super().__init__()
        if norm not in ("none", "batch"):
            raise InputError(f'the critic\'s norm must be "none" or "batch", not "{norm}"')
        self.layers = nn.Sequential()
        for inputs, outputs in pairwise([1, *widths]):
            self.layers.append(nn.Conv2d(inputs, outputs, 3, stride=2, padding=1))
            if norm == "batch":
                self.layers.append(nn.BatchNorm2d(outputs))
            self.layers.append(nn.LeakyReLU(0.2))
            size = (size + 1) // 2
        features = widths[-1] * size * size
        self.layers.extend(
            [nn.Flatten(), nn.Linear(features, dense), nn.LeakyReLU(0.2), nn.Linear(dense, 1)]
        )

    def forward(self, patches: Tensor) -> Tensor:
        return self.layers(patches.permute(0, 4, 1, 2, 3).flatten(0, 1))
