"""Several inputs, against dense NumPy references."""

import numpy as np
import numpyro.distributions as dist
import pytest
from scipy.optimize import minimize_scalar
from scipy.spatial.distance import cdist

import hbgp
from hbgp.evidence.exact import Evidence
from hbgp.kernels.lifted import Radial
from hbgp.solvers.batched import BatchedSolver, Points
from hbgp.surface.survey import _misfit
from tests import oracles

RNG = np.random.default_rng(0)
X, NEW = RNG.uniform(size=(60, 2)), RNG.uniform(-0.2, 1.2, (25, 2))
Y = np.sin(4 * X[:, 0]) * X[:, 1] + 0.1 * RNG.normal(size=60)
FIXED = {"a": 2.0, "amplitude": 0.8, "noise_sd": 0.1}


def radial(name, scales=1.0):
    def kernel(s, t, a):
        gaps = cdist(s * scales, t * scales)
        return oracles.KERNELS[name](gaps.ravel(), np.zeros(1), a).reshape(gaps.shape)

    return kernel


def assert_conditional(posterior, kernel, x=X, y=Y, new=NEW, mean="constant", **values):
    center, covariance = oracles.conditional(kernel, x, y, new, **FIXED | values, mean=mean)
    np.testing.assert_allclose(posterior.mean, center, atol=1e-6)
    np.testing.assert_allclose(posterior.sd, np.sqrt(covariance.diagonal()), atol=1e-6)
    return covariance


@pytest.mark.parametrize(
    ("name", "mean", "scales"), [("se", "constant", "auto"), ("matern32", "zero", [3.0, 0.5])]
)
def test_fixed_hyperparameters_give_the_textbook_posterior(name, mean, scales):
    posterior = hbgp.fit(X, Y, kernel=name, priors=FIXED, mean=mean, scales=scales).predict(NEW)
    kernel = radial(name, 1.0 if scales == "auto" else np.array(scales))
    covariance = assert_conditional(posterior, kernel, mean=mean)
    sd, count = np.sqrt(covariance.diagonal()), 20_000
    errors = (np.cov(posterior.draws(count).T) - covariance) / np.outer(sd, sd)
    assert np.abs(errors).max() < 5 * np.sqrt(2 / count)


def test_a_series_prior_is_the_tensor_product_of_its_bases():
    x = np.vstack([[0, 0], [1, 1], X[2:]])

    def kernel(s, t, a):
        i = np.arange(1, 400)
        variances = np.exp(-i / a) / a

        def basis(u):
            return np.sqrt(2 * variances) * np.cos(np.pi * (i - 0.5) * u[:, None])

        return np.prod([basis(s[:, j]) @ basis(t[:, j]).T for j in (0, 1)], axis=0)

    fit = hbgp.fit(x, Y, kernel="exponential_series", priors=FIXED)
    assert_conditional(fit.predict(X[:9] ** 2), kernel, x, new=X[:9] ** 2)


def test_the_sphere_measures_chords_across_the_date_line():
    x, new = (np.c_[(175 + 10 * v[:, 0] + 180) % 360 - 180, 60 + 8 * v[:, 1]] for v in (X, NEW))

    def kernel(s, t, a):
        (lon1, lat1), (lon2, lat2) = np.radians(s).T[:, :, None], np.radians(t).T[:, None]
        along, across = np.sin((lat1 - lat2) / 2) ** 2, np.sin((lon1 - lon2) / 2) ** 2
        haversine = along + np.cos(lat1) * np.cos(lat2) * across
        return np.exp(-((a * 2 * 6371.0088) ** 2) * haversine / 2)

    fit = hbgp.fit(x, Y, kernel="se", priors=FIXED | {"a": 0.003}, geometry="sphere")
    assert_conditional(fit.predict(new), kernel, x, new=new, a=0.003)


def test_the_evidence_of_weighted_blocks_is_the_sum_of_the_exact_ones():
    x, y = np.vstack([X, X[:10]]), np.r_[Y, Y[:10] + 0.2]
    merged = np.r_[Y[:10] + 0.1, Y[10:]]
    points = Points(X, np.r_[np.full(10, 2.0), np.ones(50)], merged, 10 * 2 * 0.1**2, 70)
    solver = BatchedSolver(Radial(hbgp.kernels.Matern(0.5)), points, True, starts=(25,))
    values = np.array([[2.0, 0.8, 0.1], [0.3, 5.0, 0.002], [20.0, 0.05, 1.0]])
    blocks = np.r_[:25, 60:70], np.r_[25:60]
    expected = [
        sum(oracles.log_evidence(radial("matern12"), x[rows], y[rows], *one) for rows in blocks)
        for one in values
    ]
    np.testing.assert_allclose(Evidence((solver,), 0.0)(np.log(values)), expected, rtol=1e-5)


