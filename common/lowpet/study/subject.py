"""One subject's references, and every score of an image against them."""

import math
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

import numpy as np

from lowpet.metrics import LesionReader, score
from lowpet.study.results import Truth
from lowpet_data.body import body_mask, ruling_hot_spot
from lowpet_data.cohort import Scan, independent_target
from lowpet_data.formats import read_volume
from lowpet_data.volume import Volume, finite_or_zero


class ScoredSubject:
    """Every image is read onto the grid of the full dose. Voxels that it lacks are not scored.

    `ranking_mask` is for the scores that rank methods. It leaves out a bladder that rules them.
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
        self.ranking_mask = self._without_bladder()
        self.noise_free = self.read(scan.noise_free).data if scan.noise_free else None
        simulated = self.noise_free if truth == "noise_free" else None
        self._reference = self.full.data if simulated is None else simulated
        self._lesions = LesionReader(
            self._reference, self.full.spacing_mm, labels=self.labels, mask=self.mask
        )

    def read(self, path: Path) -> Volume:
        volume = read_volume(path).on_grid_of(self.full)
        return replace(volume, data=finite_or_zero(volume.data))

    def references(self, scan: Scan, low: np.ndarray) -> dict[str, np.ndarray]:
        """What a scan is scored against, by the ending that those scores get."""
        references = {"": self.full.data}
        if self.noise_free is not None:
            references["_noise_free"] = self.noise_free
        if self.truth == "independent":
            references["_independent"] = independent_target(low, self.full.data, scan.odds)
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
            for state in ("visible", "lost"):
                scores[f"lesions_{state}"] = sum(lesion[state] for lesion in lesions)
        return {**scores, "lesions_invented": self._lesions.invented(image)}, lesions

    def full_dose_scores(self, low: Scan, own: dict[str, float]) -> dict[str, float]:
        """What the full dose scores against the truth, given `low` and its `own` scores."""
        if self.truth == "independent":
            return {"nrmse_corrected": own["nrmse_corrected"] * math.sqrt(low.fraction)}
        return self.measure(self.full.data, {"_noise_free": self._reference})[0]

    def _without_bladder(self) -> np.ndarray:
        spot = ruling_hot_spot(self.full.data, self.mask)
        if spot.any() and self.labels is not None:
            is_lesion = self.labels[spot][self.full.data[spot].argmax()] > 0
            spot &= (self.labels <= 0) & ~is_lesion
        return self.mask & ~spot if spot.any() else self.mask


def corrected_error(error: float, low: Scan, low_error: float) -> float:
    """An NRMSE against the counts that `low` lacks, without those counts' own noise.

    `low_error`, `low`'s own NRMSE against them, is its noise and theirs in a known ratio.
    """
    noise = min(low_error**2 * low.target_noise / (1 + low.target_noise), 0.99)
    return math.sqrt(max(error**2 - noise, 0) / (1 - noise))
