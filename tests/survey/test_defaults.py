"""The automatic kernel, the tree of experts, and the noise that they share."""

import arviz as az
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import special, stats

import hbgp
from hbgp.kernels import Automatic
from hbgp.survey import tree
from tests import oracles

GRID = np.linspace(0, 1, 201)


def sample(n, f, noise_sd, seed=0):
    rng = np.random.default_rng(seed)
    x = rng.uniform(size=n)
    return x, f(x) + noise_sd(x) * rng.normal(size=n)


def spike(t):
    return t + np.exp(-(((t - 0.8) / 0.02) ** 2))


def rms(values):
    return np.sqrt(np.mean(np.square(values)))


@pytest.fixture(scope="module")
def spiked():
    return hbgp.fit(*sample(600, spike, lambda _: 0.1))


@pytest.mark.parametrize("adaptation", ["quadrature", "nuts"])
def test_one_expert_is_the_average_of_its_kernels_by_their_evidence(adaptation):
    x, y = sample(25, lambda t: np.abs(t - 0.3), lambda _: 0.1)
    new, width, size, parts, log_evidence = GRID[::20], np.ptp(x), y.std(), [], []
    for choice, name in zip(Automatic.CHOICES, ["matern12", "matern32", "se", "se"], strict=True):
        priors = {
            "a": stats.lognorm(choice.a_sd, scale=choice.a / width),
            "amplitude": stats.lognorm(1.8, scale=choice.amplitude * size),
            "noise_sd": stats.lognorm(1.5, scale=size / 2),
        }
        part = oracles.grid_posterior(oracles.KERNELS[name], x, y, new, priors, size=50, zooms=1)
        # Bayes' rule at the heaviest cell gives the evidence.
        top = np.unravel_index(part.weights.argmax(), part.weights.shape)
        values = [np.exp(part.logs[key][i]) for key, i in zip(priors, top, strict=True)]
        mass = sum(
            priors[key].logpdf(value) + np.log(value * np.diff(part.logs[key])[0])
            for key, value in zip(priors, values, strict=True)
        )
        height = oracles.log_evidence(oracles.KERNELS[name], x, y, *values)
        log_evidence.append(height + mass - np.log(part.weights.max()))
        parts.append(part)
    weights = special.softmax(log_evidence)
    assert np.sort(weights)[-2] > 0.2
    mean = weights @ [part.mean for part in parts]
    sd = np.sqrt(weights @ [part.sd**2 + (part.mean - mean) ** 2 for part in parts])

    fit = hbgp.fit(x, y, experts=1, adaptation=adaptation, noise="constant")
    chosen = fit.to_arviz().kernels["kernel"].to_numpy().ravel()
    np.testing.assert_allclose(np.bincount(chosen, minlength=4) / len(chosen), weights, atol=0.04)
    post = fit.predict(new)
    assert np.abs((post.mean - mean) / sd).max() < 0.1
    np.testing.assert_allclose(post.sd, sd, rtol=0.07)


def test_the_tree_is_deep_only_at_a_spike(spiked):
    def width_at(point):
        holds = (spiked.cells[:, 0] <= point) & (point < spiked.cells[:, 1])
        assert spiked.shares[holds].sum() == pytest.approx(1)
        return spiked.shares[holds] @ np.diff(spiked.cells[holds])[:, 0]

    assert width_at(0.8) < width_at(0.2) / 2
    plain = hbgp.fit(spiked.x, spiked.y, kernel="matern52", experts=1, adaptation="quadrature")
    errors = [rms(fit.predict(GRID).mean - spike(GRID)) for fit in (spiked, plain)]
    assert errors[0] < 0.8 * errors[1]


def test_a_trees_paths_have_its_moments_and_no_seams(spiked):
    post = spiked.predict(GRID)
    paths = post.draws(2000)
    assert np.abs((paths.mean(axis=0) - post.mean) / post.sd).max() < 4.5 / np.sqrt(2000) + 0.03
    # The mixtures have heavy tails, so the sample variance's own error is estimated.
    squares = (paths - post.mean) ** 2 / post.sd**2
    assert np.all(np.abs(squares.mean(axis=0) - 1) < 4.5 * stats.sem(squares) + 0.06)
    lower, upper = post.interval(0.99)
    outside = np.mean((paths < lower) | (paths > upper), axis=1)
    assert outside.mean() == pytest.approx(0.01, abs=4 * stats.sem(outside))
    borders = np.r_[spiked.cells.ravel(), spiked.centers]
    left, right = spiked.predict(borders - 1e-9), spiked.predict(borders + 1e-9)
    np.testing.assert_allclose([left.mean, left.sd], [right.mean, right.sd], atol=1e-5)


def test_a_tree_is_summarised_exported_and_reloaded(spiked, tmp_path):
    summary = spiked.summary()
    assert summary.ok
    assert summary.facts["kernel"].startswith("auto (")
    assert summary.facts["noise"] == "one level in each expert; pooled"
    assert [row["share"] for row in summary.experts] == spiked.shares.tolist()
    assert az.rhat(spiked.to_arviz())["a"].max() < 1.01
    spiked.save(tmp_path / "fit.nc")
    loaded = hbgp.load(tmp_path / "fit.nc")
    np.testing.assert_array_equal(loaded.predict(GRID).draws(2), spiked.predict(GRID).draws(2))


