import numpy as np
import numpyro.distributions as dist
import pytest
from scipy import special, stats
from sklearn.gaussian_process.kernels import Matern

import hbgp
from hbgp.hyperpriors import ModelWeights
from tests import oracles

rng = np.random.default_rng(0)
X = rng.uniform(size=60)
Y = np.abs(X - 0.4) ** 0.7 + 0.03 * rng.normal(size=len(X))
GRID = np.linspace(0, 1, 9)
FIXED = {"a": 2.0, "amplitude": 0.4, "noise_sd": 0.03}


def matern(nu):
    return lambda s, t, a: Matern(1 / a, nu=nu)(s[:, None], t[:, None])


def log_evidences(values):
    return np.array([oracles.log_evidence(matern(nu), X, Y, *FIXED.values()) for nu in values])


@pytest.mark.parametrize("adaptation", ["nuts", "quadrature"])
def test_model_weights_give_the_brute_force_mixture(adaptation, tmp_path):
    values, mu = np.array([0.5, 1.5, 2.5]), np.array([500.0, 1.0, 2.0])
    log_a = stats.norm(1, 0.5).ppf((np.arange(150) + 0.5) / 150)
    cases = [(matern(nu), (a, 0.4, 0.03)) for nu in values for a in np.exp(log_a)]
    log_prior = np.repeat(np.log(mu) - 0.1 * len(X) ** (1 / (2 * values + 1)), len(log_a))
    weights = special.softmax(log_prior + [oracles.log_evidence(k, X, Y, *p) for k, p in cases])
    moments = [oracles.conditional(k, X, Y, GRID, *p) for k, p in cases]
    mean = weights @ [center for center, _ in moments]
    sd = np.sqrt(weights @ [np.diag(cov) + (center - mean) ** 2 for center, cov in moments])
    shares = weights.reshape(3, -1).sum(axis=1)
    assert np.sort(shares)[1] > 0.05

    priors = FIXED | {"a": dist.LogNormal(1.0, 0.5), "regularity": ModelWeights(values, mu, C=0.1)}
    hbgp.fit(X, Y, priors=priors, experts=1, adaptation=adaptation).save(tmp_path / "fit.nc")
    fit = hbgp.load(tmp_path / "fit.nc")
    drawn, post = fit.to_arviz().posterior["regularity"].to_numpy(), fit.predict(GRID)
    np.testing.assert_allclose([np.isclose(drawn, nu).mean() for nu in values], shares, atol=0.01)
    assert np.abs((post.mean - mean) / sd).max() < 0.03
    np.testing.assert_allclose(post.sd, sd, rtol=0.03)
    np.testing.assert_allclose(post.draws(2000).std(axis=0), sd, rtol=0.1)


def test_a_hyperprior_gives_the_brute_force_posterior():
    values = np.linspace(0.3, 4, 150)
    weights = special.softmax(log_evidences(values))
    mean = weights @ np.log(values)
    sd = np.sqrt(weights @ (np.log(values) - mean) ** 2)
    priors = FIXED | {"regularity": dist.Uniform(0.3, 4)}
    fit = hbgp.fit(X, Y, priors=priors, experts=1, adaptation="quadrature")
    drawn = np.log(fit.to_arviz().posterior["regularity"].to_numpy())
    assert (drawn.mean(), drawn.std()) == pytest.approx((mean, sd), abs=0.15 * sd)


def test_mmle_finds_the_best_regularity():
    priors = FIXED | {"regularity": dist.Uniform(0.3, 4)}
    fit = hbgp.fit(X, Y, priors=priors, experts=1, adaptation="mmle")
    best = log_evidences(np.linspace(0.3, 4, 150)).max()
    assert log_evidences(fit.quantiles("regularity", 0.5)[0])[0] > best - 0.05
