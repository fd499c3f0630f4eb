"""What the defaults learn from several inputs, and the kinds of input that they must survive."""

import pickle

import numpy as np
import pandas as pd
import pytest
from scipy import special, stats

import hbgp

RNG = np.random.default_rng(0)
X, NEW = RNG.uniform(size=(200, 2)), RNG.uniform(size=(100, 2))


def truth(x):
    return np.sin(6 * x[:, 0]) * np.cos(2 * x[:, 1])


Y = truth(X) + 0.1 * RNG.normal(size=200)


def quick(x, y=None, **options):
    return hbgp.fit(x, y, **{"adaptation": "quadrature"} | options)


def rms(values):
    return np.sqrt(np.mean(values**2))


def assert_recovers(posterior, f, error):
    """Errors at nearby points are correlated, so their standardised size has few freedoms."""
    assert rms(posterior.mean - f) < error
    assert 0.3 < rms((posterior.mean - f) / posterior.sd) < 1.6


@pytest.fixture(scope="module")
def base():
    return quick(X, Y).predict(NEW)


@pytest.fixture(scope="module")
def large():
    rng = np.random.default_rng(1)
    x = pd.DataFrame(rng.uniform(size=(1500, 4)) * [1, 1, 1e6, 1e-6], columns=list("uvwz"))
    y = truth(x.to_numpy()) + 0.2 * rng.normal(size=1500)
    return x, y, hbgp.fit(x.assign(batch=3), y)


def test_irrelevant_and_constant_inputs_are_found(large):
    x, _, fit = large
    summary, relevance = fit.summary(), fit.relevance
    assert summary.ok
    assert "batch (constant)" in repr(summary)
    assert relevance["u"] > relevance["v"] > 5 * max(relevance["w"], relevance["z"])
    assert_recovers(fit.predict(x[::-7][list("zwvu")]), truth(x[::-7].to_numpy()), 0.04)
    assert sorted(np.concatenate(fit.expert_rows())) == list(range(1500))
    assert [len(rows) for rows in fit.expert_rows()] == [row["rows"] for row in summary.experts]
    assert fit.to_arviz().posterior["a"].shape == (4, 500, fit.n_experts)


def test_intervals_for_y_cover_new_rows(large):
    x, _, fit = large
    y = truth(x.to_numpy()) + 0.2 * np.random.default_rng(2).normal(size=len(x))
    lower, upper = fit.predict(x, "y").interval(0.9)
    assert np.mean((lower < y) & (y < upper)) == pytest.approx(0.9, abs=4 * np.sqrt(0.09 / 750))


def test_row_order_and_workers_have_no_effect(large):
    x, y, fit = large
    other = hbgp.fit(x[::-1], y[::-1], workers=1).predict(x[:20])
    np.testing.assert_allclose(other.mean, fit.predict(x[:20]).mean, rtol=1e-9)
    np.testing.assert_allclose(other.draws(3), fit.predict(x[:20]).draws(3), rtol=1e-6)


def test_a_loaded_fit_is_the_saved_one(large, tmp_path):
    x, _, fit = large
    fit.save(tmp_path / "fit.nc")
    again = hbgp.load(tmp_path / "fit.nc")
    assert (repr(again.summary()), again.scales) == (repr(fit.summary()), fit.scales)
    np.testing.assert_allclose(again.predict(x[:30]).draws(2), fit.predict(x[:30]).draws(2))


def test_units_offsets_and_dates_only_transform_the_fit(base):
    def frame(x):
        when = pd.Timestamp("2020-01-01") + pd.to_timedelta(400 * x[:, 0], "D")
        return pd.DataFrame({"when": when, "depth": 1.7e3 + 1e-3 * x[:, 1]})

    posterior = quick(frame(X), 5e4 * Y + 1e7).predict(frame(NEW))
    assert np.abs(((posterior.mean - 1e7) / 5e4 - base.mean) / base.sd).max() < 0.02
    np.testing.assert_allclose(posterior.sd / 5e4, base.sd, rtol=0.02)
    assert_recovers(base, truth(NEW), 0.06)


def test_a_ridge_is_learned_as_shear():
    def ridge(x):
        return np.sin(12 * (x[:, 0] - x[:, 1]))

    fit = quick(X, ridge(X) + Y - truth(X))
    along, across = np.linalg.norm(np.array([[1, 1], [1, -1]]) @ fit.metric.matrix, axis=1)
    assert across > 10 * along
    assert_recovers(fit.predict(NEW), ridge(NEW), 0.05)


