import os
from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np
import numpyro
import numpyro.distributions as dist
import pandas as pd
import pytest
from numpyro import handlers
from numpyro.diagnostics import effective_sample_size
from numpyro.infer import MCMC, NUTS, init_to_median
from scipy import stats

import hbgp
from hbgp.blocks import gaussian_process
from hbgp.kernels import SHORTHANDS
from tests import oracles

X = np.random.default_rng(0).uniform(5, 7, 150)
ONE_OF_EACH = {type(kernel): kernel for kernel in reversed([*SHORTHANDS.values()][1:])}.values()


@pytest.fixture(autouse=True)
def _double_precision():
    with jax.enable_x64(True):
        yield


def run_nuts(model):
    kernel = NUTS(model, target_accept_prob=0.95, init_strategy=init_to_median)
    mcmc = MCMC(kernel, num_warmup=500, num_samples=1500, progress_bar=False)
    mcmc.run(jax.random.key(0), extra_fields=["num_steps"])
    assert not mcmc.get_extra_fields()["diverging"].any()
    return jax.device_get(mcmc.get_samples()), float(mcmc.get_extra_fields()["num_steps"].mean())


def assert_moments(draws, mean, sd):
    """To 4.5 Monte Carlo errors, and 1% of the sd for the reference's own."""
    for values, expected in [(draws, mean), ((draws - mean) ** 2, sd**2)]:
        error = values.std(axis=0) * (4.5 / np.sqrt(effective_sample_size(values[None])) + 0.01)
        np.testing.assert_array_less(np.abs(values.mean(axis=0) - expected), error)


def implied_covariance(gp):
    """f is linear in the one normal site, so its covariance follows from the Jacobian."""

    def f(white):
        return handlers.substitute(gp.sample, {"f_white": white})()

    def covariance(zeros):
        site = handlers.trace(f).get_trace(zeros)["f_white"]
        root = jax.jacfwd(f)(zeros) @ site["fn"].scale_tril
        return root @ root.T

    return np.asarray(jax.jit(covariance)(np.zeros(len(gp.knots))))


@pytest.mark.parametrize("kernel", ONE_OF_EACH, ids=str)
def test_the_prior_is_the_kernel_whatever_the_precision(kernel):
    x, a = X[:40].round(1), {"a": 1.5} if kernel.has_scale else {}
    precision = np.geomspace(0.01, 1e4, 40)
    gp = gaussian_process(x, kernel, **a, amplitude=2.0, constant_sd=3.0, precision=precision)
    x = x - x.min()
    expected = 4 * kernel.bind(x.max()).cov(x[:, None], x, 1.5) + 9
    np.testing.assert_allclose(implied_covariance(gp), expected, rtol=1e-8)


def test_features_and_the_cubic_between_knots_give_the_covariance():
    gp = gaussian_process(X, "se", a=2.0, amplitude=1.0, knots=64)
    features, expected = jax.jit(gp.features)(), oracles.KERNELS["se"](X, X, 2.0)
    # Cubic interpolation is off by at most h⁴ max|k''''| / 24 in each argument.
    bound = 2 * (2.0 * 2 / 63) ** 4 * 3 / 24
    np.testing.assert_allclose(features @ features.T, expected, atol=bound)
    np.testing.assert_allclose(implied_covariance(gp), expected, atol=bound)


def test_precise_regression_matches_the_grid_oracle_in_short_trajectories():
    y = np.sin(4 * X) + 0.03 * np.random.default_rng(1).normal(size=len(X))
    x_new = np.array([7.4, 4.0, 5.31, 6.5, 7.05, 5.31])
    priors = {"a": dist.Gamma(4.0, 2.0), "amplitude": dist.LogNormal(0.0, 0.5)}
    gp = gaussian_process(X, "se", **priors, knots=40, precision=0.03**-2)
    samples, steps = run_nuts(lambda: numpyro.sample("y", dist.Normal(gp.sample(), 0.03), obs=y))
    priors = {"a": stats.gamma(4, scale=0.5), "amplitude": stats.lognorm(0.5), "noise_sd": 0.03}
    exact = oracles.grid_posterior(oracles.KERNELS["se"], X, y, x_new, priors, "zero", size=30)
    assert steps < 64
    assert_moments(gp.predict(samples, x_new), exact.mean, exact.sd)
    for name in ("a", "amplitude"):
        assert_moments(np.log(samples[f"f_{name}"]), *exact.log_moments(name))


