"""One expert against the brute-force posterior, posteriordb and scikit-learn."""

import os
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path

import numpy as np
import numpyro.distributions as dist
import pandas as pd
import pytest
from scipy import stats
from sklearn.gaussian_process import GaussianProcessRegressor
from sklearn.gaussian_process.kernels import ConstantKernel, Matern, WhiteKernel

import hbgp
from hbgp import hyperpriors
from tests import oracles

# One shape for every run, because each new one compiles NUTS again.
SAMPLING = {"chains": 4, "warmup": 500, "draws": 2000}
PROBABILITIES = np.array([0.025, 0.1, 0.3, 0.5, 0.7, 0.9, 0.975])
NEW = np.linspace(-0.1, 1.1, 25)
# Some 1,000 comparisons are made, so a right answer fails one with probability below 0.01.
SIGMAS = 4.5
# What the two grids may differ by: in probability for a quantile, in posterior sds for f.
GRID_ERROR = 0.01
# The accuracy that docs/methods.md states for quadrature, in the same two units.
QUANTILE_ACCURACY, MOMENT_ACCURACY = 0.025, 0.03
LOG_NORMALS = {"a": (10, 1.5), "amplitude": (1, 1), "noise_sd": (0.2, 1.5)}


@dataclass(frozen=True)
class Case:
    """A data set and a model. Each entry of `priors` is (for hbgp, for the oracle)."""

    kernel: str = "matern52"
    mean: str = "constant"
    n: int = 60
    noise_sd: float = 0.2
    truth: object = lambda x: 1 + np.sin(5 * x)
    span: float = 1.0
    priors: dict = field(default_factory=dict)
    ranges: dict = field(default_factory=dict)
    size: tuple = (70, 70, 50)


def rate_adaptive(p, D, n, span):
    """g for once-integrated Brownian motion and one expert: (a span)^q is a gamma variable."""
    q, rate = 1.5 / 2, D * n ** (1 / 4)
    return stats.gengamma((p + 1) / q, q, scale=rate ** (-1 / q) / span)


CASES = {
    **{
        f"{kernel}-{mean}": Case(kernel, mean)
        for kernel in oracles.KERNELS
        for mean in ("constant", "zero")
    },
    **{
        f"brownian-{mean}": Case("integrated_brownian", mean, priors={"amplitude": (0.7, 0.7)})
        for mean in ("constant", "zero")
    },
    "precise-se": Case("se", n=150, noise_sd=0.001, size=(70, 100, 40)),
    "precise-matern52": Case(n=150, noise_sd=0.001, size=(90, 120, 40)),
    "few-rows": Case(n=6),
    # The ripple is as likely to be signal as noise; the valley between is 7 and 28 nats deep.
    "two-modes-near": Case(
        "se",
        n=100,
        noise_sd=0.1,
        truth=lambda x: np.sin(5 * x) + 0.119 * np.sin(40 * x),
        size=(120, 60, 50),
    ),
    "two-modes-far": Case(
        "se",
        n=200,
        noise_sd=0.1,
        truth=lambda x: np.sin(5 * x) + 0.1406 * np.sin(90 * x),
        size=(200, 60, 50),
    ),
    "truncated-gamma": Case(
        priors={"a": (hyperpriors.Gamma(2, 0.1, low=3, high=6), stats.gamma(2, scale=10))},
        ranges={"a": (3, 6)},
    ),
    "truncated-inverse-gamma": Case(
        priors={"a": (hyperpriors.InverseGamma(3, 8, low=0.5, high=2), stats.invgamma(3, scale=8))},
        ranges={"a": (0.5, 2)},
    ),
    "truncated-exponential": Case(
        priors={"a": (hyperpriors.Exponential(0.5, low=4), stats.expon(4, 2))}
    ),
    "fixed-a": Case(priors={"a": (3.0, 3.0)}),
    "fixed-noise": Case(priors={"noise_sd": (0.25, 0.25)}),
    "rate-adaptive": Case(
        "integrated_brownian",
        span=20.0,
        priors={
            "a": (hyperpriors.RateAdaptive(p=1, D=0.5), rate_adaptive(1, 0.5, 60, 20.0)),
            "amplitude": (0.7, 0.7),
        },
    ),
}


@cache
def data(name):
    case, random = CASES[name], np.random.default_rng(0)
    x = random.uniform(size=case.n)
    y = case.truth(x) + case.noise_sd * random.normal(size=case.n)
    if case.span != 1:
        x = case.span * (x - x.min()) / np.ptp(x)
    return x, y, case.span * NEW


def priors(name, side):
    pairs = {
        key: (dist.LogNormal(np.log(median), sd), stats.lognorm(sd, scale=median))
        for key, (median, sd) in LOG_NORMALS.items()
    }
    return {key: pair[side] for key, pair in (pairs | CASES[name].priors).items()}


