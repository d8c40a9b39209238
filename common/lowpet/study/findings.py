"""From scores to answers: which method is best, and how low each lets the dose go."""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import pandas as pd

from lowpet.metrics import HIGHER_IS_BETTER
from lowpet.study.limits import FAILED, FEWEST_SUBJECTS, MET, Tolerance, check_limits
from lowpet.study.results import LOW_DOSE, Results
from lowpet.study.statistics import margin_95, paired_tests, subject_means

# Doubling classes suit a mouse and a patient alike; those that hold no lesion are not shown.
SIZE_EDGES_MM = [0, 2, 4, 8, 16, 32, math.inf]
SIZE_NAMES = ["under 2 mm", "2 to 4 mm", "4 to 8 mm", "8 to 16 mm", "16 to 32 mm", "over 32 mm"]
BIASES = ["mean_bias", "max_bias", "peak_bias"]
GROUP = ["fraction", "method"]


@dataclass(frozen=True, eq=False)
class Findings:
    """A study's tables. Each averages within a subject first, and then over subjects."""

    results: Results
    tolerance: Tolerance

    @cached_property
    def by_subject(self) -> pd.DataFrame:
        """Every score, indexed by fraction, method and subject."""
        return subject_means(self.results.scans, GROUP, self.results.score_columns)

    @cached_property
    def summary(self) -> pd.DataFrame:
        """Each score's mean, `_sd` and `_ci95` (a half width), indexed by fraction and method."""
        groups = self.by_subject.groupby(GROUP, sort=False)
        tables = groups.mean(), groups.std().add_suffix("_sd")
        margins = groups.agg(margin_95).add_suffix("_ci95")
        summary = pd.concat([groups.size().rename("subjects"), *tables, margins], axis=1)
        return summary.sort_index(level="fraction", sort_remaining=False, kind="stable")

    @cached_property
    def full_dose(self) -> pd.DataFrame:
        """The full dose's own scores, indexed by the fraction it stands in for, and subject."""
        rows = self.results.full_dose
        scores = [name for name in self.results.score_columns if name in rows]
        return subject_means(rows, ["fraction"], scores)

    @cached_property
    def limits(self) -> pd.DataFrame:
        return check_limits(self.by_subject, self.full_dose, self.results.error, self.tolerance)

    @cached_property
    def ranking(self) -> pd.DataFrame:
        """The methods, best first, with every score averaged over fractions too."""
        error = self.results.error
        subjects = self.by_subject.groupby(["method", "subject"], sort=False).mean()
        groups = subjects.groupby("method", sort=False)
        table = groups.mean().sort_values([error, f"nrmse_{self.results.truth}"], kind="stable")
        return table.assign(
            error_ci95=groups[error].agg(margin_95),
            error_removed=1 - table[error] / table.loc[LOW_DOSE, error],
            seconds=self.results.scans.groupby("method")["seconds"].median(),
            lowest_dose=[self.lowest_dose(method) for method in table.index],
        )

    @cached_property
    def tests(self) -> pd.DataFrame:
        """Paired tests of the ranking error and of the four scores against the full dose."""
        metrics = dict.fromkeys(
            [self.results.error, f"nrmse_{self.results.truth}", *HIGHER_IS_BETTER]
        )
        return pd.concat([paired_tests(self.results.scans, metric) for metric in metrics])

    @cached_property
    def lesions_by_size(self) -> pd.DataFrame:
        """Biases, and the lesions behind them, indexed by fraction, method and size."""
        rows = self.results.lesions
        rows = rows.assign(
            size=pd.cut(rows["diameter_mm"], SIZE_EDGES_MM, right=False, labels=SIZE_NAMES)
        )
        by = [*GROUP, "size"]
        table = subject_means(rows, by, BIASES).groupby(by, observed=True).mean()
        distinct = rows.drop_duplicates([*by, "subject", "label"])
        return table.assign(lesions=distinct.groupby(by, observed=True).size())

    @cached_property
    def gain_by_bin(self) -> pd.Series:
        """The gain in dB over the input, indexed by fraction, method and noise bin."""
        by = [*GROUP, "bin"]
        return subject_means(self.results.bins, by, ["gain_db"])["gain_db"].groupby(by).mean()

    def answer(self) -> dict[str, Any]:
        """The ranking in brief. A method that meets the tolerance at no dose has no lowest one."""
        columns = [self.results.error, *HIGHER_IS_BETTER, "lesion_mean_bias"]
        table = self.ranking.filter([*columns, "lowest_dose", "seconds"]).reset_index()
        methods = table.to_dict("records")
        return {"best": self.ranking.index[0], "methods": methods, "cautions": self.cautions()}

    def cautions(self) -> list[str]:
        """What this cohort cannot show, and what was done about its faults."""
        results, limits = self.results, self.limits
        subjects = limits.groupby("limit")["subjects"].min()
        cautions = {
            f"Too few subjects: a lowest dose needs at least {FEWEST_SUBJECTS} at each dose, and "
            f"there are {subjects['error']}.": subjects["error"] < FEWEST_SUBJECTS,
            "There are no lesion labels, so lesion bias and lost lesions are unchecked. Use "
            "lowpet validate, which adds its own.": "bias" not in subjects,
            f"Too few subjects have lesion labels: the limits on lesions need {FEWEST_SUBJECTS} at "
            "each dose.": subjects.get("bias", math.inf) < FEWEST_SUBJECTS <= subjects["error"],
            f"In {results.hot_spots_left_out} of the subjects one small hot spot, such as the "
            "bladder, would rule the error. The ranking leaves it out, and the scores against the "
            "full dose keep it.": results.hot_spots_left_out,
            f"{results.separate_scans} of the low doses are separate scans, by the table or by "
            "their noise. Any movement between two scans counts as error.": results.separate_scans,
        }
        return [text for text, applies in cautions.items() if applies]

    def error_limit(self, fraction: float) -> float:
        return self.tolerance.error or self.full_dose.loc[fraction, self.results.error].mean()

    def lowest_dose(self, method: str, *, by_means: bool = False) -> float:
        """The lowest fraction that meets every limit, as every higher one does; else NaN."""
        own = self.limits[self.limits["method"] == method]
        passed = own["outcome"] != FAILED if by_means else own["outcome"] == MET
        downward = passed.groupby(own["fraction"]).all()[::-1]
        return downward.index[downward.cummin()].min()
