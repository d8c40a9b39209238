"""What the trials say: a row of figures for each method, and the answer in plain words."""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import pandas as pd
from scipy import stats

from lowpet.validation.lesions import FAINT, FAINT_SNR, FIXED
from lowpet.validation.trial import INPUT

_NINE_IN_TEN = 0.9
_MOST_FAINT_LOST = 0.1


@dataclass(frozen=True, eq=False)
class Findings:
    """`lesions` has a row for each lesion and method, and `trials` for each scan and method."""

    lesions: pd.DataFrame
    trials: pd.DataFrame

    @property
    def methods(self) -> list[str]:
        return list(self.trials["method"].unique())

    @cached_property
    def fixed(self) -> pd.DataFrame:
        """The lesions of set contrasts."""
        return self.lesions[self.lesions["kind"] == FIXED]

    @property
    def contrasts(self) -> list[float]:
        return sorted(self.fixed["contrast"].unique())

    @property
    def main_contrast(self) -> float:
        return min(self.contrasts, key=lambda contrast: abs(math.log(contrast / 2)))

    @cached_property
    def summary(self) -> pd.DataFrame:
        return pd.DataFrame({method: self._figures(method) for method in self.methods}).T

    def of_scan(self, number: int) -> "Findings":
        return Findings(*(table[table["scan"] == number] for table in (self.lesions, self.trials)))

    def at(self, method: str, contrast: float) -> pd.DataFrame:
        return self.fixed[(self.fixed["method"] == method) & (self.fixed["contrast"] == contrast)]

    def kept_from_mm(self, method: str, contrast: float) -> float:
        rows = self.at(method, contrast)
        return _from_mm(rows["kept"], rows["diameter_mm"])

    def clear_from_mm(self, contrast: float) -> float:
        """The size from which 9 in 10 lesions stand clear of the scans' noise."""
        rows = self.at(INPUT, contrast)
        return _from_mm(rows["snr"] >= FAINT_SNR[0], rows["diameter_mm"])

    def erases(self, method: str) -> bool:
        """Whether it is 95% sure that the method loses over a tenth of the faint lesions."""
        lost, count = map(int, self.summary.loc[method, ["faint_lost", "faint_lesions"]])
        return stats.binomtest(lost, count, _MOST_FAINT_LOST, "greater").pvalue < 0.05

    def answer(self, method: str) -> tuple[str, str]:
        """Two parts of a sentence or two that begin with the method's name: the verdict, and
        what it rests on."""
        figures, ratio = self.summary.loc[method], f"{self.main_contrast:g}:1"
        sizes = self.at(method, self.main_contrast)["diameter_mm"]
        if math.isnan(smallest := figures["kept_from_mm"]):
            keeps = f"does not keep 9 in 10 lesions at {ratio}, even at {sizes.max():g} mm"
        else:
            keeps = f"keeps 9 in 10 lesions from {smallest:g} mm at {ratio}"
            keeps += ", the smallest tried" if smallest == sizes.min() else ""
        verdict = f"erases faint lesions. It {keeps}." if self.erases(method) else f"{keeps}."
        return verdict, (
            f"It lost {figures['faint_lost']:.0f} of {figures['faint_lesions']:.0f} faint lesions, "
            f"and removes {max(figures['noise_removed'], 0):.0%} of the noise."
        )

    def sentences(self) -> list[str]:
        treated = [method for method in self.methods if method != INPUT]
        return [" ".join([method, *self.answer(method)]) for method in treated]

    def _figures(self, method: str) -> dict[str, Any]:
        lesions, trials = (each[each["method"] == method] for each in (self.lesions, self.trials))
        faint = lesions[(lesions["kind"] == FAINT) | lesions["snr"].between(*FAINT_SNR)]
        changes = trials["activity_change"]
        return {
            "kept_from_mm": self.kept_from_mm(method, self.main_contrast),
            "faint_lesions": len(faint),
            "faint_lost": len(faint) - faint["kept"].sum(),
            "faint_recovery": faint["recovery"].mean(),
            "noise_removed": trials["noise_removed"].mean(),
            "coverage": lesions.loc[lesions["snr"] >= FAINT_SNR[0], "covered"].mean(),
            "activity_change": changes.loc[changes.abs().idxmax()],
            "spots_removed": trials["spots_removed"].sum(),
            "spots_added": trials["spots_added"].sum(),
        }


def _from_mm(passed: pd.Series, diameters_mm: pd.Series) -> float:
    """The smallest size such that 9 in 10 passed at it and at each larger one; NaN if none."""
    smallest = math.nan
    for size, share in passed.groupby(diameters_mm).mean().iloc[::-1].items():
        if share < _NINE_IN_TEN:
            break
        smallest = float(size)
    return smallest
