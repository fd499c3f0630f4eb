import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st

from hbgp.nodes import Nodes


@settings(derandomize=True, max_examples=40, deadline=None)
@given(seed=st.integers(0, 2**32), depth=st.integers(0, 5), fixed=st.booleans())
def test_condensing_keeps_the_moments_that_predictions_need(seed, depth, fixed):
    rng = np.random.default_rng(seed)
    points = 0.1 * rng.gamma(2, size=(500, 3)) @ rng.normal(size=(3, 3)) * [1, not fixed, 1]
    nodes = Nodes(points, rng.dirichlet(np.ones(500)))
    few = nodes.condense(depth)
    assert len(few) <= 4 * 2**depth
    assert np.isclose(few.mean()[0], nodes.weights @ points[:, 0], rtol=0, atol=1e-9)
    assert np.isclose(few.covariance()[0, 0], np.cov(points[:, 0], aweights=nodes.weights, ddof=0))
    squares = nodes.weights @ np.exp(2 * points[:, 1:])
    np.testing.assert_allclose(few.weights @ np.exp(2 * few.points[:, 1:]), squares, rtol=1e-9)


def test_a_small_distant_mode_keeps_its_place_and_its_mass():
    points = 0.1 * np.random.default_rng(0).normal(size=(1000, 3))
    points[:20, 0] += 5
    few = Nodes.equal(points).condense(3)
    far = few.points[:, 0] > 2.5
    assert np.isclose(few.weights[far].sum(), 0.02)
    assert np.abs(few.points[:, 0] - 5 * far).max() < 0.5
