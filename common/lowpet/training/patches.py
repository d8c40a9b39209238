"""Endless batches of randomly placed, flipped and turned patches."""

from collections.abc import Callable, Iterator, Sequence

import numpy as np
import torch
from torch import Tensor

from lowpet.training.centres import BodyCentres, Centres
from lowpet.training.dataset import Example, TrainingSet
from lowpet.training.noise_levels import CohortLevels
from lowpet_data.cohort import independent_target
from lowpet_data.errors import InputError

Batch = dict[str, Tensor]


class PatchSampler:
    """Batches of `image`, `label` and `lesions`, each [batch, 1, *size], and `target_noise`.

    The first `swapped_axes` axes change places at random: with flips, 2 gives the transaxial
    quarter turns. Other angles would interpolate, and so smooth the noise that is to be learned.
    Where there is room, a `coarse_share` of the patches take every other voxel along an axis, as
    a coarser grid would. `transform` changes each batch. With `add_counts`, the image then gets a
    second channel, its counts per unit, as `lowpet.transforms.AddCountsd` gives it at inference.
    """

    def __init__(
        self,
        dataset: TrainingSet,
        size: Sequence[int],
        batch_size: int,
        centres: Callable[..., Centres] | None = None,
        swapped_axes: int = 2,
        coarse_share: float = 0.0,
        transform: Callable[[Batch], Batch] | None = None,
        seed: int = 0,
        add_counts: bool = False,
    ) -> None:
        numbers = np.array([batch_size, *np.ravel(size)])
        if numbers.shape != (4,) or numbers.dtype.kind != "i" or numbers.min() < 1:
            raise InputError(
                "batch_size must be a whole number above 0, and patch_size three of them: "
                f"found {batch_size!r} and {size!r}"
            )
        self.dataset = dataset
        self.size = tuple(size)
        self.batch_size = batch_size
        self.swapped_axes = swapped_axes
        self.coarse_share = coarse_share
        self.transform = transform
        self.seed = seed
        self._find_centres = centres or BodyCentres()
        self.rng = np.random.default_rng(seed)
        self.centres = self._find_centres(dataset, dataset.training, self.size, self.rng)
        self._levels = CohortLevels(dataset) if add_counts else None
        self.notes = self.centres.notes | (self._levels.notes if self._levels else {})

    def restart(self, *, step: int, rank: int) -> None:
        """Give each process, and each resumption, patches of its own."""
        self.rng = np.random.default_rng([self.seed, step, rank])

    def __iter__(self) -> Iterator[Batch]:
        return self._batches(self.dataset.training, self.centres, lambda: self.rng)

    def validation_batches(self, count: int) -> list[Batch]:
        """The same patches of the validation subjects every time."""
        rng, examples = np.random.default_rng(self.seed), self.dataset.validation
        centres = BodyCentres(per_image=64)(self.dataset, examples, self.size, rng)
        batches = self._batches(examples, centres, lambda: rng)
        return [next(batches) for _ in range(count)]

    def _batches(
        self, examples: Sequence[Example], centres: Centres, rng: Callable[[], np.random.Generator]
    ) -> Iterator[Batch]:
        cumulative = np.cumsum(centres.weight)
        while True:
            picks = np.searchsorted(cumulative, rng().random(self.batch_size) * cumulative[-1])
            chosen = [examples[index] for index in centres.example[picks]]
            shift = (
                rng().uniform(-1, 1, (self.batch_size, 3)) * centres.jitter * np.array(self.size)
            )
            yield self._cut(chosen, centres.voxel[picks] + shift.round().astype(int), rng())

    def _cut(self, examples: list[Example], centres: np.ndarray, rng: np.random.Generator) -> Batch:
        voxels = self.dataset.voxels

        def on_device(values: np.ndarray) -> Tensor:
            return torch.from_numpy(values).to(voxels.device, non_blocking=True)

        x, y, z = map(on_device, self._addresses(examples, centres, rng))
        addresses = (x[:, :, None, None] + y[:, None, :, None] + z[:, None, None, :])[:, None]
        offsets = on_device(np.array([[e.image, e.reference, e.labels] for e in examples]).T.copy())
        image, label, labels = (
            voxels[addresses + offset.view(-1, 1, 1, 1, 1)].float() for offset in offsets
        )
        factors = np.array([[e.gain, e.target_noise, e.odds] for e in examples], np.float32)
        gain, target_noise, odds = on_device(factors).T.reshape(3, -1, 1, 1, 1, 1)
        batch = {
            "image": gain * image,
            "label": gain * independent_target(image, label, odds),
            "lesions": labels.clamp_min(0),
            "target_noise": target_noise,
        }
        batch = self.transform(batch) if self.transform else batch
        if self._levels:
            counts = on_device(np.array([*map(self._levels.per_unit, examples)], np.float32))
            channel = counts.view(-1, 1, 1, 1, 1).expand_as(batch["image"])
            batch["image"] = torch.cat([batch["image"], channel], 1)
        return batch

    def _addresses(
        self, examples: list[Example], centres: np.ndarray, rng: np.random.Generator
    ) -> Iterator[np.ndarray]:
        """For each patch axis, [batch, side] offsets. Past the image's end, its edge repeats."""
        shapes = np.array([example.shape for example in examples])
        strides = np.stack(
            [shapes[:, 1] * shapes[:, 2], shapes[:, 2], np.ones(len(shapes), int)], 1
        )
        axes = np.tile(np.arange(3), (len(examples), 1))
        axes[:, : self.swapped_axes] = rng.permuted(axes[:, : self.swapped_axes], axis=1)
        shapes, strides, centres = (
            np.take_along_axis(values, axes, 1)[..., None] for values in (shapes, strides, centres)
        )
        coarse = rng.random((len(examples), 1)) < self.coarse_share
        for axis, side in enumerate(self.size):
            pitch = 1 + (coarse & (shapes[:, axis] >= 1.6 * side))
            # Keep the patch inside the image as far as it fits, so that its noise is real.
            spare = shapes[:, axis] - side * pitch
            first = centres[:, axis] - side * pitch // 2
            first = np.clip(first, np.minimum(spare, 0), np.maximum(spare, 0))
            steps = np.where(rng.random(first.shape) < 0.5, np.arange(side), np.arange(side)[::-1])
            yield np.clip(first + pitch * steps, 0, shapes[:, axis] - 1) * strides[:, axis]
