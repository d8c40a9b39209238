"""Drawing patches evenly from the four noise bins of Li et al. 2022."""

from collections.abc import Sequence
from dataclasses import asdict

import numpy as np

from lowpet.training.centres import Centres
from lowpet.training.dataset import Example, TrainingSet
from lowpet_data.noise_levels import NoiseBins, counts_per_unit, measure_patches, patch_corners


class NoiseBinCentres:
    """Half-overlapping cubes in the body, weighted so that each bin is drawn equally often.

    The bins' edges are fitted to these cubes, and stored in the trained bundle. Noise levels come
    from the cohort's `counts` if every image has them, and otherwise from the images.
    """

    def __call__(
        self,
        dataset: TrainingSet,
        examples: Sequence[Example],
        size: Sequence[int],
        rng: np.random.Generator,
    ) -> Centres:
        side, counted = max(size), all(example.pair.low.counts for example in examples)
        measured = []
        for example in examples:
            volumes = dataset.volumes(example)
            image, mask = volumes["image"].cpu().numpy(), volumes["mask"].cpu().numpy()
            scale = counts_per_unit(image, example.pair.low.counts if counted else None)
            corners = patch_corners(mask, size=side, stride=side // 2)
            measured.append(measure_patches(image, scale, corners, size=side))
        bins = NoiseBins.fit(measured)
        kinds = np.concatenate([bins.assign(patches) for patches in measured])
        return Centres(
            example=np.repeat(np.arange(len(examples)), [len(patches) for patches in measured]),
            voxel=np.concatenate([patches.corners for patches in measured]) + side // 2,
            weight=1 / np.bincount(kinds)[kinds],
            jitter=0.25,
            notes={**asdict(bins), "noise_levels_from": "counts" if counted else "images"},
        )
