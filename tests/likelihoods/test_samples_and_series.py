"""Densities, spectra and drifts: planted truths, and real data."""

import os
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure
from scipy import signal, stats

import hbgp
from hbgp.likelihoods import Density, Drift, Spectrum
from hbgp.plotting import plot_fit

QUICK = {"adaptation": "quadrature"}
needs_data = pytest.mark.skipif("HBGP_DATA_DIR" not in os.environ, reason="needs the public data")


def classic(name):
    return pd.read_csv(Path(os.environ["HBGP_DATA_DIR"], "classics", f"{name}.csv"))


def assert_holds(post, truth):
    """A planted truth is within the 99.9% band, stretched by a tenth for the band's own error."""
    lower, upper = post.band(0.999, inflate=1.1)
    assert np.all((lower <= truth) & (truth <= upper))


def test_a_joined_density_integrates_to_one_and_each_cell_has_its_mass(tmp_path):
    rng = np.random.default_rng(0)
    sample = np.r_[rng.normal(-2, 0.5, 400), rng.normal(1, 1, 1600)]
    fit = hbgp.fit(sample, likelihood="density", experts=3, **QUICK)
    grid = np.linspace(-8, 8, 4001)
    post = fit.predict(grid, "response")
    np.testing.assert_allclose(np.trapezoid(post.draws(5), grid), 1, atol=1e-4)
    for low, high in fit.cells:
        share = np.mean((low <= sample) & (sample < high))
        mass = np.trapezoid(post.mean * ((low <= grid) & (grid < high)), grid)
        assert mass == pytest.approx(share, abs=np.sqrt(share * (1 - share) / len(sample)))
    some = np.linspace(-3, 3, 13)
    truth = 0.2 * stats.norm.pdf(some, -2, 0.5) + 0.8 * stats.norm.pdf(some, 1, 1)
    assert_holds(fit.predict(some, "response"), truth)
    assert fit.predict(grid[2000], "response").mean == pytest.approx(post.mean[2000], rel=1e-12)
    fit.save(tmp_path / "fit.nc")
    np.testing.assert_array_equal(
        hbgp.load(tmp_path / "fit.nc").predict(grid, "response").sd, post.sd
    )
    assert "histogram" in plot_fit(fit, figure=Figure()).axes[0].get_legend_handles_labels()[1]


def test_a_rounded_sample_at_the_edge_of_its_support():
    sample = np.random.default_rng(0).exponential(size=2000).round(1)
    fit = hbgp.fit(sample, likelihood=Density(support=(0, np.inf)), experts=1, **QUICK)
    grid = np.linspace(0, 20, 8001)
    assert np.trapezoid(fit.predict(grid, "response").mean, grid) == pytest.approx(1, abs=1e-4)
    assert fit.predict([-1e-3], "response").mean == [0]
    assert_holds(fit.predict(grid[:1200:20], "response"), np.exp(-grid[:1200:20]))


def test_the_spectrum_of_an_autoregression_in_its_own_units():
    series, step = (
        signal.lfilter([3], [1, -1, 0.7], np.random.default_rng(0).normal(size=4001)),
        0.1,
    )
    fit = hbgp.fit(series, likelihood=Spectrum(step), experts=1, **QUICK)
    frequency, power = signal.periodogram(series, fs=1 / step)
    np.testing.assert_allclose([fit.x, fit.y], [frequency[1:], power[1:]], rtol=1e-8)
    grid = np.linspace(0.1, 4.9, 25)
    truth = 2 * step * np.abs(signal.freqz([3], [1, -1, 0.7], grid, fs=1 / step)[1]) ** 2
    post = fit.predict(grid, "response")
    assert_holds(post, truth)
    assert np.median(post.sd / post.mean) < 0.12


def test_the_drift_of_a_double_well_seen_at_uneven_times(tmp_path):
    rng = np.random.default_rng(0)
    steps, path = rng.choice([0.004, 0.02], 30_000), [0.0]
    for step, shock in zip(steps, rng.normal(size=len(steps)), strict=True):
        path.append(path[-1] + step * (path[-1] - path[-1] ** 3) + 0.8 * np.sqrt(step) * shock)
    fit = hbgp.fit(np.r_[0, np.cumsum(steps)], path, likelihood="drift", experts=1)
    grid = np.linspace(-1.4, 1.4, 15)
    post = fit.predict(grid)
    assert_holds(post, grid - grid**3)
    assert np.median(post.sd) < 0.15
    assert fit.quantiles("noise_sd", 0.5) == pytest.approx(0.8, rel=4.5 / np.sqrt(2 * len(steps)))
    fit.save(tmp_path / "fit.nc")
    np.testing.assert_array_equal(hbgp.load(tmp_path / "fit.nc").predict(grid).mean, post.mean)


@needs_data
def test_the_solar_cycle_is_the_peak_of_the_sunspot_spectrum():
    table = classic("sunspots_yearly")
    fit, periods = (
        hbgp.fit(table.year, table.sunspots, likelihood="spectrum"),
        np.arange(3, 30, 0.2),
    )
    assert fit.summary().ok
    assert 9.5 < periods[fit.predict(1 / periods, "response").mean.argmax()] < 12


@needs_data
def test_mining_disasters_became_rarer():
    table = classic("coal_yearly")
    fit = hbgp.fit(table.iloc[:, 0], table.iloc[:, 1], likelihood="poisson")
    lower, upper = fit.predict([1870, 1920], "response").interval()
    assert fit.summary().ok
    assert lower[0] > upper[1]


@needs_data
def test_old_faithful_is_predicted_better_than_by_a_kernel_estimate():
    eruptions = classic("faithful")["eruptions"].to_numpy()
    seen, held_out = eruptions[::2], eruptions[1::2]
    fit = hbgp.fit(seen, likelihood="density")
    assert fit.summary().ok
    ours = np.log(fit.predict(held_out, "response").mean).mean()
    assert ours > stats.gaussian_kde(seen).logpdf(held_out).mean()


@pytest.mark.parametrize(
    ("x", "y", "options", "words"),
    [
        (np.arange(9.0), np.arange(9.0), {"likelihood": "density"}, "takes no y"),
        (np.arange(9.0), None, {"likelihood": Density((1, 20))}, "outside support"),
        (np.r_[np.arange(50), 1e5], None, {"likelihood": "density"}, "fit its logarithm"),
        (np.ones(9), None, {"likelihood": "density"}, "constant"),
        (np.arange(9.0) ** 2, np.sin(range(9)), {"likelihood": "spectrum"}, "evenly spaced"),
        (np.sin(range(5)), None, {"likelihood": "spectrum"}, "at least 8"),
        ([*range(9), np.nan], None, {"likelihood": "spectrum"}, "missing"),
        (np.sin(range(9)), None, {"likelihood": "drift", "missing": "drop"}, "close the gaps"),
        ([0, *range(8)], np.sin(range(9)), {"likelihood": "drift"}, "repeats a time"),
        (np.arange(9.0), None, {"likelihood": Drift(0.5)}, "straight line"),
    ],
)
def test_data_of_the_wrong_kind(x, y, options, words):
    with pytest.raises(hbgp.InputError, match=words):
        hbgp.fit(x, y, **options)