@cache
def brute_force(name):
    case, (x, y, new) = CASES[name], data(name)
    kernel = oracles.KERNELS.get(case.kernel) or oracles.integrated_brownian(x.min())
    return oracles.grid_posterior(
        kernel, x, y, new, priors(name, 1), case.mean, case.ranges, case.size, zooms=1
    )


@cache
def fitted(name, adaptation):
    case, (x, y, _) = CASES[name], data(name)
    model = {"kernel": case.kernel, "mean": case.mean, "priors": priors(name, 0)}
    return hbgp.fit(x, y, **model, adaptation=adaptation, experts=1, **SAMPLING)


def effective_size(fit):
    """The smallest ESS; infinite without sampling."""
    return np.nan_to_num(fit.summary().min_ess, nan=np.inf)


def probability_tolerance(probabilities, ess):
    if ess == np.inf:
        return np.full(len(probabilities), QUANTILE_ACCURACY)
    return GRID_ERROR + SIGMAS * np.sqrt(probabilities * (1 - probabilities) / ess)


def assert_same_moments(ours, theirs, ess):
    error = np.abs(ours.mean - theirs.mean) / theirs.sd
    floor = MOMENT_ACCURACY if ess == np.inf else GRID_ERROR
    np.testing.assert_array_less(error, floor + SIGMAS / np.sqrt(ess))
    np.testing.assert_allclose(ours.sd, theirs.sd, rtol=floor + SIGMAS / np.sqrt(2 * ess))


@pytest.mark.parametrize("adaptation", ["nuts", "quadrature"])
@pytest.mark.parametrize("name", CASES)
def test_posterior_matches_brute_force(name, adaptation):
    fit, exact = fitted(name, adaptation), brute_force(name)
    ess = effective_size(fit)
    assert fit.summary().ok
    assert ess > 400
    for key, logs in exact.logs.items():
        quantiles = fit.quantiles(key, PROBABILITIES)[:, 0]
        if len(logs) == 1:
            np.testing.assert_allclose(quantiles, np.exp(logs[0]))
        else:
            error = np.abs(exact.cdf(key, quantiles) - PROBABILITIES)
            np.testing.assert_array_less(error, probability_tolerance(PROBABILITIES, ess), key)
    assert_same_moments(fit.predict(data(name)[2]), exact, ess)


@pytest.mark.parametrize(("name", "valley"), [("two-modes-near", 8.7), ("two-modes-far", 20)])
def test_two_mode_cases_have_two_modes_of_comparable_mass(name, valley):
    exact = brute_force(name)
    below, above = exact.cdf("a", [valley / 1.1, valley * 1.1])
    assert 0.3 < below <= above < 0.7
    assert above - below < 0.002


@pytest.mark.parametrize("name", ["matern52-constant", "two-modes-near"])
def test_paths_and_intervals_follow_the_mixture(name):
    """Against paths drawn by the oracle: first a cell of the grid, then f given that cell."""
    (x, y, new), exact, random = data(name), brute_force(name), np.random.default_rng(1)
    kernel, count = oracles.KERNELS[CASES[name].kernel], 3000
    cells = np.unravel_index(
        random.choice(exact.weights.size, count, p=exact.weights.ravel()), exact.weights.shape
    )
    values = np.exp([logs[cell] for logs, cell in zip(exact.logs.values(), cells, strict=True)]).T
    moments = [oracles.conditional(kernel, x, y, new, *value) for value in values]
    theirs = np.array([random.multivariate_normal(*pair, method="eigh") for pair in moments])
    post = fitted(name, "quadrature").predict(new)
    ours = post.draws(count, seed=2)
    for statistic in (
        lambda f: f[:, 0],
        lambda f: f[:, 12],
        lambda f: np.abs(np.diff(f[:, 3:-3], 2)).sum(axis=1),
    ):
        assert stats.ks_2samp(statistic(ours), statistic(theirs)).pvalue > 1e-4
    centers = np.array([center for center, _ in moments])
    sds = np.sqrt([np.diag(covariance) for _, covariance in moments])
    for bound, probability in zip(post.interval(0.9), (0.05, 0.95), strict=True):
        mass = stats.norm.cdf(bound, centers, sds)
        tolerance = GRID_ERROR / 5 + SIGMAS * mass.std(axis=0) / np.sqrt(count)
        np.testing.assert_array_less(np.abs(mass.mean(axis=0) - probability), tolerance)


