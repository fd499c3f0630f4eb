"""Transition densities of planted chains, against their closed forms."""

import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure
from scipy import stats

import hbgp
from hbgp.cli import main
from hbgp.errors import ConvergenceWarning
from hbgp.plotting import plot_fit

QUICK = {"likelihood": "transition", "adaptation": "quadrature", "experts": 1}


def chain(step, shocks):
    path = [0.0]
    for shock in shocks:
        path.append(step(path[-1], shock))
    return np.array(path)


def normals(n):
    return np.random.default_rng(0).normal(size=n)


def pairs(states, offsets, center, scale=np.ones_like):
    states, offsets = (values.ravel() for values in np.meshgrid(states, offsets, indexing="ij"))
    return np.c_[states, center(states) + scale(states) * offsets], offsets


def assert_recovers(post, truth, error):
    """The truth is within the 99.9% band, and the mean within a relative `error` of it."""
    lower, upper = post.band(0.999, inflate=1.1)
    assert np.all((lower <= truth) & (truth <= upper))
    assert np.sqrt(np.mean((post.mean / truth - 1) ** 2)) < error
    assert np.median(post.sd / post.mean) < error


def spread(state):
    return 0.1 + 0.15 * state**2 / (1 + state**2)


@pytest.fixture(scope="module")
def series():
    return chain(lambda x, z: 0.7 * x + z, normals(2000))


@pytest.fixture(scope="module")
def linear(series):
    return hbgp.fit(series, **QUICK)


@pytest.fixture(scope="module")
def curved():
    series = chain(lambda x, z: np.sin(3 * x) + spread(x) * z, normals(4000))
    return hbgp.fit(series, **QUICK | {"experts": 2})


def test_a_linear_autoregression(linear):
    points, z = pairs(np.linspace(-2, 2, 5), np.linspace(-1.8, 1.8, 7), lambda x: 0.7 * x)
    assert linear.summary().ok
    assert_recovers(linear.predict(points, "response"), stats.norm.pdf(z), 0.1)


def test_a_narrow_curved_ridge_of_varying_width(curved):
    points, z = pairs(
        np.linspace(-1, 1, 9), np.linspace(-1.5, 1.5, 5), lambda x: np.sin(3 * x), spread
    )
    assert curved.n_experts == 2
    assert curved.summary().ok
    assert_recovers(
        curved.predict(points, "response"), stats.norm.pdf(z) / spread(points[:, 0]), 0.15
    )


def test_every_path_integrates_to_one_at_any_state(curved):
    grid = np.sinh(np.linspace(-4, 4, 3001))
    for state in -0.37, curved.cells[0, 1], 1.6:
        post = curved.predict(np.c_[np.full(len(grid), state), grid], "response")
        np.testing.assert_allclose(np.trapezoid(post.draws(20), grid), 1, atol=1e-4)
    alone = curved.predict([[1.6, grid[1200]]], "response")
    assert alone.mean == pytest.approx(post.mean[1200], rel=1e-9)


def test_nuts_finds_two_modes_that_the_pilot_lacks_and_survives_a_file(tmp_path):
    signs = np.random.default_rng(1).choice([-1, 1], 1500)
    series = chain(lambda x, z: 0.5 * x + z, signs + 0.5 * normals(1500))
    fit = hbgp.fit(series, likelihood="transition", experts=1, chains=2, warmup=200, draws=300)
    points, z = pairs([-1, 0.0, 1], np.linspace(-1.5, 1.5, 7), lambda x: 0.5 * x)
    post = fit.predict(points, "response")
    assert_recovers(post, (stats.norm.pdf(z, -1, 0.5) + stats.norm.pdf(z, 1, 0.5)) / 2, 0.2)
    assert fit.to_arviz().posterior["a"].shape == (2, 300, 1)

    # f is the log ratio to the pilot, which here is the normal law of the same variance.
    ratio = post.mean / stats.norm.pdf(z, 0, np.sqrt(1.25))
    np.testing.assert_allclose(fit.predict(points).mean, np.log(ratio), atol=0.25)

    fit.save(tmp_path / "fit.nc")
    again = hbgp.load(tmp_path / "fit.nc").predict(points, "response")
    np.testing.assert_array_equal(again.interval(), post.interval())


def test_the_grid_refines_where_the_state_switches_the_shape():
    # The two laws have one mean and variance, so the pilot cannot tell them apart.
    shocks = np.random.default_rng(0).gumbel(size=20_000) - np.euler_gamma
    series = chain(lambda x, z: z * np.sign(np.sin(5 * x) + 1e-9), shocks)
    fit = hbgp.fit(series, **QUICK, priors={"a": 3.0, "amplitude": 1.0})
    states = np.pi / 10 * np.array([-3, -1, 1, 3])
    points, z = pairs(states, [-0.6, 0.6], np.zeros_like)
    truth = stats.gumbel_r.pdf(z * np.sign(np.sin(5 * points[:, 0])) + np.euler_gamma)
    np.testing.assert_allclose(fit.predict(points, "response").mean, truth, rtol=0.2)


