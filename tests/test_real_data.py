"""Public data sets fit with the defaults."""

import os
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import hbgp

pytestmark = pytest.mark.skipif("HBGP_DATA_DIR" not in os.environ, reason="HBGP_DATA_DIR is unset")


@pytest.mark.parametrize(
    ("name", "x_name", "y_name"),
    [
        ("mcycle", "times", "accel"),
        ("lidar", "range", "logratio"),
        ("nile", "year", "flow"),
        ("sunspots_yearly", "year", "sunspots"),
        ("co2_mauna_loa_monthly", "decimal_year", "co2"),
        ("births_us_1969_1988", "date", "births"),
    ],
)
def test_defaults_converge_and_describe_the_data(name, x_name, y_name):
    path = Path(os.environ["HBGP_DATA_DIR"], "classics", f"{name}.csv")
    table = pd.read_csv(path, parse_dates=[x_name] if x_name == "date" else None)
    x, y = table[x_name], table[y_name]
    fit = hbgp.fit(x, y)
    summary = fit.summary()
    assert summary.max_r_hat <= 1.01
    assert summary.divergences == 0
    assert summary.ok

    # Converging to a useless fit would pass the above: it must also beat a straight line, and its
    # intervals for y must hold the data, to three binomial standard errors.
    post = fit.predict(x, target="y")
    line = np.polynomial.Polynomial.fit(fit.x, y, 1)(fit.x)
    assert np.mean((y - post.mean) ** 2) < np.mean((y - line) ** 2)
    lower, upper = post.interval(0.95)
    assert np.mean((lower < y) & (y < upper)) > 0.95 - 3 * np.sqrt(0.95 * 0.05 / len(y))


@pytest.fixture(scope="module")
def treasury():
    return pd.read_csv(Path(os.environ["HBGP_DATA_DIR"], "classics", "treasury_yields_daily.csv"))


def test_treasury_yields_drift_little_and_are_more_volatile_when_high(treasury):
    fit = hbgp.fit(treasury.day, treasury.tcm1yd, likelihood="drift")
    assert fit.summary().ok
    states, changes = treasury.tcm1yd.to_numpy()[:-1], np.diff(treasury.tcm1yd)
    assert np.std(fit.predict(states).mean) < np.std(changes) / 4
    volatility = fit.noise_sd(states)
    for low, high in (3, 5), (12, 16):
        near = (low < states) & (states < high)
        typical = np.sqrt(np.mean(volatility[near] ** 2))
        assert typical == pytest.approx(np.std(changes[near]), rel=0.25)


def test_treasury_transitions_are_smooth_and_hold_the_observed_changes(treasury):
    fit = hbgp.fit(treasury.day, treasury.tcm1yd, likelihood="transition")
    assert fit.summary().ok
    states, changes = treasury.tcm1yd.to_numpy()[:-1], np.diff(treasury.tcm1yd)
    for state in 5.5, 8.0, 13.0:
        # Yields are quoted in steps of 0.01, so this is a whole number of steps and a half.
        near = np.abs(states - state) < 0.07 * state
        reach = np.quantile(np.abs(changes[near]), 0.6, method="lower") + 0.005
        grid = np.linspace(-reach, reach, 201)
        density = fit.predict(np.c_[np.full(len(grid), state), state + grid], "response").mean
        share = np.mean(np.abs(changes[near]) < reach)
        assert np.trapezoid(density, grid) == pytest.approx(share, abs=0.08)
        assert np.abs(np.diff(density)).sum() < 2 * density.max()  # a comb would rise many times

    some = np.c_[states, states + changes][::5]
    ours = np.log(fit.predict(some, "response").mean).mean()
    assert ours > stats.t.logpdf(changes[::5], *stats.t.fit(changes, floc=0, fdf=3)).mean()
