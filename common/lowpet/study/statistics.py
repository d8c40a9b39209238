"""Intervals and paired tests. The unit is always the subject: realisations share an anatomy."""

import itertools
import math
from collections.abc import Sequence

import numpy as np
import pandas as pd
from scipy import special

TEST_COLUMNS = [
    *("metric", "fraction", "method", "versus", "subjects"),
    *("difference", "ci_low", "ci_high", "t", "p", "p_bonferroni"),
]


def subject_means(rows: pd.DataFrame, by: Sequence[str], columns: Sequence[str]) -> pd.DataFrame:
    """One row for each subject in each group, indexed by `by` and the subject."""
    return rows.groupby([*by, "subject"], sort=False, observed=True)[list(columns)].mean()


def margin_95(values: pd.Series) -> float:
    """Half the width of Student's 95% interval for the mean; NaN for fewer than two values."""
    return float(special.stdtrit(values.count() - 1, 0.975) * values.sem())


def paired_tests(scans: pd.DataFrame, metric: str) -> pd.DataFrame:
    """Two-sided paired t-tests of every two methods at every fraction.

    `difference` is `method` minus `versus`. Bonferroni's factor is the number of these tests; the
    intervals are not adjusted. A fraction with one subject has no test.
    """
    rows = []
    means = subject_means(scans, ["fraction", "method"], [metric])[metric].unstack("method")
    for fraction, table in means.groupby("fraction"):
        for method, versus in itertools.combinations(scans["method"].unique(), 2):
            differences = (table[method] - table[versus]).dropna()
            if len(differences) > 1:
                rows.append((metric, fraction, method, versus, *_t_test(differences)))
    tests = pd.DataFrame(rows, columns=TEST_COLUMNS[:-1])
    return tests.assign(p_bonferroni=np.minimum(tests["p"] * len(tests), 1))


def _t_test(differences: pd.Series) -> tuple[int, float, float, float, float, float]:
    count, mean, error = len(differences), differences.mean(), differences.sem()
    t = mean / error if error else math.copysign(math.inf, mean) if mean else 0.0
    margin = margin_95(differences)
    return count, mean, mean - margin, mean + margin, t, 2 * special.stdtr(count - 1, -abs(t))
