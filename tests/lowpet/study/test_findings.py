import math

import numpy as np
import pandas as pd
import pytest

from lowpet.metrics import nrmse
from lowpet.study.findings import Findings, Tolerance
from lowpet.study.results import Results
from lowpet.study.subject import full_dose_error
from lowpet_data.cohort import Pair, Scan

FRACTIONS = (0.05, 0.1, 0.2)
# The error and the lesion bias at each fraction.
SCORES = {
    "low_dose": [(0.26, 0), (0.18, 0), (0.13, 0)],
    "sharp": [(0.08, 0), (0.055, -0.01), (0.04, 0)],
    "smooth": [(0.05, -0.2), (0.04, -0.08), (0.03, -0.02)],
    "erratic": [(0.05, 0), (0.09, 0), (0.05, 0)],
}


def findings(tolerance, extra_rows=()):
    rows = [
        ("a", fraction, 1, method, *scores, 0.1)
        for method, by_dose in SCORES.items()
        for fraction, scores in zip(FRACTIONS, by_dose, strict=True)
    ]
    keys = ["subject", "fraction", "realization", "method"]
    columns = [*keys, "nrmse_noise_free", "lesion_mean_bias", "seconds"]
    scans = pd.DataFrame([*rows, *extra_rows], columns=columns)
    full_dose = pd.DataFrame({"subject": "a", "fraction": FRACTIONS, "nrmse_noise_free": 0.06})
    empty = pd.DataFrame()
    return Findings(Results("noise_free", scans, empty, empty, full_dose, {}), tolerance)


@pytest.mark.parametrize(
    ("tolerance", "lowest"),
    [
        (
            Tolerance(None, 0.05),
            {"smooth": 0.2, "sharp": 0.1, "erratic": 0.2, "low_dose": math.nan},
        ),
        (Tolerance(0.15, 0.1), {"smooth": 0.1, "sharp": 0.05, "erratic": 0.05, "low_dose": 0.2}),
    ],
)
def test_the_lowest_dose_meets_both_tolerances_as_do_all_above_it(tolerance, lowest):
    ranking = findings(tolerance).ranking
    assert list(ranking.index) == list(lowest)
    assert ranking["lowest_dose"].to_dict() == pytest.approx(lowest, nan_ok=True)


def test_a_subject_counts_once_however_many_realisations():
    repeats = [("b", 0.2, number, "sharp", 0.1, 0, 0.1) for number in range(5)]
    summary = findings(Tolerance(None, 0.05), repeats).summary
    assert summary.loc[(0.2, "sharp"), "nrmse_noise_free"] == pytest.approx((0.04 + 0.1) / 2)


@pytest.mark.parametrize("nested", [True, False])
@pytest.mark.parametrize("fraction", [0.1, 0.5])
def test_the_full_doses_error_is_estimated_without_a_second_full_scan(nested, fraction):
    rng = np.random.default_rng(0)
    truth = rng.uniform(50, 150, (40, 40, 40))
    full, second_full = rng.poisson(truth), rng.poisson(truth)
    low = (rng.binomial(full, fraction) if nested else rng.poisson(fraction * truth)) / fraction
    scan = Scan("a", fraction, None, nested=nested)
    target = Pair(scan, None).independent_target(low, full)
    estimate = full_dose_error(scan, nrmse(low, target))
    assert estimate == pytest.approx(nrmse(second_full, target), rel=0.02)