def test_no_noise_is_interpolated():
    posterior = quick(X, truth(X)).predict(NEW)
    assert rms(posterior.mean - truth(NEW)) < 1e-3
    assert np.all(posterior.sd > 0)


@pytest.mark.parametrize("experts", ["auto", 50])
def test_tied_inputs(experts):
    rng = np.random.default_rng(3)
    x = rng.integers(4, size=(4000, 2)) / 3
    fit = quick(x, truth(x) + 0.1 * rng.normal(size=4000), experts=experts)
    posterior = fit.predict(x[:50])
    assert rms(posterior.sd) == pytest.approx(0.1 / np.sqrt(250), rel=0.2)
    assert_recovers(posterior, truth(x[:50]), 0.012)


def test_a_binary_column_that_is_constant_inside_cells():
    x = np.c_[X[:, 0], np.ones(200), X[:, 0] > 0.5]
    f = np.sin(6 * x[:, 0])
    fit = quick(x, f + Y - truth(X), experts=2)
    assert_recovers(fit.predict(x), f, 0.04)


def test_y_constant_on_half_the_domain():
    x = np.random.default_rng(4).uniform(size=(1200, 2))
    y = np.maximum(x[:, 0] - 0.5, 0) * np.sin(5 * x[:, 1])
    new = np.maximum(NEW[:, 0] - 0.5, 0) * np.sin(5 * NEW[:, 1])
    assert rms(quick(x, y).predict(NEW).mean - new) < 0.005


def test_far_from_the_data_the_sd_grows(large):
    x, _, fit = large
    line = pd.concat([x[:1].assign(u=u) for u in (0.5, 1.1, 1.5, 100)])
    sd = fit.predict(line).sd
    assert np.all(np.diff(sd) > 0)
    assert sd[-1] > 0.3


@pytest.mark.parametrize("rule", hbgp.aggregation.SHORTHANDS)
def test_every_rule_recovers_the_surface(rule, tmp_path):
    adaptation = "mmle" if rule == "barycenter" else "quadrature"
    fit = quick(X, Y, kernel="se", experts=3, aggregation=rule, adaptation=adaptation)
    posterior = fit.predict(NEW, paths=50)
    assert fit.n_experts == 3
    assert rms(posterior.mean - truth(NEW)) < 0.1
    assert not posterior.has_paths or 0.01 < posterior.ball(0.9).radius < 0.3
    fit.save(tmp_path / "fit.nc")
    np.testing.assert_allclose(hbgp.load(tmp_path / "fit.nc").predict(NEW).sd, posterior.sd)


def test_glued_experts_are_plain_gps_on_their_cells():
    options = {"kernel": "se", "priors": {"a": 3.0, "amplitude": 1.0, "noise_sd": 0.1}}
    fit = hbgp.fit(X, Y, experts=4, aggregation="glue", **options)
    assert np.abs(np.diff(fit.cells) - 0.5).max() < 0.1
    for rows in fit.expert_rows():
        alone = hbgp.fit(X[rows], Y[rows], experts=1, **options).predict(X[rows])
        np.testing.assert_allclose(fit.predict(X[rows]).mean, alone.mean, atol=1e-8)


@pytest.mark.parametrize(
    "options",
    [
        {"adaptation": "modified_mmle", "kernel": "matern52"},
        {"kernel": "integrated_brownian"},
        {"kernel": "polynomial_series", "experts": 2},
        {"scales": "range"},
    ],
)
def test_other_schemes_and_kernels(options):
    x, new = np.vstack([X, [1.2, 1.2]]), 0.9 * NEW + 0.05
    fit = quick(x, np.r_[Y, 0.0], **options)
    assert rms(fit.predict(new).mean - truth(new)) < 0.12


@pytest.mark.parametrize(("n", "adaptation"), [(60, "nuts"), (700, "quadrature")])
def test_counts_with_exposure(n, adaptation):
    rng = np.random.default_rng(5)
    x, exposure = rng.uniform(size=(n, 2)), rng.choice([1, 10, 100], n)
    y = rng.poisson(exposure * np.exp(truth(x)))
    fit = quick(x, y, likelihood="poisson", exposure=exposure, adaptation=adaptation, chains=2)
    assert_recovers(fit.predict(NEW), truth(NEW), 2.5 / np.sqrt(n))


