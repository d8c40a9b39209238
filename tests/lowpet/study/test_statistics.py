import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

from lowpet.study.statistics import margin_95, paired_tests

METHODS, FRACTIONS = ["c", "a", "b"], [0.1, 0.2]


def table(errors):
    """`errors` is [fraction, method, subject, realisation]."""
    rows = [
        (FRACTIONS[fraction], METHODS[method], f"s{subject}", error)
        for (fraction, method, subject, _), error in np.ndenumerate(errors)
    ]
    return pd.DataFrame(rows, columns=["fraction", "method", "subject", "nrmse"])


@given(st.integers(2, 9), st.integers(1, 4), st.integers(0, 99))
def test_paired_tests_agree_with_scipy_on_subject_means(subjects, realizations, seed):
    rng = np.random.default_rng(seed)
    errors = rng.normal(size=(2, 3, subjects, realizations)) + np.arange(3)[:, None, None]
    tests = paired_tests(table(errors).sample(frac=1, random_state=seed), "nrmse")
    assert len(tests) == 6
    for test in tests.itertuples():
        means = errors[FRACTIONS.index(test.fraction)].mean(axis=-1)
        expected = stats.ttest_rel(*(means[METHODS.index(m)] for m in (test.method, test.versus)))
        assert test.subjects == subjects
        assert (test.t, test.p) == pytest.approx((expected.statistic, expected.pvalue))
        assert (test.ci_low, test.ci_high) == pytest.approx(tuple(expected.confidence_interval()))
        assert test.p_bonferroni == pytest.approx(min(1, 6 * expected.pvalue))


def test_the_interval_agrees_with_scipy():
    values = pd.Series([1.0, 4.0, 2.5, 7.0])
    low, high = stats.ttest_1samp(values, 0).confidence_interval()
    assert margin_95(values) == pytest.approx((high - low) / 2)


def test_one_subject_has_no_test_however_many_realisations():
    assert paired_tests(table(np.random.default_rng(0).random((2, 3, 1, 5))), "nrmse").empty


def test_identical_methods_do_not_differ():
    assert (paired_tests(table(np.ones((2, 3, 4, 1))), "nrmse")["p"] == 1).all()
