"""The sequence model against its closed forms, and against simulation."""

import numpy as np
import numpyro.distributions as dist
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import special, stats

import hbgp
from hbgp import sequence
from hbgp.hyperpriors import Exponential, Gamma, InverseGamma, Oracle, RateAdaptive

N = 1000
INDEX = np.arange(1.0, 201)
Y = INDEX**-1.5 * np.sin(INDEX) + np.random.default_rng(0).normal(size=200) / np.sqrt(N)
NAMES = {"exponential": "a", "polynomial": "regularity"}
# A late spike that is either noise (a near 1.5) or signal (a near 18), with a deep valley between.
SPIKED = np.where(INDEX == 60, 0.363, Y)


def prior_variances(decay, value, i=INDEX):
    value = np.asarray(value)[..., None]
    return np.exp(-i / value) / value if decay == "exponential" else i ** (-1 - 2 * value)


def log_evidence(decay, value, y=Y):
    return stats.norm(0, np.sqrt(prior_variances(decay, value) + 1 / N)).logpdf(y).sum(axis=-1)


def fit(decay, prior, adaptation="fixed", y=Y, n=N, **options):
    return sequence.fit(
        y, n, decay=decay, priors={NAMES[decay]: prior}, adaptation=adaptation, **options
    )


def test_fixed_scale_gives_the_closed_form():
    post, precision = fit("exponential", 4.0), 4 * np.exp(INDEX / 4) + N
    np.testing.assert_allclose(post.mean, N * Y / precision)
    np.testing.assert_allclose(post.sd, precision**-0.5)


def test_fixed_regularity_gives_the_closed_form():
    post, precision = fit("polynomial", 1.5), INDEX**4 + N
    np.testing.assert_allclose(post.mean, N * Y / precision)
    np.testing.assert_allclose(post.sd, precision**-0.5)


def test_oracle_values():
    assert fit("exponential", Oracle(1, constant=2)).values == pytest.approx(20 / np.log(N))
    assert fit("polynomial", Oracle(1.5)).values == pytest.approx(1.5)


HIERARCHICAL = {
    "gamma": ("exponential", Gamma(2, 0.1, low=1, high=100), stats.gamma(2, scale=10), (1, 100), Y),
    "cut off": (
        "exponential",
        InverseGamma(2, 5, low=6, high=9),
        stats.invgamma(2, scale=5),
        (6, 9),
        Y,
    ),
    "two modes": (
        "exponential",
        Gamma(2, 0.1, low=1, high=100),
        stats.gamma(2, scale=10),
        (1, 100),
        SPIKED,
    ),
    "polynomial": ("polynomial", Exponential(1, low=0.1, high=10), stats.expon(), (0.1, 10), Y),
    "unbounded": (
        "exponential",
        dist.LogNormal(1.0, 2.0),
        stats.lognorm(2, scale=np.e),
        (0.1, 1e3),
        Y,
    ),
    "narrow": (
        "exponential",
        dist.LogNormal(2.0, 1e-3),
        stats.lognorm(1e-3, scale=np.e**2),
        (7.3, 7.5),
        Y,
    ),
}


@pytest.mark.parametrize("adaptation", ["quadrature", "nuts"])
@pytest.mark.parametrize("case", HIERARCHICAL)
def test_hierarchical_posterior_matches_a_fine_grid(case, adaptation):
    decay, prior, reference, bounds, y = HIERARCHICAL[case]
    edges = np.linspace(*np.log(bounds), 4001)
    logs = (edges[1:] + edges[:-1]) / 2
    weights = special.softmax(
        log_evidence(decay, np.exp(logs), y) + reference.logpdf(np.exp(logs)) + logs
    )
    if case == "two modes":
        assert 0.2 < weights[logs < np.log(5)].sum() < 0.8
    shrinkage = 1 - 1 / (1 + N * prior_variances(decay, np.exp(logs)))
    mean = weights @ shrinkage * y
    sd = np.sqrt(weights @ (shrinkage / N + (shrinkage * y - mean) ** 2))

    post = fit(decay, prior, adaptation, y)
    assert not post.diagnostics.problems
    error = 4 / np.sqrt(post.diagnostics.ess) if adaptation == "nuts" else 2e-3
    standard = (np.log(post.values) - weights @ logs) / np.sqrt(
        np.cov(logs, aweights=weights, ddof=0)
    )
    assert post.weights @ standard == pytest.approx(0, abs=error)
    assert np.sqrt(post.weights @ standard**2) == pytest.approx(1, abs=1.5 * error)
    # Further out, an sd is all but zero and rests on the hyperparameter's far tail.
    seen = sd > 0.1 * sd.max()
    np.testing.assert_array_less(np.abs(post.mean - mean)[seen], error * sd[seen])
    np.testing.assert_allclose(post.sd[seen], sd[seen], rtol=error)


@pytest.mark.parametrize("decay", NAMES)
@pytest.mark.parametrize("spike", [0.0, 0.36, 0.375, 1.0])
def test_mmle_is_the_global_maximum(decay, spike):
    y, (low, high) = (
        np.where(INDEX == 60, spike, Y),
        {"exponential": (1, 150), "polynomial": (0.1, 10)}[decay],
    )
    post = fit(decay, dist.Uniform(low, high), "mmle", y)
    assert post.support == pytest.approx((low, high))
    best = log_evidence(decay, np.geomspace(low, high, 3000), y).max()
    assert log_evidence(decay, post.values, y) > best - 1e-6


