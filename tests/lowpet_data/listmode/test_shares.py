import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

from lowpet_data.errors import InputError
from lowpet_data.listmode import Shares, Windows
from lowpet_data.listmode.shares import BLOCK


@given(st.integers(2, 100), st.integers(0, 2**70))
def test_equal_shares_that_add_up_to_one_leave_no_event_out(count, seed):
    owners = Shares(1 / count, count, seed).assign(np.arange(20_000) * 37)
    assert set(owners.tolist()) == set(range(count))


@given(st.integers(0, 2**20), st.floats(1e-6, 0.999))
def test_a_block_is_assigned_as_its_records_are(block, fraction):
    shares = Shares(fraction, 1, seed=3)
    whole = shares.assign_block(block, np.empty(500, np.uint32))
    np.testing.assert_array_equal(whole, shares.assign(block * BLOCK + np.arange(500)))


def test_a_share_is_a_binomial_sample_within_blocks_and_across_them():
    kept = Shares(0.2, 5).assign(np.arange(16 * BLOCK)) == 2
    assert stats.binomtest(int(kept.sum()), kept.size, 0.2).pvalue > 0.001
    assert kept.reshape(-1, 256).sum(axis=1).var() == pytest.approx(256 * 0.16, rel=0.1)
    assert abs(np.corrcoef(kept[1:], kept[:-1])[0, 1]) < 0.01
    # One place in many blocks is as random as many places in one.
    strided = Shares(0.2, 5).assign(np.arange(50_000) * BLOCK) == 2
    assert stats.binomtest(int(strided.sum()), strided.size, 0.2).pvalue > 0.001


def test_another_seed_picks_unrelated_events():
    first, second = (Shares(0.5, 2, seed).assign(np.arange(100_000)) for seed in (0, 1))
    assert (first == second).mean() == pytest.approx(0.5, abs=0.01)


@pytest.mark.parametrize(
    ("fraction", "count"), [(0.2, 5), (0.1, 5), (0.25, 4), (1 / 3, 3), (0.6, 1)]
)
def test_the_usual_number_is_as_many_as_fit_up_to_five(fraction, count):
    assert Shares.of(fraction).realizations == count


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: Shares(0.2, 6), "6 realisations of 20% cannot be disjoint"),
        (lambda: Shares(20, 1), "such as 0.2 or 20%"),
        (lambda: Shares.of(0), "between"),
        (lambda: Shares(0.2, 0), "from 1 to 100"),
        (lambda: Shares(0.2, 1, -1), "seed"),
        (lambda: Windows(0.2, 5, 60, start_s=1), "does not fit"),
        (lambda: Windows(0.001, 1, 0.5), "shorter than"),
    ],
)
def test_impossible_splits_are_refused(make, message):
    with pytest.raises(InputError, match=message):
        make()
