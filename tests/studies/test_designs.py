import sqlite3
import zlib
from contextlib import closing

import numpy as np
import numpyro.distributions as dist
import pytest
from scipy import integrate, signal, special, stats

import hbgp
from hbgp import InputError, hyperpriors, kernels
from hbgp.likelihoods import Custom, Density, Latent, Likelihood
from hbgp.studies import Curve, read_spec, run
from hbgp.studies.identity import digest
from hbgp.studies.replication import simulate

FIXED = {"kernel": "se", "adaptation": "fixed", "priors": {"a": 4, "amplitude": 1}}
POSITIVE = Custom(lambda f: dist.LogNormal(f, 0.3))


def wave(x):
    return np.sin(2 * np.pi * x) + x


def study(likelihood, method=None, **entries):
    methods = [{"name": "one", "kernel": "se"} | (method or {})]
    return {"likelihood": likelihood, "truths": [wave], "n": 100, "methods": methods} | entries


def data(likelihood, n, **entries):
    spec = read_spec(study(likelihood, **entries))
    return simulate(spec, spec.truths[0], n, 0)


def test_gaussian_data_keep_their_random_stream():
    rng = np.random.default_rng([7, zlib.crc32(b"wave"), 50, 0])
    seed, x, noise = rng.integers(2**31), rng.uniform(size=50), rng.standard_normal(50)
    drawn = data("gaussian", 50, seed=7, noise_sd=0.5)
    assert drawn.seed == seed
    np.testing.assert_array_equal(drawn.y, wave(x) + 0.5 * noise)


@pytest.mark.parametrize(
    ("likelihood", "law"),
    [
        ("bernoulli", lambda f: stats.bernoulli(special.expit(f))),
        ("probit", lambda f: stats.bernoulli(stats.norm.cdf(f))),
        ("poisson", lambda f: stats.poisson(np.exp(f))),
        (POSITIVE, lambda f: stats.lognorm(0.3, scale=np.exp(f))),
    ],
)
def test_rows_follow_their_law(likelihood, law):
    drawn = data(likelihood, 20_000)
    given = law(wave(drawn.x))
    residuals = (drawn.y - given.mean()) / given.std()
    sums = [part.sum() / len(part) ** 0.5 for part in np.split(residuals[drawn.x.argsort()], 10)]
    assert stats.chi2.sf(np.sum(np.square(sums)), 10) > 1e-3
    assert residuals.var() == pytest.approx(1, abs=0.06)
    np.testing.assert_allclose(drawn.f_new, wave(drawn.x_new))


def test_a_sample_follows_the_normalised_density():
    drawn = data("density", 20_000, truths=[Curve("tilt", lambda x: 900 - 2 * x, (1, 3))])
    law = stats.truncexpon(4, loc=1, scale=0.5)
    assert drawn.y is None
    assert stats.kstest(drawn.x, law.cdf).pvalue > 1e-3
    np.testing.assert_allclose(drawn.f_new, law.pdf(drawn.x_new), rtol=1e-6)


def test_a_series_has_the_planted_spectrum():
    drawn = data("spectrum", 2**17, truths=[Curve("wave", wave, (0, 2))])
    frequency, power = signal.welch(drawn.y, 1 / (drawn.x[1] - drawn.x[0]), nperseg=128)
    assert frequency[-1] == 2
    # Each ordinate averages 2,000 segments, so its log has an sd of about 0.023.
    np.testing.assert_allclose(np.log(power[2:-1]), wave(frequency[2:-1]), atol=0.1)


def test_a_diffusion_has_the_moments_of_ornstein_and_uhlenbeck():
    truth = Curve("spring", lambda x: -2 * x, (-3, 3))
    drawn = data({"name": "drift", "step": 0.25}, 40_000, truths=[truth], noise_sd=0.8)
    assert drawn.y.var() == pytest.approx(0.8**2 / 4, rel=0.07)
    # A single Euler step would give 0.5.
    assert np.corrcoef(drawn.y[1:], drawn.y[:-1])[0, 1] == pytest.approx(np.exp(-0.5), abs=0.025)


