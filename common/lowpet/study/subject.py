"""One subject's references, and every score of an image against them."""

import math
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

import numpy as np

from lowpet.metrics import LesionReader, score
from lowpet.study.results import Truth
from lowpet_data.body import body_mask, ruling_hot_spot
from lowpet_data.cohort import Pair, Scan
from lowpet_data.formats import read_volume
from lowpet_data.volume import Volume, finite_or_zero


class ScoredSubject:
    """Every image is read onto the grid of the full dose. Voxels that it lacks are not scored.

    `ranking_mask` is for the scores that rank methods. If the cohort gives no mask, it leaves out a
    bladder that would rule them.
    """

    def __init__(self, scan: Scan, truth: Truth) -> None:
        self.truth = truth
        self.full = read_volume(scan.image)
        known = np.isfinite(self.full.data)
        self.full.data[~known] = 0
        self.mask = known & (
            self.read(scan.mask).data > 0 if scan.mask else body_mask(self.full.data)
        )
        self.labels = self.read(scan.lesions).data if scan.lesions else None
        self.ranking_mask = self.mask if scan.mask else self._without_bladder()
        self.noise_free = self.read(scan.noise_free).data if scan.noise_free else None
        simulated = self.noise_free if truth == "noise_free" else None
        self._reference = self.full.data if simulated is None else simulated
        self._lesions = LesionReader(
            self._reference, self.full.spacing_mm, labels=self.labels, mask=self.mask
        )

    def read(self, path: Path) -> Volume:
        volume = read_volume(path).on_grid_of(self.full)
        return replace(volume, data=finite_or_zero(volume.data))

    def references(self, pair: Pair, low: np.ndarray) -> dict[str, np.ndarray]:
        """What a scan is scored against, by the ending that those scores get."""
        references = {"": self.full.data}
        if self.noise_free is not None:
            references["_noise_free"] = self.noise_free
        if self.truth == "independent":
            references["_independent"] = pair.independent_target(low, self.full.data)
        return references

    def measure(
        self, image: np.ndarray, references: dict[str, np.ndarray]
    ) -> tuple[dict[str, float], list[dict[str, Any]]]:
        """An image's scores, and a row for each of its lesions."""
        scores = {
            metric + ending: value
            for ending, reference in references.items()
            for metric, value in score(
                image, reference, self.ranking_mask if ending else self.mask
            ).items()
        }
        lesions = [asdict(lesion) for lesion in self._lesions.measure(image)]
        if lesions:
            for bias in ("mean_bias", "max_bias", "peak_bias"):
                scores[f"lesion_{bias}"] = float(np.mean([lesion[bias] for lesion in lesions]))
            scores["lesions_lost"] = sum(lesion["lost"] for lesion in lesions)
        return {**scores, "lesions_invented": self._lesions.invented(image)}, lesions

    def full_dose_scores(self, low: Scan, own: dict[str, float]) -> dict[str, float]:
        """What the full dose scores against the truth in place of `low`, whose scores are `own`."""
        if self.truth == "independent":
            return {"nrmse_independent": full_dose_error(low, own["nrmse_independent"])}
        return self.measure(self.full.data, {"_noise_free": self._reference})[0]

    def _without_bladder(self) -> np.ndarray:
        spot = ruling_hot_spot(self.full.data, self.mask)
        is_lesion = self.labels is not None and self.labels[spot].any()
        return self.mask & ~spot if spot.any() and not is_lesion else self.mask


def full_dose_error(low: Scan, error: float) -> float:
    """What an independent full-dose scan would score against the counts that `low` lacks.

    `error` is `low`'s own NRMSE against them. In units of the full dose's variance, `low` has 1/f
    and those counts have 1/(1 - f), or 1 if they are a separate scan.
    """
    target = 1 / (1 - low.fraction) if low.nested else 1
    return error * math.sqrt((1 + target) / (1 / low.fraction + target))