def test_labels_agree_with_importance_sampling():
    rng = np.random.default_rng(6)
    x, y = X[:14], X[:14, 0] > 0.5
    covariance = 16 * np.exp(-2 * np.sum((x[:, None] - x) ** 2, axis=2)) + 1e-8 * np.eye(14)
    f = rng.multivariate_normal(np.zeros(14), covariance, 400_000)
    weights = np.prod(special.expit(np.where(y, f, -f)), axis=1)
    options = {"kernel": "se", "mean": "zero", "priors": {"a": 2.0, "amplitude": 4.0}}
    posterior = quick(x, y, likelihood="bernoulli", **options).predict(x)
    # The mode, which Laplace's method would give, is up to half an sd nearer zero.
    assert np.abs((posterior.mean - np.average(f, 0, weights)) / posterior.sd).max() < 0.1


def test_a_density_in_two_inputs_integrates_to_one_and_is_near_the_truth():
    law = stats.multivariate_normal([1, 50], [[1, 6], [6, 100]])
    fit = quick(law.rvs(800, random_state=7), likelihood="density")
    u, v = np.linspace(-5, 7, 61), np.linspace(-10, 110, 61)
    grid = np.stack(np.meshgrid(u, v), axis=-1).reshape(-1, 2)
    density, cell = fit.predict(grid, "response").mean, (u[1] - u[0]) * (v[1] - v[0])
    assert cell * density.sum() == pytest.approx(1, abs=0.01)
    assert cell * np.abs(density - law.pdf(grid)).sum() < 0.15


@pytest.mark.parametrize(
    ("x", "options", "words"),
    [
        (X, {"scales": [1.0]}, "1 values, but x has 2"),
        (X, {"scales": [1.0, -1.0]}, "positive"),
        (X, {"scales": "ard"}, "scales"),
        (X[:, 0], {"geometry": "sphere"}, "several inputs"),
        (200 * X, {"geometry": "sphere"}, "latitude"),
        (X, {"geometry": "sphere", "kernel": "brownian"}, "distance"),
        (X, {"noise": "varying"}, "one input"),
        (X, {"priors": {"a": hbgp.hyperpriors.Oracle(2.0)}}, "rates for one input"),
        (X, {"likelihood": "drift"}, "one column"),
        (np.where(X > 0.999, np.nan, X) * [1, np.inf], {}, r"column 'x\[1\]'"),
        (X, {"experts": 10_000, "chains": 100, "draws": 10_000}, "GB of memory.*fewer experts"),
    ],
)
def test_refusals(x, options, words):
    with pytest.raises(hbgp.InputError, match=words):
        hbgp.fit(x, Y, **options)


def test_too_few_experts_are_refused_at_once_with_the_remedy():
    x = np.random.default_rng(8).uniform(size=(100_000, 2))
    with pytest.raises(hbgp.InputError, match=r"at least 27 experts, or experts='auto'"):
        hbgp.fit(x, x[:, 0], experts=1)


@pytest.mark.parametrize(
    ("new", "words"),
    [
        (np.ones((3, 2)), "2 column"),
        (pd.DataFrame({"u": [1.0], "v": [1.0]}), "needs"),
        (np.full((1, 5), np.nan), "missing"),
        (np.empty((0, 5)), "empty"),
        (np.array(0.3), "shape"),
    ],
)
def test_bad_new_points(large, new, words):
    with pytest.raises(hbgp.InputError, match=words):
        large[2].predict(new)


@pytest.mark.parametrize("x", [X, X[:, 0]])
def test_exact_copies_of_rows_do_not_pass_for_an_absence_of_noise(x):
    again = np.r_[:200, :150]
    fit, plain = quick(x[again], Y[again]), quick(x, Y)
    assert "150 exact copies" in repr(fit.summary())
    np.testing.assert_allclose(fit.noise_sd(x[:5]), plain.noise_sd(x[:5]), rtol=1e-6)


def test_rounded_replicates_are_not_taken_for_copies():
    x = np.repeat(X[:40], 10, axis=0)
    y = np.round(truth(x) + 0.1 * np.random.default_rng(9).normal(size=400), 1)
    assert len(quick(x, y, priors={"a": 3.0}).y) == 400


def test_a_field_on_the_sphere_is_continuous_across_the_date_line_and_the_pole():
    rng = np.random.default_rng(10)
    x = np.c_[rng.uniform(-180, 180, 250), np.degrees(np.arcsin(rng.uniform(-1, 1, 250)))]

    def field(x):
        lon, lat = np.radians(x).T
        return np.cos(lat) * np.sin(lon) + np.sin(lat) ** 2

    fit = quick(x, field(x) + 0.1 * rng.normal(size=250), geometry="sphere")
    mean = fit.predict([[180, 10], [-180, 10], [0, 90], [120, 90], [-10, 5], [350, 5]]).mean
    np.testing.assert_allclose(mean[::2], mean[1::2], atol=1e-9)
    assert_recovers(fit.predict(x), field(x), 0.045)