def test_detail_beyond_the_finest_grid_is_reported():
    shocks = np.random.default_rng(0).gumbel(size=40_000) - np.euler_gamma
    series = chain(
        lambda x, z: z * np.sign(np.sin(5 * x) + np.sin(11 * x) + np.sin(19 * x) + 1e-9), shocks
    )
    with pytest.warns(ConvergenceWarning, match="finer than its grid"):
        fit = hbgp.fit(series, **QUICK, priors={"a": 3.0, "amplitude": 1.0})
    assert not fit.summary().ok


def test_rounding_shows_as_no_comb():
    series = chain(lambda x, z: 0.95 * x + z, normals(3000)).round()
    fit = hbgp.fit(series, **QUICK | {"experts": "auto"})
    points, z = pairs([0.0, 2.0], np.linspace(-1.5, 1.5, 31), lambda x: 0.95 * x)
    # Rounding the state, rounding the next value and spreading it again each add about 1/12.
    truth = stats.norm.pdf(z, 0, np.sqrt(1 + 3 / 12))
    np.testing.assert_allclose(fit.predict(points, "response").mean, truth, rtol=0.25)


def test_units_times_and_order_do_not_matter(series, linear):
    days, order = pd.date_range("2001-01-01", periods=len(series)), np.argsort(normals(len(series)))
    fit = hbgp.fit(days[order], (1e7 + 5e4 * series)[order], **QUICK)
    points = np.array([[0.0, 0.5], [1.0, -1.0]])
    moved = fit.predict(1e7 + 5e4 * points, "response")
    np.testing.assert_allclose(5e4 * moved.mean, linear.predict(points, "response").mean, rtol=0.01)


def test_no_transition_spans_a_gap(series):
    values = np.where(np.arange(200) == 70, np.nan, series[:200])
    fit = hbgp.fit(np.arange(200), values, **QUICK, missing="drop")
    every = np.c_[series[:199], series[1:200]]
    np.testing.assert_array_equal(fit.transitions, np.delete(every, [69, 70], axis=0))


def test_the_plot_maps_the_density(linear):
    heat, _, slices, _ = plot_fit(linear, figure=Figure()).axes
    (mesh,) = heat.collections
    corners = mesh.get_coordinates()
    state, following = np.moveaxis(corners[1:, 1:] + corners[:-1, :-1], 2, 0) / 2
    error = mesh.get_array() - stats.norm.pdf(following, 0.7 * state)
    assert np.abs(error[np.abs(state) < 2]).max() < 0.05
    assert len(slices.collections) == len(slices.lines) == 3


@pytest.mark.parametrize("source", [["--grid=5"], ["new.csv"]])
def test_the_command_line_says_how_to_predict(linear, source, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    linear.save("fit.nc")
    (tmp_path / "new.csv").write_text("state,next\n0,1\n")
    assert main(["predict", "fit.nc", *source, "--out=out"]) != 0
    (line,) = capsys.readouterr().err.splitlines()
    assert "np.c_[state, next_state]" in line


@pytest.mark.parametrize(
    ("x", "y", "words"),
    [
        (normals(30), None, "at least 50"),
        (np.c_[normals(99), normals(99)], None, "one column"),
        (np.r_[normals(99), np.nan], None, "missing"),
        (np.arange(200) % 3, None, "discrete chain"),
        (np.geomspace(1, 1e6, 99), normals(99), "evenly spaced"),
        (np.arange(99.0), None, "fixes the next"),
        (chain(lambda x, _: 1 - 1.9 * x**2, range(300)), None, "fixes the next"),
        (np.repeat(normals(99), 2), None, "exactly the state itself"),
        (np.maximum(normals(500), 0), None, "exactly 0"),
    ],
)
def test_series_of_the_wrong_kind(x, y, words):
    with pytest.raises(hbgp.InputError, match=words):
        hbgp.fit(x, y, **QUICK)


@pytest.mark.parametrize(
    ("x_new", "target", "words"),
    [
        ([0.0, 1.0], "response", "two columns"),
        (np.ones((4, 3)), "f", "two columns"),
        ([[0.0, np.nan]], "response", "missing"),
        (np.empty((0, 2)), "response", "empty"),
        ([[0.0, 1.0]], "y", "no new y"),
    ],
)
def test_points_of_the_wrong_kind(linear, x_new, target, words):
    with pytest.raises(hbgp.InputError, match=words):
        linear.predict(x_new, target)
