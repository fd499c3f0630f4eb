"""The references are themselves checked, against SciPy and scikit-learn."""

import numpy as np
import pytest
from scipy import interpolate, special, stats
from sklearn.gaussian_process import GaussianProcessRegressor
from sklearn.gaussian_process.kernels import Matern

from tests import oracles

RANDOM = np.random.default_rng(0)
X = np.sort(RANDOM.uniform(size=25))
Y = 2 + np.sin(6 * X) + 0.2 * RANDOM.normal(size=25)
NEW = np.linspace(-0.2, 1.2, 8)


@pytest.mark.parametrize(
    ("name", "nu"), [("matern12", 0.5), ("matern32", 1.5), ("matern52", 2.5), ("se", np.inf)]
)
def test_zero_mean_matches_scikit_learn(name, nu):
    peer = GaussianProcessRegressor(1.5**2 * Matern(1 / 4, nu=nu), alpha=0.2**2, optimizer=None)
    peer.fit(X[:, None], Y)
    kernel = oracles.KERNELS[name]
    evidence = oracles.log_evidence(kernel, X, Y, 4, 1.5, 0.2, "zero")
    assert evidence == pytest.approx(peer.log_marginal_likelihood_value_)
    moments = oracles.conditional(kernel, X, Y, NEW, 4, 1.5, 0.2, "zero")
    for ours, theirs in zip(moments, peer.predict(NEW[:, None], return_cov=True), strict=True):
        np.testing.assert_allclose(ours, theirs, atol=1e-9)


def test_flat_constant_is_the_limit_of_a_wide_normal():
    kernel, sd = oracles.KERNELS["matern32"], 1e3

    def wide(s, t, a):
        return kernel(s, t, a) + sd**2

    limit = oracles.log_evidence(wide, X, Y, 4, 1, 0.2, "zero") - stats.norm(0, sd).logpdf(0)
    assert oracles.log_evidence(kernel, X, Y, 4, 1, 0.2) == pytest.approx(limit, abs=1e-4)
    limits = oracles.conditional(wide, X, Y, NEW, 4, 1, 0.2, "zero")
    for ours, limit in zip(oracles.conditional(kernel, X, Y, NEW, 4, 1, 0.2), limits, strict=True):
        np.testing.assert_allclose(ours, limit, atol=1e-5)


def test_once_integrated_brownian_motion_gives_the_smoothing_spline():
    kernel = oracles.integrated_brownian(X[0], order=1, release=1e3)
    center, _ = oracles.conditional(kernel, X, Y, X, 3, 1, 0.2, "zero")
    spline = interpolate.make_smoothing_spline(X, Y, lam=0.2**2 / 3**3)
    np.testing.assert_allclose(center, spline(X), atol=1e-5)


@pytest.mark.parametrize("mean", ["constant", "zero"])
def test_grid_equals_a_loop_over_its_cells(mean):
    kernel, priors = oracles.KERNELS["se"], dict.fromkeys(oracles.NAMES, stats.gamma(2))
    ranges = {"a": (2, 6), "amplitude": (1, 3), "noise_sd": (0.15, 0.3)}
    grid = oracles.grid_posterior(kernel, X, Y, NEW, priors, mean, ranges, size=4, zooms=0)
    cells = np.exp(np.meshgrid(*grid.logs.values(), indexing="ij")).reshape(3, -1).T
    evidence = [oracles.log_evidence(kernel, X, Y, *cell, mean) for cell in cells]
    weights = special.softmax(evidence + np.log(cells * stats.gamma(2).pdf(cells)).sum(axis=1))
    moments = [oracles.conditional(kernel, X, Y, NEW, *cell, mean) for cell in cells]
    second = weights @ [center**2 + np.diag(covariance) for center, covariance in moments]
    np.testing.assert_allclose(grid.weights.ravel(), weights, rtol=1e-8)
    np.testing.assert_allclose(grid.mean, weights @ [center for center, _ in moments], rtol=1e-8)
    np.testing.assert_allclose(grid.sd**2 + grid.mean**2, second, rtol=1e-8)
