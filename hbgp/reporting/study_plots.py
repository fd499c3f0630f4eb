"""Plots of the tables of a study."""

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    import pandas as pd
    from matplotlib.figure import Figure

_MARKERS = "osD^v"
_MAX_INCHES = 40


def metric_label(metric: str) -> str:
    """Return a metric's name in words."""
    return metric.replace("_", " ").replace("l2", "L2")


def plot_estimates(
    estimates: "pd.DataFrame",
    methods: Sequence[str],
    metrics: Sequence[str],
    references: Mapping[str, float],
) -> "Figure":
    """Draw values with their Monte Carlo intervals: a panel per metric, a colour per method.

    Parameters
    ----------
    estimates
        Rows of a study's `results` or `differences`.
    methods
        All of the study's methods, so that each keeps its colour from plot to plot.
    metrics
        The panels, from left to right.
    references
        Where to draw a dashed line, for the metrics that have one.
    """
    from matplotlib.figure import Figure

    labels = "n = " + estimates["n"].map("{:,}".format) + "\nm = " + estimates["experts"]
    if estimates["truth"].nunique() > 1:
        labels = estimates["truth"] + "\n" + labels.str.replace("\n", ", ")
    settings = {label: row for row, label in enumerate(labels.unique())}
    height = 1.3 + 0.2 * (len(methods) // 3) + len(settings) * max(0.45, 0.11 * len(methods))
    figure = Figure(figsize=(10, min(height, _MAX_INCHES)), layout="constrained")
    panels = figure.subplots(1, len(metrics), sharey=True, squeeze=False)[0]
    for panel, metric in zip(panels, metrics, strict=True):
        handles = []
        for index, method in enumerate(methods):
            rows = estimates[(estimates["metric"] == metric) & (estimates["method"] == method)]
            places = labels[rows.index].map(settings).astype(float)  # if empty, it stays text
            y = places + 0.8 * ((index + 0.5) / len(methods) - 0.5)
            color, marker = f"C{index}", _MARKERS[(index + index // 10) % len(_MARKERS)]
            panel.hlines(y, rows["lower"], rows["upper"], color=color, linewidth=1.2)
            handles += panel.plot(rows["value"], y, marker, color=color, markersize=4)
        if metric in references:
            panel.axvline(references[metric], color="0.3", linestyle="--", linewidth=0.8)
        for row in range(0, len(settings), 2):
            panel.axhspan(row - 0.5, row + 0.5, color="0.95", zorder=0)
        panel.set_title(metric_label(metric), fontsize=10)
        panel.tick_params(labelsize=8)
        panel.locator_params(axis="x", nbins=4)
    panels[0].set_yticks(range(len(settings)), list(settings), parse_math=False)
    panels[0].set_ylim(len(settings) - 0.5, -0.5)
    shown = [index for index, method in enumerate(methods) if method in set(estimates["method"])]
    entries = [handles[index] for index in shown], [methods[index] for index in shown]
    legend = figure.legend(*entries, loc="outside lower center", ncols=3, frameon=False)
    for text in legend.get_texts():
        text.set(parse_math=False, fontsize=9)
    return figure


def plot_examples(panels: Mapping[str, "pd.DataFrame"], columns: int) -> "Figure":
    """Draw the truth in black, with a posterior mean and its pointwise interval, in each panel.

    Parameters
    ----------
    panels
        Each panel's title, with its rows of a study's `examples`.
    columns
        How many panels stand side by side.
    """
    from matplotlib.figure import Figure

    rows = -(-len(panels) // columns)
    size = (max(10, 2.1 * columns), min(0.3 + 1.8 * rows, _MAX_INCHES))
    figure = Figure(figsize=size, layout="constrained")
    grid = figure.subplots(rows, columns, sharex=True, sharey=True, squeeze=False).ravel()
    for axes, (title, curves) in zip(grid, panels.items(), strict=False):
        axes.fill_between(curves["x"], curves["lower"], curves["upper"], alpha=0.3, linewidth=0)
        axes.plot(curves["x"], curves["f"], color="black", linewidth=0.9)
        axes.plot(curves["x"], curves["mean"], color="C0", linewidth=1.1)
        axes.set_title(title, fontsize=8, parse_math=False)
        axes.tick_params(labelsize=7)
        axes.margins(x=0)
    for axes in grid[len(panels) :]:
        axes.set_visible(False)
    return figure
