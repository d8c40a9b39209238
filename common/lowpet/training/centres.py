"""Where patches are drawn from."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from lowpet.training.dataset import Example, TrainingSet


@dataclass(frozen=True)
class Centres:
    """Candidate patch centres, each drawn in proportion to its weight.

    `example` indexes the examples given and `voxel` is [n, 3]. A patch is moved by up to `jitter`
    of its size. Any `notes` are stored in the trained bundle.
    """

    example: np.ndarray
    voxel: np.ndarray
    weight: np.ndarray
    jitter: float = 0.0
    notes: dict[str, Any] = field(default_factory=dict)


class BodyCentres:
    """Centres anywhere in the body, and `lesion_share` of them in lesions, small or large alike."""

    def __init__(self, lesion_share: float = 0.0, per_image: int = 512) -> None:
        self.lesion_share = lesion_share
        self.per_image = per_image

    def __call__(
        self,
        dataset: TrainingSet,
        examples: Sequence[Example],
        size: Sequence[int],
        rng: np.random.Generator,
    ) -> Centres:
        by_subject: dict[int, np.ndarray] = {}
        for example in examples:
            if example.labels not in by_subject:
                labels = dataset.stored(example.labels, example.shape).short().cpu().numpy()
                by_subject[example.labels] = self._choose(labels, rng)
        voxel = np.concatenate([by_subject[example.labels] for example in examples])
        index = np.repeat(np.arange(len(examples)), self.per_image)
        return Centres(index, voxel, np.ones(len(voxel)), jitter=0.3)

    def _choose(self, labels: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        flat = labels.ravel()
        chosen = rng.choice(np.flatnonzero(flat >= 0), self.per_image)
        lesions = np.flatnonzero(flat > 0)
        if lesions.size:
            chance = 1 / np.bincount(flat[lesions])[flat[lesions]]
            count = round(self.lesion_share * self.per_image)
            chosen[:count] = rng.choice(lesions, count, p=chance / chance.sum())
        return np.stack(np.unravel_index(chosen, labels.shape), axis=1)
