"""What a study measured, before any averaging."""

from dataclasses import dataclass
from typing import Literal

import pandas as pd

from lowpet.study.previews import Preview

LOW_DOSE, FULL_DOSE, NOISE_FREE = "low_dose", "full_dose", "noise_free"
SCAN_KEYS = ["subject", "fraction", "realization", "method"]

Truth = Literal["noise_free", "independent"]


@dataclass(frozen=True, eq=False)
class Results:
    """Every table starts with `SCAN_KEYS`; the untreated input is the method `LOW_DOSE`.

    truth: what methods are ranked against: the noise-free image, or the counts that the input
        lacks. Scores against it end in its name, as in `nrmse_noise_free`.
    scans: one row per low-dose image and method.
    lesions: one row per lesion in each of those.
    bins: one row per noise bin in each of those, with the gain in dB over the input.
    full_dose: for each low-dose image, what the full dose scores in its place.
    previews: the first subject's images, by fraction and then by name.
    hot_spots_left_out: how many subjects had a bladder that would rule the ranking.
    separate_scans: how many low-dose images share no events with their full dose.
    """

    truth: Truth
    scans: pd.DataFrame
    lesions: pd.DataFrame
    bins: pd.DataFrame
    full_dose: pd.DataFrame
    previews: dict[float, dict[str, Preview]]
    hot_spots_left_out: int = 0
    separate_scans: int = 0

    @property
    def error(self) -> str:
        """The column that ranks the methods."""
        return "nrmse_noise_free" if self.truth == "noise_free" else "nrmse_corrected"

    @property
    def methods(self) -> list[str]:
        return list(self.scans["method"].unique())

    @property
    def subjects(self) -> list[str]:
        return list(self.scans["subject"].unique())

    @property
    def fractions(self) -> list[float]:
        return sorted(self.scans["fraction"].unique().tolist())

    @property
    def score_columns(self) -> list[str]:
        return [name for name in self.scans if name not in (*SCAN_KEYS, "fold")]
