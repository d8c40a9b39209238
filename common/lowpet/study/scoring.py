"""The job that scores every method on one subject."""

import json
import time
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from lowpet.bundles import Bundle
from lowpet.study import noise_bins
from lowpet.study.previews import Preview, Previewer
from lowpet.study.results import FULL_DOSE, LOW_DOSE, NOISE_FREE, Truth
from lowpet.study.subject import ScoredSubject, corrected_error
from lowpet_data.cohort import Cohort, Pair
from lowpet_data.errors import InputError
from lowpet_data.formats import read_volume
from lowpet_data.outputs import staged
from lowpet_data.volume import Volume


@dataclass(frozen=True)
class ScoringJob:
    """`cohort` holds one subject. Its results appear whole in `folder`, as data only.

    Noise levels come from the table's counts only `with_counts`: a cohort must not mix the two.
    """

    cohort: Cohort
    methods: Mapping[str, Bundle]
    truth: Truth
    with_counts: bool
    with_previews: bool
    folder: Path

    def run(self) -> None:
        denoisers = {name: bundle.denoiser() for name, bundle in self.methods.items()}
        options = {"with_counts": self.with_counts, "with_previews": self.with_previews}
        records = score_subject(self.cohort.pairs(), denoisers, self.truth, **options)
        with staged(self.folder, overwrite=True) as folder:
            folder.mkdir()
            # Each preview goes into a file of its own, whose name stands in its place.
            text = json.dumps(records, default=lambda preview: preview.save(folder))
            (folder / "scores.json").write_text(text)

    def records(self) -> list[dict[str, Any]]:
        """One for each low-dose image."""
        return json.loads((self.folder / "scores.json").read_bytes())

    def previews(self) -> dict[float, dict[str, Preview]]:
        return {
            record["scan"]["fraction"]: {
                name: Preview.load(self.folder / file) for name, file in record["previews"].items()
            }
            for record in sorted(self.records(), key=lambda record: record["scan"]["fraction"])
            if record["previews"]
        }


def score_subject(
    pairs: Sequence[Pair],
    denoisers: Mapping[str, Any],
    truth: Truth,
    *,
    with_counts: bool = False,
    with_previews: bool = False,
) -> list[dict[str, Any]]:
    """A record for each of one subject's low-dose images. Each dose's first can have previews."""
    subject = ScoredSubject(pairs[0].full, truth)
    previewer = Previewer(subject.full, subject.mask, subject.labels) if with_previews else None
    first_of_each_dose = {pair.low.fraction: pair for pair in reversed(pairs)}.values()
    records = [
        _score(
            subject, pair, denoisers, with_counts, previewer if pair in first_of_each_dose else None
        )
        for pair in pairs
    ]
    # The highest dose is reconstructed most like the full one, so it tells that one's noise best.
    highest = max(range(len(pairs)), key=lambda index: pairs[index].low.fraction)
    own = records[highest]["methods"][LOW_DOSE]["scores"]
    full_dose = subject.full_dose_scores(pairs[highest].low, own)
    return [record | {"full_dose": full_dose} for record in records]


def _score(
    subject: ScoredSubject,
    pair: Pair,
    denoisers: Mapping[str, Any],
    with_counts: bool,
    previewer: Previewer | None,
) -> dict[str, Any]:
    scan, low = pair.low, subject.read(pair.low.image)
    if np.array_equal(low.data, subject.full.data):
        raise InputError(f"{scan.image} is a copy of the full dose: give the low-dose image")
    references, mask = subject.references(scan, low.data), subject.ranking_mask
    truth = references[f"_{subject.truth}"]
    patches = noise_bins.measure(low.data, mask, scan.counts if with_counts else None)
    methods: dict[str, dict[str, Any]] = {}
    previews = {}
    for name, image, seconds in _denoised(pair, low, denoisers):
        scores, lesions = subject.measure(image, references)
        errors = noise_bins.patch_errors(image, truth, mask, patches)
        methods[name] = {"scores": scores, "lesions": lesions, "patch_errors": errors}
        if subject.truth == "independent":
            low_error = methods[LOW_DOSE]["scores"]["nrmse_independent"]
            scores["nrmse_corrected"] = corrected_error(
                scores["nrmse_independent"], scan, low_error
            )
        scores["seconds"] = seconds
        if previewer:
            previews[name] = previewer.preview(image)
    if previewer:
        previews[FULL_DOSE] = previewer.preview(subject.full.data)
        if subject.truth == "noise_free":
            previews[NOISE_FREE] = previewer.preview(truth)
    return {
        "scan": {key: getattr(scan, key) for key in ("subject", "fraction", "realization")},
        "methods": methods,
        "hot_spot_left_out": mask is not subject.mask,
        "patches": noise_bins.as_record(patches),
        "previews": previews,
    }


def _denoised(
    pair: Pair, low: Volume, denoisers: Mapping[str, Any]
) -> Iterator[tuple[str, np.ndarray, float]]:
    """The input and then each method's result, with the seconds that it took."""
    yield LOW_DOSE, low.data, 0.0
    for name, denoiser in denoisers.items():
        anatomy = pair.low.anatomy if denoiser.uses_anatomy else None
        guide = read_volume(anatomy) if anatomy else None
        started = time.perf_counter()
        image = denoiser(low, guide, counts=pair.low.counts).data
        seconds = time.perf_counter() - started
        if not np.isfinite(image).all():
            raise InputError(f"{name} makes voxels that are not finite from {pair.low.image}")
        yield name, image, seconds