@pytest.mark.parametrize("adaptation", ["nuts", "quadrature"])
def test_the_posterior_of_a_matches_a_dense_grid(adaptation):
    priors = FIXED | {"a": dist.Gamma(2, 0.5)}
    fit = hbgp.fit(X, Y, kernel="se", priors=priors, adaptation=adaptation)
    a = np.linspace(0.3, 8, 300)
    log_density = [oracles.log_evidence(radial("se"), X, Y, one, 0.8, 0.1) for one in a]
    weights = np.exp(log_density + np.log(a) - a / 2)
    mean = np.average(a, weights=weights)
    sd = np.sqrt(np.average((a - mean) ** 2, weights=weights))
    draws = fit.to_arviz().posterior["a"].to_numpy()
    # The diagnostics require 400 effective draws.
    assert abs(draws.mean() - mean) < 4 * sd / np.sqrt(400)
    assert abs(draws.std() / sd - 1) < 4 / np.sqrt(2 * 400)


def test_the_surveys_slopes_are_those_of_the_profiled_evidence():
    def misfit(matrix, ratio):
        def kernel(s, t, a):
            return radial("matern32")(s @ matrix, t @ matrix, a)

        def negative(log_sd):
            sd = np.exp(log_sd)
            return -oracles.log_evidence(kernel, X, Y, 1.0, sd * ratio**0.5, sd)

        return minimize_scalar(negative, (-3, -1), tol=1e-12).fun

    matrix, step = np.array([[2.0, 0.4], [-0.3, 1.0]]), 1e-4
    block = [np.array([v]) for v in (X, Y, np.ones(60), 59.0, 0.0, 1.0)]
    _, (by_matrix,), (by_ratio,), _ = _misfit(hbgp.kernels.Matern(1.5), *block, matrix, 30.0)
    for shift in step * np.eye(4).reshape(4, 2, 2):
        change = (misfit(matrix + shift, 30.0) - misfit(matrix - shift, 30.0)) / 2
        assert np.sum(by_matrix * shift) == pytest.approx(change, rel=1e-4)
    change = (misfit(matrix, 30 * np.exp(step)) - misfit(matrix, 30 * np.exp(-step))) / 2
    assert by_ratio * step == pytest.approx(change, rel=1e-4)


@pytest.fixture(scope="module")
def gap():
    """3,000 noisy rows round a hole, fitted in tiles, and the one exact GP of them all."""
    rng = np.random.default_rng(1)
    x = rng.uniform(size=(5000, 2))
    x = x[np.hypot(*(x - 0.5).T) > 0.3][:3000]
    y = np.sin(5 * x[:, 0]) * np.cos(3 * x[:, 1]) + 0.5 * rng.normal(size=len(x))
    new, values = rng.uniform(size=(300, 2)), {"a": 3.0, "amplitude": 1.0, "noise_sd": 0.5}
    fit = hbgp.fit(x, y, kernel="matern52", priors=values)
    assert "tile" in fit.summary().facts["experts"]
    return fit, new, oracles.conditional(radial("matern52"), x, y, new, **values)


def test_tiles_with_the_coarse_level_are_close_to_the_one_exact_gp(gap):
    fit, new, (mean, covariance) = gap
    posterior, sd = fit.predict(new), np.sqrt(covariance.diagonal())
    assert np.sqrt(np.mean(((posterior.mean - mean) / sd) ** 2)) < 0.25
    assert np.all((posterior.sd > 0.97 * sd) & (posterior.sd < 1.2 * sd))


def test_paths_carry_the_uncertainty_that_tiles_share_across_a_gap(gap):
    fit, new, (_, covariance) = gap
    posterior, hole, count = fit.predict(new), np.hypot(*(new - 0.5).T) < 0.25, 4000
    paths, exact = posterior.draws(count), np.sqrt(covariance[np.ix_(hole, hole)].mean())
    assert paths[:, hole].mean(axis=1).std() == pytest.approx(exact, rel=0.12)
    assert np.abs((paths.mean(axis=0) - posterior.mean) / posterior.sd).max() < 5 / np.sqrt(count)
    np.testing.assert_allclose(paths.std(axis=0), posterior.sd, rtol=0.08)


def test_seams_are_continuous(gap):
    line = np.linspace([0.02, 0.1], [0.98, 0.8], 2001)
    posterior = gap[0].predict(line)
    for values in posterior.mean, posterior.sd, *posterior.draws(2):
        assert np.abs(np.diff(values, 2)).max() < 0.05 * posterior.sd.min()


def test_a_prediction_does_not_depend_on_the_others_asked_for(gap):
    fit, new, _ = gap
    together, alone = fit.predict(np.vstack([new, 5 * new])), fit.predict(new[7])
    np.testing.assert_allclose([alone.mean, alone.sd], [together.mean[7:8], together.sd[7:8]], 1e-8)
