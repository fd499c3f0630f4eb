"""What every kernel must pass. A new kernel needs one line in `KERNELS`."""

import numpy as np
import pytest
from scipy.interpolate import make_smoothing_spline

import hbgp
from hbgp.kernels import IntegratedBrownian, Matern, SquaredExponential
from hbgp.solvers import DenseSolver, solver_for
from hbgp.solvers.compression import merge_ties
from tests import oracles

KERNELS = {
    SquaredExponential(): oracles.KERNELS["se"],
    Matern(0.5): oracles.KERNELS["matern12"],
    Matern(1.5): oracles.KERNELS["matern32"],
    Matern(2.5): oracles.KERNELS["matern52"],
    IntegratedBrownian(0): oracles.integrated_brownian(0.0, 0),
    IntegratedBrownian(1): oracles.integrated_brownian(0.0, 1),
    IntegratedBrownian(2, release=2.0): oracles.integrated_brownian(0.0, 2, 2.0),
    IntegratedBrownian(3, release=2.0): oracles.integrated_brownian(0.0, 3, 2.0),
}
PAIRS = [
    pytest.param(kernel, solver, id=f"{kernel}-{solver.__name__}")
    for kernel in KERNELS
    for solver in dict.fromkeys([DenseSolver, solver_for(kernel)])
]

rng = np.random.default_rng(0)
X = np.sort(rng.uniform(0.1, 1, 300).round(3))  # has ties, and needs more than one block
Y = 2 + np.sin(6 * X) + rng.normal(size=len(X))
GRID = np.sort(np.r_[np.linspace(-0.4, 1.4, 13), 0.0, X[7]])
A, RATIO = np.array([0.5, 4.0]), np.array([30.0, 0.7])


@pytest.mark.parametrize("kernel", KERNELS, ids=str)
def test_covariance_matches_its_formula(kernel):
    expected = KERNELS[kernel](GRID, X, 2.5)
    np.testing.assert_allclose(kernel.cov(GRID[:, None], X, 2.5), expected, rtol=1e-12, atol=1e-30)


@pytest.mark.parametrize("mean", ["zero", "constant"])
@pytest.mark.parametrize(("kernel", "kind"), PAIRS)
def test_evidence_and_moments_match_the_oracle(kernel, kind, mean):
    solver = kind(kernel, merge_ties(X, Y), mean == "constant")
    evidence = -0.5 * (
        np.sum(solver.terms(A, RATIO[:, None]), 0) + solver.freedom * np.log(2 * np.pi)
    )
    means, variances = solver.moments(A, RATIO, GRID)
    for i, hyperparameters in enumerate(zip(A, np.sqrt(RATIO), [1, 1], strict=True)):
        expected = oracles.log_evidence(KERNELS[kernel], X, Y, *hyperparameters, mean)
        center, covariance = oracles.conditional(
            KERNELS[kernel], X, Y, GRID, *hyperparameters, mean
        )
        assert evidence[i, 0] == pytest.approx(expected, abs=1e-7)
        np.testing.assert_allclose(means[i], center, atol=1e-7)
        np.testing.assert_allclose(variances[i], np.diag(covariance), rtol=1e-6)


@pytest.mark.parametrize(("kernel", "kind"), PAIRS)
def test_paths_have_the_posterior_covariance(kernel, kind):
    count, noise_sd = 2000, 0.5
    solver = kind(kernel, merge_ties(X[::5], Y[::5]), True)
    each = np.ones(count // 8)
    paths = solver.paths(2 * each, 4 * each, noise_sd * each, GRID, 8, np.random.default_rng(1))
    paths = paths.reshape(count, len(GRID))
    center, covariance = oracles.conditional(KERNELS[kernel], X[::5], Y[::5], GRID, 2, 1, noise_sd)
    sd = np.sqrt(np.diag(covariance))
    assert np.abs((paths.mean(axis=0) - center) / sd).max() < 4.5 / np.sqrt(count)
    error = (np.cov(paths.T) - covariance) / np.outer(sd, sd)
    assert np.abs(error).max() < 4.5 * np.sqrt(2 / count)


@pytest.mark.parametrize("kernel", [SquaredExponential(), Matern(0.5)], ids=str)
def test_dense_root_on_more_points_than_one_block(kernel):
    grid = np.linspace(-1, 2, 900)
    _, root = DenseSolver(kernel, merge_ties(X, Y), True).mean_and_root(9.0, 50.0, grid)
    _, covariance = oracles.conditional(KERNELS[kernel], X, Y, grid, 9.0, np.sqrt(50.0), 1.0)
    sd = np.sqrt(np.diag(covariance))
    assert np.abs((root.T @ root - covariance) / np.outer(sd, sd)).max() < 1e-6


def test_integrated_brownian_motion_is_the_smoothing_spline():
    x, first = np.unique(X, return_index=True)
    a, noise_sd = 3.0, 0.4
    priors = {"a": a, "amplitude": 1.0, "noise_sd": noise_sd}
    fit = hbgp.fit(x, Y[first], kernel=IntegratedBrownian(1, 1e5), priors=priors, experts=1)
    spline = make_smoothing_spline(x, Y[first], lam=noise_sd**2 / a**3)
    post = fit.predict(x)
    assert np.abs((post.mean - spline(x)) / post.sd).max() < 0.01


@pytest.mark.parametrize(
    "make", [lambda: Matern(2.0), lambda: IntegratedBrownian(4), lambda: IntegratedBrownian(1, 0)]
)
def test_bad_settings_are_refused(make):
    with pytest.raises(hbgp.InputError):
        make()
