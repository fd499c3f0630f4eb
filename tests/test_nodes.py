import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st

from hbgp.nodes import Nodes


@settings(derandomize=True, max_examples=40, deadline=None)
@given(seed=st.integers(0, 2**32), depth=st.integers(0, 5), fixed=st.booleans())
def test_condensing_keeps_the_mean_and_the_covariance(seed, depth, fixed):
    rng = np.random.default_rng(seed)
    points = rng.gamma(2, size=(500, 3)) @ rng.normal(size=(3, 3)) * [1, not fixed, 1]
    nodes = Nodes(points, rng.dirichlet(np.ones(500)))
    few = nodes.condense(depth)
    assert len(few) <= 4 * 2**depth
    np.testing.assert_allclose(few.mean(), nodes.weights @ points, atol=1e-9)
    expected = np.cov(points.T, aweights=nodes.weights, ddof=0)
    np.testing.assert_allclose(few.covariance(), expected, atol=1e-9)


def test_a_small_distant_mode_keeps_its_place_and_its_mass():
    points = 0.1 * np.random.default_rng(0).normal(size=(1000, 3))
    points[:20, 0] += 5
    few = Nodes.equal(points).condense(3)
    far = few.points[:, 0] > 2.5
    assert np.isclose(few.weights[far].sum(), 0.02)
    assert np.abs(few.points[:, 0] - 5 * far).max() < 0.5
