"""The counts per image unit of a cohort's images, for a network that is told its noise level."""

import logging

from lowpet.inference.counts import CountScale, agree, decays
from lowpet.networks.noise_level import apparent_counts
from lowpet.training.dataset import Example, TrainingSet
from lowpet_data.formats import read_volume

log = logging.getLogger(__name__)


class CohortLevels:
    """Takes an image's counts from the table, or else from its reference's dose and duration.

    The scale between those and the noise is fitted to the training images. It goes into the trained
    bundle with the other `notes`.
    """

    def __init__(self, dataset: TrainingSet) -> None:
        examples = list(dict.fromkeys([*dataset.training, *dataset.validation]))
        references = {example.pair.full for example in examples}
        in_full = {scan: decays(read_volume(scan.image))[0] for scan in references}
        stated, apparent, totals = [], [], []
        for example in examples:
            low, image = example.pair.low, dataset.volumes(example)["image"]
            share = low.fraction * in_full[example.pair.full]
            stated.append({"events": low.counts or 0.0, "decays": share})
            apparent.append(apparent_counts(image))
            totals.append(float(image.clamp_min(0).sum()))
        trained = len(dataset.training)
        scale = CountScale.fit(stated[:trained], apparent[:trained])
        known = [scale.counts(each)[1] for each in stated]
        self._per_unit = {
            example: counts / total
            for example, counts, shown, total in zip(examples, known, apparent, totals, strict=True)
            if agree(counts, shown)
        }
        if misfits := sum(map(bool, known)) - len(self._per_unit):
            log.warning(
                "The counts of %d of %d images do not fit their noise as the others' do, so their "
                "noise levels are estimated",
                misfits,
                len(examples),
            )
        told = sum(example in self._per_unit for example in dataset.training)
        self.notes = {"images_with_known_counts": told, **scale.as_record()}

    def per_unit(self, example: Example) -> float:
        """In the unit of the example's patches. Zero leaves the level to the network's estimate."""
        return self._per_unit.get(example, 0.0)