@given(st.integers(0, 2**32 - 1))
@settings(max_examples=30, deadline=None, derandomize=True)
def test_shares_are_the_probabilities_of_leaves_over_all_trees(seed):
    scores = [np.random.default_rng([seed, m]).normal(size=m) for m in (1, 2, 4)]

    def trees(depth, k):
        halves = []
        if depth < 2:
            left, right = trees(depth + 1, 2 * k), trees(depth + 1, 2 * k + 1)
            halves = [(p * q / 2, a + b) for p, a in left for q, b in right]
        return [(np.exp(scores[depth][k]) / (1 + (depth < 2)), [(depth, k)]), *halves]

    every = trees(0, 0)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(tree, "_LEAST_SHARE", 0.0)
        shares = tree._shares(scores)
    for depth, layer in enumerate(shares):
        for k, share in enumerate(layer):
            mass = sum(p for p, leaves in every if (depth, k) in leaves)
            assert share == pytest.approx(mass / sum(p for p, _ in every))
    pruned = tree._shares(scores)
    np.testing.assert_allclose(sum(np.repeat(layer, 4 // len(layer)) for layer in pruned), 1)


def test_intervals_for_y_follow_noise_that_varies():
    def noise_sd(t):
        return 0.02 + 0.5 * t**2

    fit = hbgp.fit(*sample(1000, np.sin, noise_sd), adaptation="quadrature")
    assert fit.summary().facts["noise"].startswith("varies")
    x, y = sample(6000, np.sin, noise_sd, seed=1)
    post = fit.predict(x, "y")
    lower, upper = post.interval(0.9)
    for third in range(3):
        # The sd of 333 rows is known to 4%, which moves the coverage by 0.013.
        inside = ((lower < y) & (y < upper))[(3 * x).astype(int) == third]
        assert inside.mean() == pytest.approx(0.9, abs=0.05)
    drawn = fit.predict([0.1, 0.9], "y").draws(2000).std(axis=0)
    np.testing.assert_allclose(drawn, noise_sd(np.array([0.1, 0.9])), rtol=0.3)


def test_each_expert_reports_the_noise_of_its_own_cell():
    x, y = sample(1200, np.zeros_like, lambda t: np.exp(3 * t))
    options = {"kernel": "matern32", "noise": "varying", "pooling": True, "experts": 3}
    fit = hbgp.fit(x, y, adaptation="quadrature", **options)
    expected = np.sqrt(np.diff(np.exp(6 * fit.cells)) / np.diff(6 * fit.cells))[:, 0]
    np.testing.assert_allclose(fit.quantiles("noise_sd", 0.5)[0], expected, rtol=0.15)


@pytest.mark.parametrize("sites", [2, 5])
def test_noise_that_varies_between_a_few_replicated_sites(sites):
    x = np.repeat(np.linspace(0, 1, sites), 400)
    y = np.sin(6 * x) + (0.05 + x) * np.random.default_rng(0).normal(size=len(x))
    fit = hbgp.fit(x, y, adaptation="quadrature")
    # The sd of 400 rows is known to 3.5%.
    np.testing.assert_allclose(fit.predict(x[::400], "y").sd, 0.05 + x[::400], rtol=0.15)


def test_noise_in_a_wide_gap_lies_between_that_of_its_sides():
    rng = np.random.default_rng(0)
    x = np.r_[rng.uniform(0, 0.01, 300), rng.uniform(0.99, 1, 300)]
    y = (0.05 + x) * (1 + 50 * (x % 0.01)) * rng.normal(size=600)
    sd = hbgp.fit(x, y, adaptation="quadrature").predict(GRID, "y").sd
    assert sd[0] < 0.1
    assert 1 < sd.max() < 2.5


def test_a_run_of_zero_counts_is_not_free_of_noise():
    rng = np.random.default_rng(0)
    x, new = rng.uniform(size=1000), GRID[:60]
    fit = hbgp.fit(x, rng.poisson(np.exp(8 * x - 6)), adaptation="quadrature")
    post = fit.predict(new)
    assert np.abs((post.mean - np.exp(8 * new - 6)) / post.sd).max() < 3


def test_varying_noise_is_refused_on_too_few_rows():
    with pytest.raises(hbgp.InputError, match="needs 24 rows, but there are 20"):
        hbgp.fit(*sample(20, np.sin, np.exp), noise="varying")


def test_heavy_tails_are_not_taken_for_varying_noise():
    rng = np.random.default_rng(0)
    x = rng.uniform(size=500)
    fit = hbgp.fit(x, x + 0.1 * rng.standard_t(4, size=500), adaptation="quadrature")
    assert fit.summary().facts["noise"].startswith("one level")


def test_a_named_kernel_gives_the_textbook_model():
    x, y = sample(200, np.sin, lambda t: 0.02 + t)
    fit = hbgp.fit(x, y, kernel="matern32", adaptation="quadrature")
    assert fit.summary().facts["noise"] == "one level in each expert"
    assert np.all(fit.shares == 1)


@pytest.mark.parametrize("aggregation", ["blend", "glue", "rbcm"])
def test_a_fixed_noise_is_given_back_everywhere(aggregation):
    x = np.linspace(0, 1, 200)
    y = np.sin(6 * x) + 0.3 * np.random.default_rng(0).standard_normal(200)
    model = {"kernel": "matern32", "adaptation": "mmle", "priors": {"noise_sd": 0.3}}
    fit = hbgp.fit(x, y, experts=2, aggregation=aggregation, **model)
    np.testing.assert_allclose(fit.noise_sd([-1.0, 0.2, 0.5, 3.0]), 0.3)
