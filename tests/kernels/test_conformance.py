"""What every kernel must pass. A new kernel needs one line in `KERNELS`."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from scipy.interpolate import make_smoothing_spline

import hbgp
from hbgp.kernels import (
    SHORTHANDS,
    ExponentialSeries,
    FractionalBrownian,
    IntegratedBrownian,
    Matern,
    PolynomialSeries,
    RiemannLiouville,
    SquaredExponential,
    TruncatedSeries,
)
from hbgp.solvers import DenseSolver, solver_for
from hbgp.solvers.compression import merge_ties
from tests import oracles
from tests.kernels import formulas

KERNELS = {
    SquaredExponential(): oracles.KERNELS["se"],
    Matern(0.5): oracles.KERNELS["matern12"],
    Matern(1.5): oracles.KERNELS["matern32"],
    Matern(2.5): oracles.KERNELS["matern52"],
    Matern(3.5): formulas.matern(3.5),
    Matern(0.3): formulas.matern(0.3),
    Matern(2): formulas.matern(2),
    Matern(10): formulas.matern(10),
    IntegratedBrownian(0): oracles.integrated_brownian(0.0, 0),
    IntegratedBrownian(1): oracles.integrated_brownian(0.0, 1),
    IntegratedBrownian(2, release=2.0): oracles.integrated_brownian(0.0, 2, 2.0),
    IntegratedBrownian(3, release=2.0): oracles.integrated_brownian(0.0, 3, 2.0),
    FractionalBrownian(0.2): formulas.fractional_brownian(0.2),
    FractionalBrownian(0.75, 1, 1.0): formulas.fractional_brownian(0.75, 1, 1.0),
    FractionalBrownian(0.3, 2, 1.0): formulas.fractional_brownian(0.3, 2, 1.0),
    FractionalBrownian(0.6, 3, 1.0): formulas.fractional_brownian(0.6, 3, 1.0),
    RiemannLiouville(0.3): formulas.riemann_liouville(0.3),
    RiemannLiouville(1.0, 1.0): formulas.riemann_liouville(1.0, 1.0),
    RiemannLiouville(2.7, 1.0): formulas.riemann_liouville(2.7, 1.0),
    ExponentialSeries(length=1.2): formulas.exponential_series(1.2),
    PolynomialSeries(0.3, length=1.2): formulas.polynomial_series(0.3, 1.2),
    PolynomialSeries(2.0): formulas.polynomial_series(2.0, 1.0),
    TruncatedSeries(1.0, 7, length=1.2): formulas.truncated_series(1.0, 7, 1.2),
}
ONE_OF_EACH = {type(kernel): kernel for kernel in reversed([*SHORTHANDS.values()][1:])}.values()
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


def matrix(kernel):
    """The covariance as the oracles take it. The first test holds it to its formula."""
    return lambda s, t, a: kernel.cov(s[:, None], t, a)


@pytest.mark.parametrize("kernel", KERNELS, ids=str)
def test_covariance_matches_its_formula(kernel):
    expected = KERNELS[kernel](GRID, GRID, 2.5)
    np.testing.assert_allclose(matrix(kernel)(GRID, GRID, 2.5), expected, rtol=1e-12, atol=1e-13)


def test_every_kind_of_kernel_is_tested():
    assert set(map(type, KERNELS)) == set(map(type, ONE_OF_EACH))


@pytest.mark.parametrize("kernel", KERNELS, ids=str)
def test_jax_gives_the_same_covariance_and_its_slope(kernel):
    def cov(a):
        return matrix(kernel)(jnp.asarray(GRID), jnp.asarray(GRID), a)

    with jax.enable_x64(True):
        value, slope = jax.jit(lambda a: jax.jvp(cov, (a,), (1.0,)))(2.5)
    below, at, above = kernel.cov(GRID[:, None], GRID, 2.5 + np.c_[[-1e-5, 0, 1e-5]][:, None])
    np.testing.assert_allclose(value, at, rtol=1e-12, atol=1e-13)
    np.testing.assert_allclose(slope, (above - below) / 2e-5, rtol=1e-6, atol=1e-8)
    assert np.any(slope) == kernel.has_scale


@pytest.mark.parametrize("mean", ["zero", "constant"])
@pytest.mark.parametrize(("kernel", "kind"), PAIRS)
def test_evidence_and_moments_match_the_oracle(kernel, kind, mean):
    solver = kind(kernel, merge_ties(X, Y), mean == "constant")
    evidence = -0.5 * (
        np.sum(solver.terms(A, RATIO[:, None]), 0) + solver.freedom * np.log(2 * np.pi)
    )
    means, variances = solver.moments(A, RATIO, GRID)
    for i, hyperparameters in enumerate(zip(A, np.sqrt(RATIO), [1, 1], strict=True)):
        expected = oracles.log_evidence(matrix(kernel), X, Y, *hyperparameters, mean)
        center, covariance = oracles.conditional(matrix(kernel), X, Y, GRID, *hyperparameters, mean)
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
    center, covariance = oracles.conditional(matrix(kernel), X[::5], Y[::5], GRID, 2, 1, noise_sd)
    sd = np.sqrt(np.diag(covariance))
    assert np.abs((paths.mean(axis=0) - center) / sd).max() < 4.5 / np.sqrt(count)
    error = (np.cov(paths.T) - covariance) / np.outer(sd, sd)
    assert np.abs(error).max() < 4.5 * np.sqrt(2 / count)


@pytest.mark.parametrize("kernel", [SquaredExponential(), Matern(0.5)], ids=str)
def test_dense_root_on_more_points_than_one_block(kernel):
    grid = np.linspace(-1, 2, 900)
    _, root = DenseSolver(kernel, merge_ties(X, Y), True).mean_and_root(9.0, 50.0, grid)
    _, covariance = oracles.conditional(matrix(kernel), X, Y, grid, 9.0, np.sqrt(50.0), 1.0)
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


@pytest.mark.parametrize("kernel", KERNELS, ids=str)
def test_the_sd_does_not_shrink_away_from_the_data(kernel):
    solver, away = solver_for(kernel)(kernel, merge_ties(X, Y), True), np.geomspace(0.3, 100, 40)
    mean, variance = solver.moments(A, RATIO, np.r_[-away[::-1], 1 + away])
    assert np.isfinite(mean).all()
    for side in (variance[:, 39::-1], variance[:, 40:]):
        # A stationary kernel's overshoots a little before it settles, as the constant is unknown.
        assert (side > 0.9 * np.maximum.accumulate(side, axis=1)).all()


def test_the_largest_markov_form_interpolates_noise_free_data():
    kernel = Matern(3.5)
    x, between = np.linspace(0, 1, 400), np.linspace(0.011, 0.99, 50)
    solver = solver_for(kernel)(kernel, merge_ties(x, np.sin(6 * x)), True)
    mean, variance = solver.moments(np.array([0.3, 3, 30]), np.full(3, 1e16), between)
    assert np.abs(mean - np.sin(6 * between)).max() < 1e-6
    assert (variance > 0).all()


@pytest.mark.parametrize("kernel", ONE_OF_EACH, ids=str)
def test_a_fit_finds_the_curve_and_is_saved_with_its_kernel(kernel, tmp_path):
    def truth(x):
        return np.sin(6 * x)

    y = truth(X) + 0.2 * (Y - 2 - truth(X))
    fit = hbgp.fit(50 + 30 * X, y, kernel=kernel, adaptation="quadrature", experts=1)
    post = fit.predict(50 + 30 * X)
    assert np.sqrt(np.mean((post.mean - truth(X)) ** 2)) < 0.2 / 2
    fit.save(tmp_path / "fit.nc")
    np.testing.assert_allclose(hbgp.load(tmp_path / "fit.nc").predict(50 + 30 * X).sd, post.sd)


def test_a_stated_length_wins_over_the_range_of_x():
    assert TruncatedSeries(2.0, 5).bind(3.0) == TruncatedSeries(2.0, 5, length=3.0)
    assert ExponentialSeries(length=5.0).bind(3.0).length == 5.0
    assert Matern().bind(3.0) == Matern()


@pytest.mark.parametrize(
    ("kernel", "expected"),
    [
        (Matern(), Matern(0.4)),
        (FractionalBrownian(0.9, 1, 2.0), FractionalBrownian(0.4, 1, 2.0)),
        (RiemannLiouville(2.0, 3.0), RiemannLiouville(0.4, 3.0)),
        (TruncatedSeries(1.0, 5, length=2.0), TruncatedSeries(0.4, 5, length=2.0)),
    ],
)
def test_the_regularity_varies_within_its_range(kernel, expected):
    assert kernel.with_regularity(0.4) == expected
    for end in kernel.regularity_range:
        with pytest.raises(hbgp.InputError, match=type(kernel).__name__):
            kernel.with_regularity(end)


def test_oracle_scales_are_those_of_the_sources():
    # The slides rescale Brownian motion by 1 / c, with c = n^((2β - 1) / (2β + 1)).
    for kernel in (IntegratedBrownian(0), FractionalBrownian(0.5), RiemannLiouville(0.5)):
        assert kernel.oracle_scale(1.0, 1000) == pytest.approx(0.1)
    assert FractionalBrownian(0.25, 1).oracle_scale(1.25, 1000) == 1
    assert ExponentialSeries().oracle_scale(1.0, 1000) == pytest.approx(10 / np.log(1000))


@pytest.mark.parametrize(
    "make",
    [
        lambda: Matern("2"),
        lambda: IntegratedBrownian(4),
        lambda: IntegratedBrownian(1, 0),
        lambda: FractionalBrownian(0.5, 0.5),
        lambda: RiemannLiouville(1, np.nan),
        lambda: ExponentialSeries(length=-1),
        lambda: TruncatedSeries(terms=0),
        lambda: SquaredExponential().with_regularity(1.0),
        lambda: PolynomialSeries().oracle_scale(1.0, 100),
    ],
)
def test_bad_settings_are_refused(make):
    with pytest.raises(hbgp.InputError):
        make()