def test_mmle_keeps_to_its_range_and_states_it():
    assert fit("exponential", dist.Uniform(20, 30), "mmle").values == pytest.approx(20)
    for post in (sequence.fit(Y, N, adaptation="mmle"), fit("exponential", Gamma(2, 1), "mmle")):
        assert post.support == pytest.approx((1, N / np.log(N)))


def test_modified_mmle_multiplies_by_log_n():
    plain, modified = (sequence.fit(Y, N, adaptation=name) for name in ("mmle", "modified_mmle"))
    np.testing.assert_allclose(modified.mean, fit("exponential", plain.values[0] * np.log(N)).mean)


# The allowances are the accuracy that the docs state for the three-cumulant radius.
@pytest.mark.parametrize(("level", "allowance"), [(0.5, 0.025), (0.95, 0.005)])
@pytest.mark.parametrize(
    ("decay", "prior", "adaptation", "y"),
    [
        ("exponential", 0.3, "fixed", Y),
        ("exponential", 3.0, "fixed", Y),
        ("exponential", 20.0, "fixed", Y[:5]),
        ("polynomial", 1.0, "fixed", Y[:3]),
        ("exponential", Gamma(2, 0.1, low=1, high=100), "quadrature", SPIKED),
        ("polynomial", Exponential(1, low=0.8, high=10), "quadrature", Y[:10]),
    ],
)
def test_ball_holds_its_share_of_long_draws(decay, prior, adaptation, y, level, allowance):
    post, count = fit(decay, prior, adaptation, y), 10_000
    ball = post.ball(level)
    gaps = post.draws(count, terms=400) - np.pad(post.mean, (0, 400 - len(y)))
    share = np.mean(np.linalg.norm(gaps, axis=1) <= ball.radius)
    assert share == pytest.approx(level, abs=allowance + 3 * np.sqrt(level * (1 - level) / count))
    assert post.ball(level, inflate=3).radius == pytest.approx(3 * ball.radius)


@pytest.mark.parametrize(("decay", "low", "high"), [("exponential", 1, 30), ("polynomial", 0.7, 3)])
def test_truths_from_the_prior_are_covered_at_the_nominal_rate(decay, low, high):
    """Only 12 coordinates are observed, so this fails if the later ones are left out."""
    random, hits = np.random.default_rng(0), 0
    for _ in range(300):
        theta = random.normal(
            0, np.sqrt(prior_variances(decay, random.uniform(low, high), np.arange(1.0, 3000)))
        )
        y = theta[:12] + random.normal(size=12) / np.sqrt(N)
        hits += fit(decay, dist.Uniform(low, high), "quadrature", y).ball(0.8).contains(theta)
    assert stats.binomtest(hits, 300, 0.8).pvalue > 0.001


def test_distance_continues_the_shorter_sequence_with_zeros():
    ball = sequence.SequenceBall(np.array([1.0, 2.0]), 2.5)
    assert ball.distance([1, 2, 3, 4]) == 5
    assert ball.distance([1]) == 2
    assert ball.contains([1])
    assert not ball.contains([1, 2, 3])


def test_one_seed_gives_one_result():
    first, again, other = (sequence.fit(Y, N, seed=seed).values for seed in (1, 1, 2))
    np.testing.assert_array_equal(first, again)
    assert not np.array_equal(first, other)


@settings(derandomize=True, deadline=None, max_examples=60)
@given(
    y=st.lists(st.floats(-1e6, 1e6), min_size=1, max_size=20),
    n=st.floats(1.01, 1e12),
    decay=st.sampled_from(list(NAMES)),
    prior=st.floats(1e-6, 1e9) | st.just(Gamma(1, 1)),
    adaptation=st.sampled_from(["quadrature", "mmle"]),
)
def test_any_data_is_shrunk_and_gets_a_finite_ball(y, n, decay, prior, adaptation):
    post = fit(decay, prior, adaptation, y, n)
    assert np.all(np.abs(post.mean) <= np.abs(y) * (1 + 1e-9))
    assert 0 < post.ball(0.9).radius <= post.ball(0.99).radius < np.inf


@pytest.mark.parametrize(
    ("changes", "words"),
    [
        ({"y": []}, "one value or more"),
        ({"y": [[1.0, 2.0]]}, "vector"),
        ({"y": ["a"]}, "real numbers"),
        ({"y": [1.0, np.nan, np.inf]}, r"2 missing.*\[1, 2\]"),
        ({"n": 1}, "above 1"),
        ({"n": np.nan}, "n must be"),
        ({"decay": "fast"}, "decay must be"),
        ({"adaptation": "guess"}, "adaptation must be"),
        ({"draws": 0}, "draws must be"),
        ({"adaptation": "fixed"}, "needs a number"),
        ({"priors": {"regularity": 1.0}}, "only key is 'a'"),
        ({"priors": {"a": -1.0}}, "positive"),
        ({"priors": {"a": RateAdaptive()}}, "IntegratedBrownian"),
        ({"priors": {"a": 2.0}, "adaptation": "modified_mmle"}, "priors fixes it"),
        ({"decay": "polynomial", "adaptation": "modified_mmle"}, "has no scale"),
        ({"decay": "polynomial", "priors": {"regularity": Oracle(1, 2)}}, "constant must be 1"),
    ],
)
def test_refusals(changes, words):
    with pytest.raises(hbgp.InputError, match=words):
        sequence.fit(**{"y": Y, "n": N} | changes)
