"""Settings with a latent f, against independent posteriors."""

import os
from pathlib import Path

import jax.numpy as jnp
import numpy as np
import numpyro.distributions as dist
import pandas as pd
import pytest
from scipy import special, stats
from sklearn.gaussian_process import GaussianProcessClassifier
from sklearn.gaussian_process.kernels import Matern

import hbgp
from hbgp.likelihoods import Bernoulli, Custom
from hbgp.solvers import LaplaceSolver
from hbgp.solvers.compression import merge_ties
from tests import oracles

GRID = np.linspace(-0.1, 1.1, 13)
SIGMAS = 4.5


def truth(t):
    return 1.5 * np.sin(6 * t)


def labels(n, seed=0):
    rng = np.random.default_rng(seed)
    x = rng.uniform(size=n)
    return x, (rng.uniform(size=n) < special.expit(truth(x))).astype(float)


def test_nuts_matches_importance_sampling_from_the_prior():
    """Few labels make the posterior far from Gaussian, and near enough to the prior."""
    x, y = labels(14)
    rng, points = np.random.default_rng(1), np.r_[x, GRID]
    log_a = np.repeat(stats.norm(np.log(2 / np.ptp(x)), 1).ppf((np.arange(200) + 0.5) / 200), 2000)
    log_amplitude = rng.normal(size=len(log_a))
    jitter = 1e-9 * np.eye(len(points))
    paths = np.vstack(
        [
            rng.normal(size=(2000, len(points)))
            @ np.linalg.cholesky(oracles.KERNELS["matern52"](points, points, a) + jitter).T
            for a in np.exp(log_a[::2000])
        ]
    )
    level = special.logit((y.sum() + 0.5) / (len(y) + 1)) + 3 * rng.normal(size=(len(paths), 1))
    f = level + np.exp(log_amplitude)[:, None] * paths
    weights = special.softmax(-np.logaddexp(0, (1 - 2 * y) * f[:, : len(x)]).sum(axis=1))
    values = np.column_stack([log_a, log_amplitude, special.expit(f[:, len(x) :])])
    mean = weights @ values
    sd = np.sqrt(weights @ (values - mean) ** 2)

    fit = hbgp.fit(x, y, likelihood="bernoulli", experts=1)
    draws, post = fit.to_arviz().posterior, fit.predict(GRID, "response")
    logs = np.log([draws[name].to_numpy().ravel() for name in ("a", "amplitude")])
    error = np.sqrt(1 / fit.summary().min_ess + weights @ weights)
    assert "noise_sd" not in draws
    assert np.abs((np.r_[logs.mean(axis=1), post.mean] - mean) / sd).max() < SIGMAS * error
    np.testing.assert_allclose(np.r_[logs.std(axis=1), post.sd], sd, rtol=SIGMAS * error)


@pytest.mark.skipif("HBGP_DATA_DIR" not in os.environ, reason="needs the public data")
def test_posteriordb_gp_pois_regr():
    folder = Path(os.environ["HBGP_DATA_DIR"], "posteriordb")
    table = pd.read_csv(folder / "gp_pois_regr_data.csv")
    reference = pd.read_csv(folder / "gp_pois_regr_summary.csv")
    priors = {"a": dist.InverseGamma(25.0, 4.0), "amplitude": dist.HalfNormal(2.0)}
    fit = hbgp.fit(table.x, table.k, likelihood="poisson", kernel="se", mean="zero", priors=priors)
    draws, post = fit.to_arviz().posterior, fit.predict(table.x)
    rho, alpha = 1 / draws["a"].to_numpy(), draws["amplitude"].to_numpy()
    error = np.sqrt(1 / fit.summary().min_ess + 1 / reference["ess_bulk"])
    gap = (np.r_[rho.mean(), alpha.mean(), post.mean] - reference["mean"]) / reference["sd"]
    assert (gap.abs() < SIGMAS * error).all()
    ratio = np.r_[rho.std(), alpha.std(), post.sd] / reference["sd"]
    assert (np.abs(ratio - 1) < SIGMAS * error).all()


def test_laplace_evidence_is_scikit_learns():
    x, y = labels(80)
    order = np.argsort(x)
    solver = LaplaceSolver(
        hbgp.kernels.Matern(1.5), merge_ties(x[order], y[order]), False, likelihood=Bernoulli()
    )
    ratios = np.array([0.1, 4.0, 400.0])
    expected = [
        GaussianProcessClassifier(ratio * Matern(1 / 3), optimizer=None)
        .fit(x[:, None], y)
        .log_marginal_likelihood_value_
        for ratio in ratios
    ]
    ours = -0.5 * solver.terms(np.array([3.0]), ratios[None])[0][0]
    np.testing.assert_allclose(ours, expected, atol=0.01)