@pytest.mark.skipif("HBGP_DATA_DIR" not in os.environ, reason="HBGP_DATA_DIR is unset")
def test_poisson_regression_matches_posteriordb():
    folder = Path(os.environ["HBGP_DATA_DIR"], "posteriordb")
    data = pd.read_csv(folder / "gp_pois_regr_data.csv")
    reference = pd.read_csv(folder / "gp_pois_regr_summary.csv")
    counts, priors = (
        data.k.to_numpy(),
        {"a": dist.InverseGamma(25, 4), "amplitude": dist.HalfNormal(2)},
    )
    gp = gaussian_process(data.x, "se", **priors, precision=counts)
    samples, _ = run_nuts(
        lambda: numpyro.sample("k", dist.Poisson(jnp.exp(gp.sample())), obs=counts)
    )
    draws = np.c_[1 / samples["f_a"], samples["f_amplitude"], gp.predict(samples, data.x)]
    assert_moments(draws, reference["mean"].to_numpy(), reference.sd.to_numpy())


def test_too_few_knots_are_measured_and_reported():
    gp = gaussian_process(X, "matern12", a=3.0, amplitude=2.0, knots=8)
    points = np.r_[np.linspace(X.min(), X.max(), 8), X]
    root = 2 * np.linalg.cholesky(
        oracles.KERNELS["matern12"](points, points, 3.0) + 1e-10 * np.eye(158)
    )
    paths = np.random.default_rng(2).normal(size=(2000, 158)) @ root.T
    cubic = np.sum(paths[:, gp.neighbours] * gp.weights, axis=-1)
    expected = np.std(paths[:, 8:] - cubic) / np.std(cubic)
    samples = {"f_knots": paths[:, :8].reshape(4, 500, 8)}
    assert gp.interpolation_error(samples) == pytest.approx(expected, rel=4.5 / np.sqrt(2 * 2000))
    with pytest.warns(hbgp.ConvergenceWarning, match="8 knots are too few"):
        gp.predict(samples, [6.0])


def test_defaults_sample_only_what_the_kernel_can_tell_apart():
    def sites(kernel):
        model = handlers.seed(gaussian_process(X, kernel, name="g").sample, 0)
        return set(handlers.trace(model).get_trace()) - {"g_white", "g_knots"}

    assert sites("se") == {"g_a", "g_amplitude"}
    assert sites("brownian") == {"g_a"}
    assert sites("truncated_series") == {"g_amplitude"}


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"x": [1.0, np.nan, 2.0, 3.0]}, "^x is missing or infinite in 1 "),
        ({"x": [1.0, 1.0, 1.0]}, "^x "),
        ({"x": np.ones((5, 2))}, "^x "),
        ({"kernel": "rbf"}, "kernel must be one of"),
        ({"kernel": "polynomial_series", "a": 2.0}, "no scale"),
        ({"a": dist.Normal()}, "negative"),
        ({"amplitude": -1.0}, "positive"),
        ({"constant_sd": -1.0}, "constant_sd"),
        ({"knots": 3}, "knots"),
        ({"precision": [1.0, 2.0]}, "precision"),
        ({"precision": np.nan}, "precision"),
    ],
)
def test_bad_arguments_are_refused(arguments, message):
    with pytest.raises(hbgp.InputError, match=message):
        gaussian_process(**{"x": X, **arguments})


def test_misuse_is_refused():
    gp = gaussian_process(X)
    with jax.enable_x64(False), pytest.raises(hbgp.InputError, match="enable_x64"):
        gp.sample()
    with pytest.raises(hbgp.InputError, match="f_knots"):
        gp.predict({"g_knots": np.zeros((9, 32))}, [6.0])
    with pytest.raises(hbgp.InputError, match="distinct points"):
        gp.predict({}, np.arange(5000))
