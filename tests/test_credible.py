import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import stats

import hbgp
from hbgp import credible


@settings(derandomize=True, max_examples=100, deadline=None)
@given(
    seed=st.integers(0, 2**32),
    size=st.integers(1, 20),
    spread=st.floats(0, 30),
    level=st.floats(0.05, 0.999),
)
def test_an_interval_leaves_equal_tails_of_the_mixture(seed, size, spread, level):
    rng = np.random.default_rng(seed)
    weights, means = rng.dirichlet(np.ones(size)), spread * rng.normal(size=(size, 5))
    sds = rng.lognormal(0, 1, (size, 5))
    lower, upper = credible.Mixture(weights, means, sds**2).interval(level)
    np.testing.assert_allclose(
        weights @ stats.norm.cdf(lower, means, sds), (1 - level) / 2, rtol=0.01
    )
    np.testing.assert_allclose(
        weights @ stats.norm.sf(upper, means, sds), (1 - level) / 2, rtol=0.01
    )


def test_ball_and_band_of_independent_normals_have_their_closed_forms():
    points, center = 10, np.arange(10.0)
    paths = center + np.random.default_rng(0).normal(size=(40_000, points))
    ball = credible.ball(center, paths, 0.9)
    assert ball.radius == pytest.approx(np.sqrt(stats.chi2.ppf(0.9, points) / points), abs=0.008)
    assert ball.contains(center + 0.99 * ball.radius) is True
    assert ball.contains(center + 1.01 * ball.radius) is False
    assert credible.ball(center, paths, 0.9, inflate=3).radius == pytest.approx(3 * ball.radius)
    lower, upper = credible.band(center, np.ones(points), paths, 0.9)
    expected = stats.norm.ppf((1 + 0.9 ** (1 / points)) / 2)
    np.testing.assert_allclose([center - lower, upper - center], expected, atol=0.025)
    with pytest.raises(hbgp.InputError, match="10 points"):
        ball.contains(np.zeros(9))