def test_a_custom_normal_likelihood_is_gaussian_regression():
    rng = np.random.default_rng(0)
    x = rng.uniform(size=600).round(3)
    y = truth(x) + 0.7 * rng.normal(size=len(x))
    fixed = {"a": 3.0, "amplitude": 1.2}
    options = {"mean": "zero", "experts": 1, "adaptation": "fixed", "priors": fixed}
    fit = hbgp.fit(x, y, likelihood=Custom(lambda f: dist.Normal(f, 0.7)), **options)
    center, covariance = oracles.conditional(
        oracles.KERNELS["matern52"], x, y, GRID, *fixed.values(), 0.7, "zero"
    )
    sd, new = np.sqrt(np.diag(covariance)), fit.predict(GRID, "y")
    assert np.abs((fit.predict(GRID).mean - center) / sd).max() < 0.05
    np.testing.assert_allclose(new.sd, np.hypot(sd, 0.7), rtol=0.01)
    assert np.std((new.draws(500) - center) / new.sd) == pytest.approx(1, abs=0.05)


def test_a_custom_likelihood_is_sampled_like_the_built_in_one_and_reloads(tmp_path):
    rng = np.random.default_rng(0)
    x = np.repeat(np.linspace(0, 1, 20), 3)
    y = rng.poisson(np.exp(truth(x)))
    own = Custom(lambda f: dist.Poisson(jnp.exp(f)))
    fits = [hbgp.fit(x, y, likelihood=kind, mean="zero", experts=1) for kind in (own, "poisson")]
    ours, theirs = (fit.predict(GRID) for fit in fits)
    error = np.sqrt(sum(1 / fit.summary().min_ess for fit in fits))
    assert np.abs((ours.mean - theirs.mean) / theirs.sd).max() < SIGMAS * error

    fits[0].save(tmp_path / "fit.nc")
    with pytest.raises(hbgp.InputError, match="likelihood="):
        hbgp.load(tmp_path / "fit.nc")
    np.testing.assert_array_equal(hbgp.load(tmp_path / "fit.nc", own).predict(GRID).sd, ours.sd)


@pytest.mark.parametrize("link", ["bernoulli", "probit"])
def test_many_labels_compress_to_the_mode_of_all_rows(link):
    """With hyperparameters fixed, f's mode solves ``f = K score(f)`` at the rows themselves."""
    x, y = labels(3000)
    options = {"mean": "zero", "experts": 1, "priors": {"a": 3.0, "amplitude": 1.0}}
    post = hbgp.fit(x, y, likelihood=link, adaptation="fixed", **options).predict(x)
    knots = np.linspace(0, 1, 150)
    kernel = oracles.KERNELS["matern52"]
    root = np.linalg.cholesky(kernel(knots, knots, 3.0) + 1e-10 * np.eye(len(knots)))
    features, white = np.linalg.solve(root, kernel(knots, x, 3.0)).T, np.zeros(len(knots))
    law = stats.logistic if link == "bernoulli" else stats.norm
    for _ in range(25):  # Fisher scoring
        f = features @ white
        slope = law.pdf(f) / (law.cdf(f) * law.sf(f))
        information = features.T @ (features * (slope * law.pdf(f))[:, None]) + np.eye(len(knots))
        white += np.linalg.solve(information, features.T @ (slope * (y - law.cdf(f))) - white)
    assert np.abs((post.mean - features @ white) / post.sd).max() < 0.05


def test_exposure_recovers_the_rate_and_scales_the_count():
    rng = np.random.default_rng(0)
    x, exposure = rng.uniform(size=200), rng.choice([1, 10, 1000], 200)
    y = rng.poisson(exposure * np.exp(truth(x)))
    fit = hbgp.fit(x, y, likelihood="poisson", exposure=exposure, experts=2)
    rate = fit.predict(GRID[1:-1], "response")
    assert np.abs((rate.mean - np.exp(truth(GRID[1:-1]))) / rate.sd).max() < SIGMAS
    assert np.median(rate.sd / rate.mean) < 0.03
    once, twice = (fit.predict(GRID[1:-1], "y", exposure=size) for size in (50, 100))
    np.testing.assert_allclose([once.mean, twice.mean], [50 * rate.mean, 100 * rate.mean])
    np.testing.assert_allclose(twice.sd**2, twice.mean + (100 * rate.sd) ** 2)
    lower, upper = twice.interval(0.9)
    assert np.all(lower == np.round(lower))
    np.testing.assert_allclose(upper - lower, 3.29 * twice.sd, rtol=0.2)


