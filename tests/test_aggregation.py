"""Every aggregation rule against a dense NumPy version, at fixed hyperparameters."""

import numpy as np
import pytest
from scipy import stats

import hbgp
from tests import oracles

M = 4
FIXED = {"a": 7.0, "amplitude": 1.3, "noise_sd": 0.3}
KERNEL = oracles.KERNELS["matern32"]
RANDOM = np.random.default_rng(0)
# An uneven design away from the unit interval, so that a rule which forgets the units fails.
X = 3 + 2 * RANDOM.beta(1.2, 1.8, size=240)
Y = 2 + np.sin(5 * X) + 0.3 * RANDOM.normal(size=240)
NEW = np.linspace(2.9, 5.1, 37)
# The solver's approximation error, as a share of the posterior sd.
TOLERANCE = 0.01


def local(fit, mean, y=Y, **changes):
    """Each expert's mean (m, points) and covariance (m, points, points)."""
    moments = [
        oracles.conditional(KERNEL, X[rows], y[rows], NEW, **FIXED | changes, mean=mean)
        for rows in fit.expert_rows()
    ]
    return map(np.array, zip(*moments, strict=True))


def variances(covariances):
    return np.diagonal(covariances, axis1=-2, axis2=-1)


def weighted(weights, means, covariances, power=1.0):
    weights = weights / weights.sum(axis=0)
    spread = weights**power
    return (weights * means).sum(axis=0), np.einsum("ki,kij,kj->ij", spread, covariances, spread)


def naive(fit, mean):
    return weighted(np.ones((M, len(NEW))), *local(fit, mean))


def consensus(fit, mean):
    return weighted(
        np.ones((M, len(NEW))), *local(fit, mean, amplitude=FIXED["amplitude"] * np.sqrt(M))
    )


def root(matrix):
    values, vectors = np.linalg.eigh(matrix)
    return vectors * np.sqrt(values.clip(0)) @ vectors.T


def barycenter(fit, mean):
    """The Wasserstein barycentre S solves S = mean of (S^1/2 S_k S^1/2)^1/2."""
    means, covariances = local(fit, mean, noise_sd=FIXED["noise_sd"] / np.sqrt(M))
    center = covariances.mean(axis=0)
    for _ in range(100):
        half = root(center)
        center = np.mean([root(half @ covariance @ half) for covariance in covariances], axis=0)
    return means.mean(axis=0), center


def glue(fit, mean):
    owner = np.searchsorted(fit.cells[1:, 0], NEW, side="right")
    return weighted(owner == np.arange(M)[:, None], *local(fit, mean))


def inverse_variance(fit, mean):
    means, covariances = local(fit, mean)
    return weighted(1 / variances(covariances), means, covariances)


def exponential(fit, mean, rho=1.0):
    means, covariances = local(fit, mean)
    offset = M * (NEW - fit.cells.mean(axis=1)[:, None]) / np.ptp(X)
    return weighted(np.exp(-rho * offset**2) / variances(covariances), means, covariances)


def blend(fit, mean):
    # The distance to each centre, counted in gaps between centres; beyond the ends it is held.
    place = np.interp(NEW, fit.centers, np.arange(M))
    t = (1 - np.abs(place - np.arange(M)[:, None])).clip(0)
    return weighted(np.sin(np.pi / 2 * t**2 * (3 - 2 * t)) ** 2, *local(fit, mean), power=0.5)


def product(fit, mean, rule):
    offset = Y.mean() if mean == "constant" else 0.0
    means, covariances = local(fit, "zero", Y - offset)
    variance, prior = variances(covariances), FIXED["amplitude"] ** 2
    beta = np.ones_like(variance) * {"gpoe": 1 / M, "rbcm": np.log(prior / variance) / 2}.get(
        rule, 1
    )
    precision = (beta / variance).sum(axis=0)
    if rule in ("bcm", "rbcm"):
        precision += (1 - beta.sum(axis=0)) / prior
    return offset + (beta * means / variance).sum(axis=0) / precision, 1 / precision


PATH_RULES = {
    rule.__name__: rule
    for rule in (naive, consensus, barycenter, glue, inverse_variance, exponential, blend)
}
PRODUCT_RULES = ["poe", "gpoe", "bcm", "rbcm"]


def fitted(aggregation, **options):
    defaults = {"priors": FIXED, "adaptation": "fixed", "experts": M}
    return hbgp.fit(X, Y, kernel="matern32", aggregation=aggregation, **defaults | options)


def assert_moments(post, center, variance):
    np.testing.assert_array_less(np.abs(post.mean - center), TOLERANCE * np.sqrt(variance))
    np.testing.assert_allclose(post.sd, np.sqrt(variance), rtol=TOLERANCE)


