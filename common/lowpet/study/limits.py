"""Whether a method keeps within the limits at a dose, judged by intervals over subjects."""

import math
from dataclasses import dataclass

import pandas as pd

from lowpet.study.statistics import margin_95

FEWEST_SUBJECTS = 3
MET, UNPROVEN, FAILED = "met", "unproven", "failed"
COLUMNS = ["fraction", "method", "limit", "subjects", "mean", "ci95", "allowed", "outcome"]


@dataclass(frozen=True)
class Tolerance:
    """What a dose may cost. No `error` means the full dose's own.

    `lost` is a share of the visible lesions, and `invented` is hot spots per scan beyond the full
    dose's own.
    """

    error: float | None
    lesion_bias: float
    lost: float
    invented: float


def check_limits(
    scores: pd.DataFrame, full_dose: pd.DataFrame, error: str, tolerance: Tolerance
) -> pd.DataFrame:
    """A row for each dose, method and limit that the cohort can check.

    `scores` is indexed by fraction, method and subject, and `full_dose` by fraction and subject.
    A limit is failed if the mean breaks it, met if its 95% interval keeps within it, and otherwise
    unproven.
    """
    rows = []
    for (fraction, method), group in scores.groupby(["fraction", "method"], sort=False):
        own, full = group.droplevel(["fraction", "method"]), full_dose.loc[fraction]
        checks = {"error": (own[error], tolerance.error)}
        if tolerance.error is None:
            checks["error"] = own[error] - full[error], 0.0
        if "lesion_mean_bias" in own:
            checks["bias"] = own["lesion_mean_bias"], tolerance.lesion_bias
            # Over the mean count, so that the mean is the share of all lesions.
            checks["lost"] = own["lesions_lost"] / own["lesions_visible"].mean(), tolerance.lost
        invented = own["lesions_invented"] - full.get("lesions_invented", 0)
        checks["invented"] = invented, tolerance.invented
        for limit, (values, allowed) in checks.items():
            if count := values.count():
                mean = values.mean()
                margin = margin_95(values) if count >= FEWEST_SUBJECTS else math.nan
                size = abs(mean) if limit == "bias" else mean
                outcome = (
                    MET if size + margin <= allowed else FAILED if size > allowed else UNPROVEN
                )
                rows.append((fraction, method, limit, count, mean, margin, allowed, outcome))
    return pd.DataFrame(rows, columns=COLUMNS).sort_values("fraction", kind="stable")