def test_check_coverage_finds_that_a_smooth_kernel_misses_rough_surfaces():
    fit = quick(X[:80], Y[:80], kernel="se", priors={"a": 1.0, "amplitude": 1.0})
    audit = fit.check_coverage(8)
    own, rough = (audit.coverage[kind]["pointwise"] for kind in ("posterior", "rougher"))
    assert rough.upper < 0.8 < own.upper
    assert "undercover rougher" in repr(audit)


def test_responses_among_many_points_keep_the_callers_order():
    y = np.random.default_rng(11).poisson(np.exp(2 + truth(X[:80])))
    fit = quick(X[:80], y, likelihood="poisson", priors={"a": 3.0, "amplitude": 1.0})
    new = np.random.default_rng(12).uniform(size=(5000, 2))
    f, rate = fit.predict(new), fit.predict(new, "response")
    np.testing.assert_allclose(rate.mean, np.exp(f.mean + f.sd**2 / 2), rtol=0.005)


def test_a_floor_that_is_measured_many_times_is_not_taken_for_copies():
    x = np.repeat(np.linspace(0, 1, 41), 4)
    y = np.where(x == 1, np.arange(164.0), 0.0)
    x, y = np.r_[x, np.linspace(1.1, 2, 30)], np.r_[y, np.arange(30.0)]
    assert len(quick(x, y, experts=1).y) == len(y)


@pytest.mark.parametrize("seed", range(3))
def test_fine_detail_along_one_input_is_not_taken_for_noise(seed):
    rng = np.random.default_rng(seed)
    x = rng.uniform(size=(250, 2))
    fit = quick(x, np.sin(120 * x[:, 0]) + 0.1 * rng.normal(size=250))
    assert_recovers(fit.predict(NEW), np.sin(120 * NEW[:, 0]), 0.15)


def test_a_far_outlier_in_x_does_not_hide_its_input(base):
    posterior = quick(np.vstack([X, [9999, 0.5]]), np.r_[Y, 0.0]).predict(NEW)
    assert rms((posterior.mean - base.mean) / base.sd) < 0.3


@pytest.mark.parametrize("logged", [True, False])
def test_a_skewed_input_is_bent_only_if_that_fits_better(logged, tmp_path):
    x = np.c_[np.random.default_rng(13).lognormal(0, 2, 200), X[:, 1]]
    f = x[:, 1] + (np.sin(np.log(x[:, 0])) if logged else np.sin(x[:, 0] / 5))
    quick(x, f + Y - truth(X)).save(tmp_path / "fit.nc")
    fit = hbgp.load(tmp_path / "fit.nc")
    assert ("log scale: x[0]" in fit.summary().facts["inputs"]) == logged
    assert_recovers(fit.predict(x), f, 0.05)


def test_a_zero_mean_with_tiles_counts_the_level_once(large):
    x, y, _ = large
    posterior = quick(x[["u", "v"]], y + 2, mean="zero").predict(x[:200])
    assert_recovers(posterior, truth(x[:200].to_numpy()) + 2, 0.04)
    with pytest.raises(hbgp.InputError, match="subtract the level"):
        quick(x, y + 100, mean="zero")


def test_an_array_with_a_constant_column_predicts_from_the_same_columns():
    x = np.c_[np.ones(200), X[:, 0]]
    fit = quick(x, Y, experts=1, kernel="se")
    np.testing.assert_array_equal(fit.predict(x).mean, fit.predict(X[:, 0]).mean)


def test_scales_are_matched_by_name():
    frame, priors = pd.DataFrame(X, columns=["u", "v"]), {"a": 1, "amplitude": 1, "noise_sd": 1}
    fit = hbgp.fit(frame, Y, scales=pd.Series({"v": 2.0, "u": 5.0}), priors=priors)
    assert fit.scales == {"u": 5.0, "v": 2.0}


def test_a_fit_that_has_predicted_can_be_pickled(large):
    x, _, fit = large
    before = fit.predict(x[:5]).mean
    np.testing.assert_array_equal(pickle.loads(pickle.dumps(fit)).predict(x[:5]).mean, before)