@pytest.mark.parametrize("mean", ["zero", "constant"])
@pytest.mark.parametrize("rule", PATH_RULES)
def test_path_rule_matches_dense(rule, mean):
    fit, count = fitted(rule, mean=mean), 10_000
    center, covariance = PATH_RULES[rule](fit, mean)
    post, sd = fit.predict(NEW), np.sqrt(np.diag(covariance))
    assert_moments(post, center, sd**2)
    assert_moments(fit.predict(NEW, target="y"), center, sd**2 + FIXED["noise_sd"] ** 2)
    for bound, side in zip(post.interval(0.9), (0.05, 0.95), strict=True):
        np.testing.assert_allclose((bound - center) / sd, stats.norm.ppf(side), atol=3 * TOLERANCE)

    # Five standard errors, as some 700 entries are compared.
    scores = (post.draws(count, seed=1) - center) / sd
    correlation = covariance / np.outer(sd, sd)
    np.testing.assert_array_less(np.abs(scores.mean(axis=0)), TOLERANCE + 5 / np.sqrt(count))
    error = np.abs(scores.T @ scores / count - correlation)
    np.testing.assert_array_less(error, TOLERANCE + 5 * np.sqrt((1 + correlation**2) / count))


@pytest.mark.parametrize("mean", ["zero", "constant"])
@pytest.mark.parametrize("partition", ["random", "equal_width"])
@pytest.mark.parametrize("rule", PRODUCT_RULES)
def test_product_rule_matches_dense(rule, partition, mean):
    fit = fitted(rule, mean=mean, partition=partition)
    assert_moments(fit.predict(NEW), *product(fit, mean, rule))


@pytest.mark.parametrize("rule", PRODUCT_RULES)
def test_product_rules_refuse_paths(rule):
    post = fitted(rule).predict(NEW)
    assert not post.has_paths
    for ask in (lambda: post.draws(2), lambda: post.band(0.95), lambda: post.ball(0.95)):
        with pytest.raises(hbgp.InputError):
            ask()


def test_product_rules_maximise_the_summed_evidence():
    fit = fitted("poe", priors=None, adaptation="mmle", mean="zero")
    found = np.array([fit.quantiles(name, [0.5])[0] for name in oracles.NAMES])
    assert np.ptp(found, axis=1).max() == 0

    def evidence(values):
        return sum(
            oracles.log_evidence(KERNEL, X[rows], Y[rows], *values, "zero")
            for rows in fit.expert_rows()
        )

    for step in 0.03 * np.r_[np.eye(3), -np.eye(3)]:
        assert evidence(found[:, 0] * np.exp(step)) < evidence(found[:, 0])


def test_exponential_takes_rho():
    fit = fitted(hbgp.aggregation.Exponential(rho=4))
    center, covariance = exponential(fit, "constant", rho=4)
    assert_moments(fit.predict(NEW), center, np.diag(covariance))


@pytest.mark.parametrize("rule", ["inverse_variance", "exponential"])
def test_another_rule_reuses_the_experts(rule):
    fit = fitted("glue").with_aggregation(rule)
    center, covariance = PATH_RULES[rule](fit, "constant")
    assert_moments(fit.predict(NEW), center, np.diag(covariance))


@pytest.mark.parametrize("rule", [*PATH_RULES, "poe", "gpoe", "bcm"])
def test_one_expert_is_the_ordinary_gp(rule):
    center, covariance = oracles.conditional(KERNEL, X, Y, NEW, **FIXED, mean="zero")
    assert_moments(fitted(rule, experts=1, mean="zero").predict(NEW), center, np.diag(covariance))


@pytest.mark.parametrize(
    ("rule", "partition"), [("naive", "random"), ("glue", "equal_width"), ("glue", "equal_count")]
)
def test_disjoint_partitions_give_each_row_to_one_expert(rule, partition):
    fit = fitted(rule, partition=partition)
    rows = fit.expert_rows()
    np.testing.assert_array_equal(np.sort(np.concatenate(rows)), np.arange(len(X)))
    for (start, end), own in zip(fit.cells, rows, strict=True):
        assert start <= X[own].min() <= X[own].max() <= end
    if partition == "equal_width":
        np.testing.assert_allclose(np.diff(fit.cells), np.ptp(X) / M)
    else:
        assert {len(own) for own in rows} == {len(X) // M}


def test_blended_experts_see_every_row_they_have_weight_on():
    fit = fitted("blend")
    reach = np.r_[-np.inf, fit.centers, np.inf]
    for k, rows in enumerate(fit.expert_rows()):
        assert set(np.flatnonzero((reach[k] < X) & (reach[k + 2] > X))) <= set(rows)
