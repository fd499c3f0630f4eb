"""The tabulated covariances, at distances and regularities that the conformance grid misses."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import special

from hbgp.kernels import Matern, PolynomialSeries, RiemannLiouville, SquaredExponential
from hbgp.kernels.profile import Profile
from tests.kernels import formulas

GAPS = np.r_[0.0, np.geomspace(1e-12, 1, 200)]


@settings(derandomize=True, max_examples=30, deadline=None)
@given(st.floats(0.01, 20))
def test_matern_is_the_bessel_function(nu):
    expected = formulas.matern(nu)(np.zeros(1), GAPS, 1000.0)[0]
    np.testing.assert_allclose(Matern(nu).cov(0.0, GAPS, 1000.0), expected, rtol=0, atol=1e-13)


def test_matern_tends_to_the_squared_exponential():
    expected = SquaredExponential().cov(0.0, GAPS, 20.0)
    np.testing.assert_allclose(Matern(1e9).cov(0.0, GAPS, 20.0), expected, rtol=0, atol=1e-9)


@settings(derandomize=True, max_examples=30, deadline=None)
@given(st.floats(0.05, 4.9))
def test_riemann_liouville_near_the_diagonal(alpha):
    x = 1 + np.geomspace(1e-6, 10, 8)
    expected = formulas.riemann_liouville(alpha, 1e-9)(np.ones(1), x, 1.0)[0]
    np.testing.assert_allclose(RiemannLiouville(alpha, 1e-9).cov(1.0, x, 1.0), expected, rtol=1e-9)


def test_the_series_of_inverse_squares_is_a_dilogarithm():
    angle = np.pi * GAPS
    expected = 2 * (np.exp(-0.5j * angle) * special.spence(1 - np.exp(1j * angle))).real
    np.testing.assert_allclose(PolynomialSeries(0.5).cov(0.0, GAPS, 1.0), expected, atol=2e-12)


def test_a_table_that_cannot_be_made_accurate_is_refused():
    with pytest.raises(ArithmeticError, match="tabulated only to"):
        Profile.of(lambda r: np.abs(r - 0.3), 1.0, 0.3)
