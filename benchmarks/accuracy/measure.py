"""Scores of one smoother, on one simulated data set or one fold of a real curve."""

import os
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from scipy import stats
from threadpoolctl import threadpool_limits

from benchmarks.accuracy.smoothers import SMOOTHERS
from benchmarks.accuracy.suite import GRID, Case

FOLDS = 5
#: Each curve's file under ``HBGP_DATA_DIR/classics``, and its x and y as expressions.
CURVES = {
    "mcycle": ("mcycle", "times", "accel"),
    "lidar": ("lidar", "range", "logratio"),
    "nile": ("nile", "year", "flow"),
    "sunspots": ("sunspots_yearly", "year", "sunspots"),
    "CO2": ("co2_mauna_loa_monthly", "decimal_year", "co2"),
    "births": ("births_us_1969_1988", "index", "births"),
}


def simulated(smoother: str, case: Case, replication: int) -> list[dict[str, Any]]:
    """The errors and coverage on the even grid."""
    with threadpool_limits(1):
        answers, f = SMOOTHERS[smoother](*case.simulate(replication), GRID), case.f(GRID)
    records = []
    for tool, answer in answers.items():
        miss = np.maximum(np.maximum(answer.lower - f, f - answer.upper), 0)
        error = np.sqrt(np.mean((answer.mean - f) ** 2))
        scores = {
            "l2_error": error,
            "interval_score": np.mean(answer.upper - answer.lower + 40 * miss),
            "pointwise": np.mean(miss == 0),
            "seconds": answer.seconds,
            "covered": miss == 0,
        }
        if answer.band is not None:
            in_band = np.all((answer.band[0] <= f) & (f <= answer.band[1]))
            scores |= {"radius": answer.radius, "ball": float(error <= answer.radius)}
            scores["band"] = float(in_band)
        records.append(case._asdict() | {"replication": replication, "tool": tool} | scores)
    return records


def real(smoother: str, curve: str, fold: int) -> list[dict[str, Any]]:
    """The CRPS of held-out rows, under a normal with each smoother's mean and sd of y."""
    name, *columns = CURVES[curve]
    table = pd.read_csv(Path(os.environ["HBGP_DATA_DIR"], "classics", f"{name}.csv"))
    x, y = (table.eval(column).to_numpy(float) for column in columns)
    out = np.random.default_rng(0).permutation(len(x)) % FOLDS == fold
    with threadpool_limits(1):
        answers = SMOOTHERS[smoother](x[~out], y[~out], x[out])
    records = []
    for tool, answer in answers.items():
        z = (y[out] - answer.mean) / answer.y_sd
        crps = z * (2 * stats.norm.cdf(z) - 1) + 2 * stats.norm.pdf(z) - np.pi**-0.5
        scores = {"crps": np.mean(answer.y_sd * crps), "coverage": np.mean(np.abs(z) < 1.96)}
        records.append({"curve": curve, "fold": fold, "tool": tool} | scores)
    return records
