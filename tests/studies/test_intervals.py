import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import stats

from hbgp.studies import intervals


@settings(derandomize=True, deadline=None, max_examples=50)
@given(st.lists(st.booleans(), min_size=1, max_size=300))
def test_proportion_matches_scipy(hits):
    wilson = stats.binomtest(sum(hits), len(hits)).proportion_ci(method="wilson")
    estimate = intervals.proportion(np.array(hits, dtype=float))
    np.testing.assert_allclose(estimate, [np.mean(hits), *wilson], atol=1e-12)


@pytest.mark.parametrize("count", [6, 21, 200])
def test_mean_and_median_match_scipy(count):
    values = np.random.default_rng(count).exponential(size=count)
    student = stats.ttest_1samp(values, 0).confidence_interval()
    np.testing.assert_allclose(intervals.mean(values), [values.mean(), *student])
    ranks = stats.quantile_test(values).confidence_interval()
    np.testing.assert_allclose(intervals.median(values), [np.median(values), *ranks])


def test_one_value_has_no_interval():
    for estimator in (intervals.mean, intervals.median):
        np.testing.assert_equal(estimator(np.array([2.0])), (2.0, np.nan, np.nan))


@pytest.mark.parametrize(("gain", "loss"), [(0.3, 0.1), (0.02, 0.0)])
def test_paired_interval_holds_the_true_difference(gain, loss):
    chances = [gain, loss, 1 - gain - loss]
    samples = np.random.default_rng(0).choice([1, -1, 0], size=(2000, 100), p=chances)
    _, lower, upper = np.transpose([intervals.proportion_difference(row) for row in samples])
    coverage = np.mean((lower <= gain - loss) & (gain - loss <= upper))
    assert coverage > 0.95 - 3 * np.sqrt(0.95 * 0.05 / 2000)
    standard_error = np.sqrt((gain + loss - (gain - loss) ** 2) / 100)
    assert np.mean(upper - lower) < 1.5 * 2 * 1.96 * standard_error