def test_a_diffusion_is_pulled_back_into_its_domain():
    drawn = data({"name": "drift", "step": 0.02}, 40_000, truths=[lambda x: 0 * x])
    outside = 2 * integrate.quad(lambda gap: np.exp(-8 * gap**2), 0, np.inf)[0]
    share = np.mean(np.abs(drawn.y - 0.5) > 0.5)
    assert share == pytest.approx(outside / (1 + outside), abs=0.03)


def test_a_chain_follows_the_density_that_is_scored():
    drawn = data("transition", 20_000, noise_sd=0.3)
    modes = [stats.norm(0.3 * center, 0.3 * 0.6) for center in (-0.8, 0.8)]
    shocks = drawn.y[1:] - wave(np.clip(drawn.y[:-1], 0, 1))
    assert stats.kstest(shocks, lambda z: (modes[0].cdf(z) + modes[1].cdf(z)) / 2).pvalue > 1e-3
    offsets = drawn.queries[:, 1] - wave(drawn.queries[:, 0])
    assert stats.kstest(offsets, stats.uniform(-0.6, 1.2).cdf).statistic < 0.02
    np.testing.assert_allclose(drawn.f_new, (modes[0].pdf(offsets) + modes[1].pdf(offsets)) / 2)


def test_a_study_of_a_chain_comes_near_its_density():
    spec = study("transition", FIXED | {"priors": {"a": 1, "amplitude": 1}}, n=2000, noise_sd=0.5)
    curves = run(spec | {"replications": 1, "paths": 0}, workers=1).examples
    assert np.mean((curves["mean"] - curves["f"]) ** 2) < curves["f"].var() / 4


@pytest.mark.parametrize(
    "entries",
    [
        {"likelihood": "probit"},
        {"likelihood": "density"},
        {"likelihood": "spectrum"},
        {"likelihood": POSITIVE},
        {"likelihood": {"name": "drift", "step": 0.002}, "n": 5000},
    ],
    ids=["probit", "density", "spectrum", "custom", "drift"],
)
def test_coverage_is_near_nominal_for_a_truth_from_the_prior(entries):
    count, level = 40, 0.8
    priors = FIXED["priors"] | ({"noise_sd": 1} if "n" in entries else {})
    spec = {
        "truths": [{"kernel": "se", "a": 4, "amplitude": 1}],
        "n": 300,
        "replications": count,
        "level": level,
        "grid": 11,
        "paths": 100,
        "defaults": FIXED | {"priors": priors},
        "methods": [{"name": "right"}, {"name": "narrow", "inflate": 0.3}],
    }
    result = run(spec | entries, workers=1)
    assert result.failed == 0
    coverage = result.results.query("metric.str.contains('coverage')").groupby("method")["value"]
    low, high = np.divide(stats.binom.interval(0.9995, count, level), count)
    assert coverage.get_group("right").between(low, high).all()
    assert (coverage.get_group("narrow") < low).all()


def test_a_density_is_scored_as_the_fit_gives_it():
    spec = read_spec(study("density", FIXED, replications=1, grid=23, paths=500))
    row = run(spec, workers=1).replications.iloc[0]
    drawn = simulate(spec, spec.truths[0], 100, 0)
    fit = hbgp.fit(drawn.x, likelihood=Density((0, 1)), **FIXED, experts=1, seed=drawn.seed)
    posterior = fit.predict(drawn.x_new, "response", paths=500)
    assert row["l2_error"] == pytest.approx(np.sqrt(np.mean((posterior.mean - drawn.f_new) ** 2)))
    assert row["band_width"] == pytest.approx(np.diff(posterior.band(), axis=0).mean())


def test_custom_likelihoods_are_told_apart():
    def log_normal(scale):
        return Custom(lambda f: dist.LogNormal(f, scale))

    assert digest(POSITIVE) == digest(log_normal(0.3)) != digest(log_normal(0.4))