@pytest.mark.parametrize(
    ("rule", "options"),
    [
        (lambda x: x > 0.5, {"adaptation": "quadrature", "experts": 4}),
        (lambda x: np.arange(len(x)) == 3, {"experts": 3}),
    ],
    ids=["separated", "one positive"],
)
def test_separation_and_one_class_cells(rule, options):
    x = np.random.default_rng(0).uniform(size=200)
    fit = hbgp.fit(x, rule(x), likelihood="bernoulli", **options)
    post = fit.predict(x, "response")
    assert np.isfinite(fit.predict(x).interval()).all()
    assert np.all((np.array(post.band()) > 0) & (np.array(post.band()) < 1))
    assert np.mean((post.mean > 0.5) == rule(x)) > 0.97


@pytest.mark.parametrize(
    ("likelihood", "y", "exposure", "words"),
    [
        ("bernoulli", [0, 1, 2, 1], None, "first 2 at row 2: each must be 0 or 1"),
        ("bernoulli", [-1, 1, -1, 1], None, "0 or 1"),
        ("poisson", [0, 1.5, 2, 1], None, "first 1.5 at row 1: each must be a count"),
        ("poisson", [0, -1, 2, 1], None, "a count"),
        ("poisson", [0, 1, 2, 1], [1, 0, 1, 1], "exposure must be positive, but row 1"),
        ("poisson", [0, 1, 2, 1], [1, 1], "exposure has 2"),
        ("poisson", None, None, "y is needed"),
        (Custom(lambda f: dist.Normal(f, np.ones(4))), [0, 1, 2, 1], None, "cannot vary by row"),
        (Custom(lambda f: f), [0, 1, 2, 1], None, "must return a NumPyro distribution"),
    ],
)
def test_observations_of_the_wrong_kind(likelihood, y, exposure, words):
    with pytest.raises(hbgp.InputError, match=words):
        hbgp.fit([1, 2, 3, 4], y, likelihood=likelihood, exposure=exposure)


@pytest.mark.parametrize(
    "family", [lambda f: dist.StudentT(4, f, 0.1), lambda f: dist.Laplace(f, 0.1)]
)
def test_a_robust_likelihood_finds_the_curve_despite_an_outlier(family):
    rng = np.random.default_rng(0)
    x = np.linspace(0, 1, 50)
    y = np.sin(6 * x) + 0.1 * rng.normal(size=50) + 5 * (np.arange(50) == 20)
    priors = {"a": 3.0, "amplitude": 3.0}
    fit = hbgp.fit(x, y, likelihood=Custom(family), priors=priors, adaptation="fixed", experts=1)
    assert np.abs(fit.predict(x).mean - np.sin(6 * x)).max() < 0.25


def test_a_custom_function_is_read_afresh_for_each_instance():
    x, sds = np.linspace(0, 1, 20), []
    options = {"priors": {"a": 1.0, "amplitude": 1.0}, "adaptation": "fixed", "experts": 1}

    def family(f):
        return dist.Normal(f, sds[-1])

    for sd in (0.1, 2.0):
        sds.append(sd)
        new = hbgp.fit(x, x, likelihood=Custom(family), **options).predict(0.5, "y")
        assert new.sd == pytest.approx(sd, rel=0.15)


def test_many_rows_of_a_custom_likelihood_are_binned_to_the_mode_of_all_rows():
    rng = np.random.default_rng(0)
    x = rng.uniform(size=1000)
    y = rng.poisson(5 * np.exp(truth(x)))
    model = {"mean": "zero", "experts": 1, "adaptation": "quadrature"}
    own = hbgp.fit(x, y, likelihood=Custom(lambda f: dist.Poisson(5 * jnp.exp(f))), **model)
    exact = hbgp.fit(x, y, likelihood="poisson", exposure=5, **model).predict(GRID)
    assert np.abs((own.predict(GRID).mean - exact.mean) / exact.sd).max() < 0.06


def test_the_probit_likelihood_is_scipys_far_into_the_tails():
    f, y = np.array([-200, -30, -8, -1, 0, 0.5, 9, 60.0]), np.array([[0.0], [0.3], [1.0]])
    value, slope, _ = Bernoulli("probit").derivatives(y, f)
    logs = special.log_ndtr([f, -f])
    ratios = np.exp(stats.norm.logpdf(f) - logs)
    np.testing.assert_allclose(value, y * logs[0] + (1 - y) * logs[1], rtol=1e-5, atol=1e-12)
    np.testing.assert_allclose(slope, y * ratios[0] - (1 - y) * ratios[1], rtol=1e-5, atol=1e-12)
