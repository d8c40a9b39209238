import math

import numpy as np
import pandas as pd
import pytest

from lowpet.metrics import nrmse
from lowpet.report import tables
from lowpet.study.findings import Findings
from lowpet.study.limits import Tolerance
from lowpet.study.results import Results
from lowpet.study.subject import corrected_error
from lowpet_data.cohort import Scan, independent_target

FRACTIONS = (0.05, 0.1, 0.2)
USUAL = Tolerance(None, 0.05, 0.05, 0.25)
GOOD = {
    "nrmse_noise_free": 0.04,
    "lesion_mean_bias": 0.0,
    "lesions_visible": 9,
    "lesions_lost": 0,
    "lesions_invented": 1,
    "seconds": 0.1,
}


def findings(changes, tolerance=USUAL, subjects="abc", without=()):
    """Of a method that does well, but for `changes`: {(fraction, score): a value per subject}."""
    keys = [{"subject": s, "fraction": f, "realization": 1} for f in FRACTIONS for s in subjects]
    scans = pd.DataFrame([key | {"method": "method"} | GOOD for key in keys]).astype(
        dict.fromkeys(GOOD, float)
    )
    untreated = scans.assign(method="low_dose", nrmse_noise_free=0.2)
    for (fraction, score), values in changes.items():
        scans.loc[scans["fraction"] == fraction, score] = values
    scans = pd.concat([untreated, scans]).drop(columns=list(without))
    full_dose = pd.DataFrame(keys).assign(nrmse_noise_free=0.06, lesions_invented=1)
    empty = pd.DataFrame()
    return Findings(Results("noise_free", scans, empty, empty, full_dose, {}), tolerance)


@pytest.mark.parametrize(
    ("score", "values", "missed"),
    [
        ("nrmse_noise_free", [0.07, 0.07, 0.07], "failed: error"),
        # The mean is 0.05, and Student's interval reaches 0.05 + 4.303 x 0.005 / sqrt(3) = 0.0624.
        ("nrmse_noise_free", [0.045, 0.05, 0.055], "unproven: error"),
        ("lesion_mean_bias", [-0.06, -0.07, -0.06], "failed: bias"),
        ("lesion_mean_bias", [-0.04, 0.0, 0.04], "unproven: bias"),
        ("lesions_lost", [0, 2, 0], "failed: lost"),
        ("lesions_lost", [0, 1, 0], "unproven: lost"),
        ("lesions_invented", [2, 2, 1], "failed: invented"),
    ],
)
def test_a_dose_that_misses_a_limit_ends_the_descent(score, values, missed):
    found = findings({(0.1, score): values})
    assert found.ranking.loc["method", "lowest_dose"] == 0.2
    assert found.lowest_dose("method", by_means=True) == (0.2 if "failed" in missed else 0.05)
    assert [tables.limits(found, f).rows[0][-1] for f in FRACTIONS] == [
        "all met",
        missed,
        "all met",
    ]


def test_an_interval_within_the_limit_meets_it():
    found = findings({(0.1, "nrmse_noise_free"): [0.046, 0.05, 0.054]})
    assert found.ranking["lowest_dose"].to_dict() == pytest.approx(
        {"method": 0.05, "low_dose": math.nan}, nan_ok=True
    )
    assert found.cautions() == []
    assert findings({}, Tolerance(0.25, 0.05, 0.05, 0.25)).lowest_dose("low_dose") == 0.05


def test_lost_lesions_count_as_a_share_of_all_however_they_are_spread():
    visible, lost = [20, *[1] * 7], [2, *[0] * 7]
    changes = {(0.2, "lesions_visible"): visible, (0.2, "lesions_lost"): lost}
    row = tables.limits(findings(changes, subjects="abcdefgh"), 0.2).rows[0]
    assert (row[3], row[5]) == ("2 of 27", "failed: lost")


def test_too_few_subjects_give_no_lowest_dose_and_missing_labels_are_named():
    few = findings({}, subjects="ab")
    assert math.isnan(few.lowest_dose("method"))
    assert "Too few subjects" in few.cautions()[0]
    bare = findings({}, without=["lesion_mean_bias", "lesions_visible", "lesions_lost"])
    assert "no lesion labels" in bare.cautions()[0]
    assert tables.limits(bare, 0.2).rows[0][-1] == "all met"


def test_a_subject_counts_once_however_many_realisations():
    found = findings({(0.2, "nrmse_noise_free"): [0.04, *[0.1] * 5]}, subjects="abbbbb")
    assert found.summary.loc[(0.2, "method"), "nrmse_noise_free"] == pytest.approx(0.07)


@pytest.mark.parametrize("nested", [True, False])
@pytest.mark.parametrize("fraction", [0.1, 0.5])
def test_without_the_references_noise_the_error_is_that_against_the_truth(nested, fraction):
    rng = np.random.default_rng(0)
    truth = rng.uniform(50, 150, (40, 40, 40))
    full = rng.poisson(truth)
    low = (rng.binomial(full, fraction) if nested else rng.poisson(fraction * truth)) / fraction
    scan = Scan("a", fraction, None, nested=nested)
    target = independent_target(low, full, scan.odds)
    for image in (low, (low + 100) / 2):
        estimate = corrected_error(nrmse(image, target), scan, nrmse(low, target))
        assert estimate == pytest.approx(nrmse(image, truth), rel=0.02)