def test_a_checkpoint_without_a_likelihood_is_gaussian(tmp_path):
    spec = study("gaussian", {"adaptation": "mmle"}, replications=1, paths=0)
    first = run(spec, out=tmp_path, workers=1)
    with closing(sqlite3.connect(tmp_path / "checkpoint.sqlite")) as database, database:
        database.execute("DELETE FROM spec WHERE field = 'likelihood'")
    with pytest.raises(InputError, match="differs in: likelihood"):
        run(spec | {"likelihood": "poisson"}, out=tmp_path, workers=1)
    assert run(spec, out=tmp_path, workers=1).replications.equals(first.replications)


def test_a_file_gives_options_of_kernels_likelihoods_and_regularity(tmp_path):
    (tmp_path / "spec.toml").write_text("""
        likelihood = { name = "density", support = [0, inf] }
        truths = ["smooth"]
        n = 100
        [[methods]]
        name = "weights"
        kernel = { name = "matern", nu = 10 }
        priors.regularity = { family = "model_weights", values = [0.5, 1.5], mu = [1, 3], C = 0 }
        [[methods]]
        name = "hyperprior"
        kernel = { name = "fractional_brownian", order = 1, release = 2 }
        priors.regularity = { family = "uniform", low = 0.2, high = 0.9 }
        [[methods]]
        name = "number"
        kernel = { name = "truncated_series", terms = 7, length = 1.5 }
        priors.regularity = 2
    """)
    spec = read_spec(tmp_path / "spec.toml")
    weights, hyperprior, number = (method.keywords for method in spec.methods)
    assert spec.likelihood == Density((0, np.inf))
    assert weights["kernel"] == kernels.Matern(10)
    assert weights["priors"]["regularity"] == hyperpriors.ModelWeights((0.5, 1.5), (1, 3), 0)
    assert hyperprior["kernel"] == kernels.FractionalBrownian(order=1, release=2)
    assert hyperprior["priors"]["regularity"].high == 0.9
    assert number["kernel"] == kernels.TruncatedSeries(terms=7, length=1.5)
    assert number["priors"]["regularity"] == 2


def weights(values):
    regularity = {"family": "model_weights", "values": values}
    return {"kernel": "matern32", "priors": {"regularity": regularity}}


@pytest.mark.parametrize(
    ("spec", "message"),
    [
        (study("bernouli", noise_sd=1), "^the spec: likelihood: .*did you mean 'bernoulli'"),
        (study(Latent), "unknown likelihood"),
        (study(Likelihood()), "cannot simulate"),
        (study("poisson", noise_sd=2), "noise_sd: .* no such noise"),
        (study("poisson", {"priors": {"noise_sd": 1}}), "has no noise_sd"),
        (study("poisson", truths=[lambda x: 50 + x]), "truth 'lambda'.*a count"),
        (study("bernoulli", {"aggregation": "poe", "adaptation": "mmle"}), "Gaussian noise"),
        (study("bernoulli", {"likelihood": "probit"}), "does not estimate the f"),
        (study("gaussian", {"likelihood": "poisson"}), "at the top of the spec"),
        (study("density", {"likelihood": POSITIVE}), "does not estimate the f"),
        (study("gaussian", {"likelihood": POSITIVE}), "possible under the likelihood"),
        (study(Custom(lambda f: f)), "must return a NumPyro distribution"),
        (study(Custom(lambda f: f.absent)), "cannot simulate data: AttributeError"),
        (study({"name": "density", "support": [0.2, 1]}), "must hold the truth's domain"),
        (study({"name": "density", "support": 1}), "list of numbers"),
        (study("spectrum", truths=[Curve("late", np.sin, (1, 2))]), "start at frequency 0"),
        (study({"name": "spectrum", "step": 3}), "imply step = 0.5"),
        (study("transition", n=30), "at least 50 transitions"),
        (study("spectrum", n=6), "at least 8"),
        (study("spectrum", experts=30), "30 are too many"),
        (study({"name": "drift", "step": 1}), "well below 0.0625"),
        (study("gaussian", {"priors": {"regularity": 1}}), "no regularity"),
        (study("gaussian", weights([1, 1])), "distinct"),
        (study("gaussian", weights([1, "2"])), "list of numbers"),
    ],
)
def test_a_mistake_is_named(spec, message):
    with pytest.raises(InputError, match=message):
        read_spec(spec)