def test_nuts_and_quadrature_agree_over_several_experts():
    random = np.random.default_rng(0)
    x = random.uniform(size=3000)
    y = np.sin(12 * x**2) + 0.3 * random.normal(size=3000)
    sampled, summed = (
        hbgp.fit(x, y, kernel="matern52", adaptation=adaptation, experts=4, **SAMPLING)
        for adaptation in ("nuts", "quadrature")
    )
    ess = effective_size(sampled)
    probabilities = np.array([0.1, 0.5, 0.9])
    slack = probability_tolerance(probabilities, ess)
    for key in oracles.NAMES:
        quantiles = sampled.quantiles(key, probabilities)
        np.testing.assert_array_less(summed.quantiles(key, probabilities - slack), quantiles)
        np.testing.assert_array_less(quantiles, summed.quantiles(key, probabilities + slack))
    assert_same_moments(sampled.predict(NEW), summed.predict(NEW), ess)


@pytest.mark.skipif("HBGP_DATA_DIR" not in os.environ, reason="HBGP_DATA_DIR is unset")
def test_posteriordb_gp_regr():
    folder = Path(os.environ["HBGP_DATA_DIR"], "posteriordb")
    table = pd.read_csv(folder / "gp_pois_regr_data.csv")
    reference = pd.read_csv(folder / "gp_regr_summary.csv", index_col="parameter")
    root_of_half_normal = dist.TransformedDistribution(
        dist.HalfNormal(1.0), dist.transforms.PowerTransform(0.5)
    )
    model = {
        "a": dist.InverseGamma(25.0, 4.0),
        "amplitude": dist.HalfNormal(2.0),
        "noise_sd": root_of_half_normal,
    }
    fit = hbgp.fit(table.x, table.y, kernel="se", mean="zero", priors=model, experts=1, **SAMPLING)
    draws = fit.to_arviz().posterior
    probabilities = np.array([0.05, 0.25, 0.5, 0.75, 0.95])
    # Its rho is a length and its sigma a variance.
    for key, ours in {
        "rho": 1 / draws["a"],
        "alpha": draws["amplitude"],
        "sigma": draws["noise_sd"] ** 2,
    }.items():
        theirs, values = reference.loc[key], ours.to_numpy().ravel()
        error = np.sqrt(1 / effective_size(fit) + 1 / theirs["ess_bulk"])
        assert abs(values.mean() - theirs["mean"]) < SIGMAS * error * theirs["sd"]
        below = (values[:, None] < theirs[["q05", "q25", "q50", "q75", "q95"]].to_numpy()).mean(
            axis=0
        )
        tolerance = SIGMAS * error * np.sqrt(probabilities * (1 - probabilities))
        np.testing.assert_array_less(np.abs(below - probabilities), tolerance, key)


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
@pytest.mark.parametrize(
    ("name", "nu"),
    [
        ("matern12-zero", 0.5),
        ("matern32-zero", 1.5),
        ("matern52-zero", 2.5),
        ("se-zero", np.inf),
        ("precise-se", np.inf),
        ("precise-matern52", 2.5),
        ("two-modes-near", np.inf),
        ("two-modes-far", np.inf),
        ("few-rows", 2.5),
    ],
)
def test_mmle_evidence_is_no_lower_than_scikit_learns(name, nu):
    (x, y, _), kernel = data(name), CASES[name].kernel
    ranges = {"a": (0.1, 500.0), "amplitude": (0.01, 100.0), "noise_sd": (1e-4, 10.0)}
    uniform = {key: dist.Uniform(*bounds) for key, bounds in ranges.items()}
    fit = hbgp.fit(x, y, kernel=kernel, mean="zero", priors=uniform, adaptation="mmle", experts=1)
    found = {key: fit.quantiles(key, [0.5]).item() for key in ranges}
    signal = ConstantKernel(1, np.square(ranges["amplitude"])) * Matern(
        1, 1 / np.flip(ranges["a"]), nu=nu
    )
    peer = GaussianProcessRegressor(
        signal + WhiteKernel(1, np.square(ranges["noise_sd"])),
        alpha=0,
        n_restarts_optimizer=8,
        random_state=0,
    ).fit(x[:, None], y)
    evidence = oracles.log_evidence(oracles.KERNELS[kernel], x, y, **found, mean="zero")
    # A thousandth of a nat is the optimisers' stopping error.
    assert evidence > peer.log_marginal_likelihood_value_ - 1e-3
    assert all(low * 0.999 <= found[key] <= high * 1.001 for key, (low, high) in ranges.items())


def test_modified_mmle_scales_only_a():
    x, y, new = data("se-zero")
    plain, modified = (
        hbgp.fit(x, y, kernel="se", adaptation=adaptation, experts=1)
        for adaptation in ("mmle", "modified_mmle")
    )
    values = {key: plain.quantiles(key, [0.5]).item() for key in oracles.NAMES}
    values["a"] *= np.log(len(x))
    center, covariance = oracles.conditional(oracles.KERNELS["se"], x, y, new, **values)
    post = modified.predict(new)
    np.testing.assert_array_less(np.abs(post.mean - center), GRID_ERROR * post.sd)
    np.testing.assert_allclose(post.sd, np.sqrt(np.diag(covariance)), rtol=GRID_ERROR)
