"""Six public data sets fit with the defaults."""

import os
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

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
