"""How fast the error falls with n."""

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from reports import tables


def known_exponent(regularity: float, smoothness: float) -> float:
    """Return r in the rate ``n^-r`` of an unscaled prior, for a truth of some smoothness."""
    return min(regularity, smoothness) / (2 * regularity + 1)


def exponents(results: pd.DataFrame, metric: str = "l2_error") -> pd.DataFrame:
    """Return r in ``metric ~ n^-r`` for each truth and method, as rows of the metric "exponent".

    It is the least-squares slope on log axes. The data sets of different n are independent, so
    their Monte Carlo errors add in squares.
    """
    rows = []
    errors = tables.select(results, metric=metric)
    for labels, group in errors.groupby(["truth", "method"], sort=False):
        weights = np.linalg.pinv(np.vander(np.log(group["n"]), 2))[0]
        value = -weights @ np.log(group["value"])
        half = np.linalg.norm(weights * (group["upper"] / group["value"] - 1))
        rows.append([*labels, "exponent", value, value - half, value + half])
    return pd.DataFrame(rows, columns=["truth", "method", "metric", "value", "lower", "upper"])


def plot_by_n(results: pd.DataFrame) -> Figure:
    """Draw the L2 error and the ball's coverage against n, with a column for each truth."""
    truths = results["truth"].unique()
    figure = Figure(figsize=(10, 6), layout="constrained")
    grid = figure.subplots(2, len(truths), sharex=True, sharey="row", squeeze=False)
    for (top, bottom), truth in zip(grid.T, truths, strict=True):
        for axes, metric in [(top, "l2_error"), (bottom, "ball_coverage")]:
            chosen = tables.select(results, truth=truth, metric=metric)
            for index, (method, rows) in enumerate(chosen.groupby("method", sort=False)):
                # A small shift keeps methods with equal values visible.
                n, bars = rows["n"] * 1.03**index, rows[["lower", "upper"]].T - rows["value"]
                axes.errorbar(n, rows["value"], bars.abs(), marker="osD^v"[index], label=method)
        top.set(title=truth, xscale="log", yscale="log")
        bottom.set(xlabel="n", ylim=(-0.03, 1.03))
        bottom.axhline(0.95, color="0.3", linestyle="--", linewidth=0.8)
    grid[0, 0].set_ylabel("L2 error")
    grid[1, 0].set_ylabel("ball coverage")
    figure.legend(*top.get_legend_handles_labels(), loc="outside lower center", ncols=4)
    return figure
