"""Effect plots: the response along each input while the others are held, and their relevance."""

import math
from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from hbgp.likelihoods import Density
from hbgp.panels import (
    CURVE,
    DATA,
    PLAIN,
    SCALE,
    epoch_shift,
    held_text,
    mark_input,
    response,
    shortened,
)
from hbgp.slices import as_inputs, bin_edges, bulk, row_counts, typical_row, unwrapped

if TYPE_CHECKING:
    from hbgp.surface_result import SurfaceFit

MOST_PANELS = 12
_MOST_BARS = 24
_POINTS = 150
#: The height of the histogram at the foot of a panel, as a share of the panel's.
_FOOT = 0.12


def by_relevance(fit: "SurfaceFit") -> list[int]:
    """The columns of `fit.x`, the most relevant first."""
    return sorted(range(len(fit.inputs)), key=lambda k: -fit.relevance[fit.inputs[k].name])


def draw_effects(figure: Figure, fit: "SurfaceFit", columns: Sequence[int], level: float) -> None:
    """Draw a panel for each of `columns` and, beside several, the relevance of the inputs."""
    row = typical_row(fit)
    grids = [_grid(*bulk(fit, column), row[column]) for column in columns]
    points = np.tile(row, (len(columns), _POINTS, 1))
    for line, column, grid in zip(points, columns, grids, strict=True):
        line[:, column] = grid
    posterior = response(fit, as_inputs(fit, np.concatenate(list(points))))
    curves = np.reshape([posterior.mean, *posterior.interval(level)], (3, len(columns), _POINTS))

    figure.set_layout_engine("constrained")
    panels = _panels(figure, len(columns))
    for axes, column, grid, (mean, lower, upper) in zip(
        panels, columns, grids, curves.swapaxes(0, 1), strict=True
    ):
        by, label = epoch_shift(fit, column), f"{100 * level:.10g}% pointwise interval"
        axes.plot(grid + by, mean, color=CURVE, linewidth=1.3, label="posterior mean")
        axes.fill_between(grid + by, lower, upper, color=CURVE, alpha=0.3, lw=0, label=label)
        if len(columns) > 1:
            axes.axvline(row[column] + by, color=DATA, ls=":", lw=1, label="value in the held row")
        _draw_foot(axes, fit, column, grid)
        mark_input(axes.xaxis, fit, column)
        axes.set_xlim(grid[0] + by, grid[-1] + by)
        axes.spines[["top", "right"]].set_visible(False)
    span = np.ptp(curves)
    panels[0].set_ylim(curves.min() - 1.5 * _FOOT * span, curves.max() + span / 30)
    figure.supylabel(shortened(fit.y_name, 40), fontsize="medium", **PLAIN)
    free = columns if len(columns) == 1 else []
    text = held_text(fit, row, free, int(12 * figure.get_figwidth()))
    figure.suptitle(text, fontsize="medium", **PLAIN)
    handles, labels = panels[0].get_legend_handles_labels()
    figure.legend(handles, labels, loc="outside lower center", ncols=4, frameon=False)
    if len(columns) > 1:
        _draw_relevance(figure.axes[-1], fit)


def _grid(low: float, high: float, held: float) -> np.ndarray:
    """Even points and the held value, at which a rough curve has a corner."""
    ends = min(low, held), max(high, held)
    return np.sort(np.r_[np.linspace(*ends, _POINTS - 1), held])


def _panels(figure: Figure, count: int) -> list[Axes]:
    """Axes that share their y axis, with one more on their right if there are several."""
    if count == 1:
        figure.set_size_inches(7.5, 4.8)
        return [figure.add_subplot()]
    across = 2 if count == 4 else 3
    down = math.ceil(count / across)
    figure.set_size_inches(11, 1.2 + max(2.1 * down, 2.8))
    cells = figure.add_gridspec(down, across + 1, width_ratios=[*[1] * across, across / 4.5])
    panels: list[Axes] = []
    for k in range(count):
        axes = figure.add_subplot(cells[divmod(k, across)], sharey=panels[0] if panels else None)
        axes.tick_params(labelleft=k % across == 0)
        panels.append(axes)
    figure.add_subplot(cells[:, -1])
    return panels


def _draw_foot(axes: Axes, fit: "SurfaceFit", column: int, grid: np.ndarray) -> None:
    """A histogram of the input, which unlike a rug stays legible for any number of rows."""
    values, binned = unwrapped(fit, column), isinstance(fit.likelihood, Density)
    edges = bin_edges(values) if binned else np.linspace(grid[0], grid[-1], 41)
    heights = np.histogram(values, edges, weights=row_counts(fit))[0] / np.diff(edges)
    axes.stairs(
        _FOOT * heights / heights.max(),
        edges + epoch_shift(fit, column),
        transform=axes.get_xaxis_transform(),
        fill=True,
        color="#adb5bd",
        label="where the data lie",
    )


def _draw_relevance(axes: Axes, fit: "SurfaceFit") -> None:
    names = [fit.inputs[column].name for column in by_relevance(fit)[:_MOST_BARS]]
    axes.barh(range(len(names)), [fit.relevance[name] for name in names], 0.7, color=SCALE)
    axes.set_yticks(range(len(names)), [shortened(name, 18) for name in names], **PLAIN)
    axes.set_ylim(len(names) - 0.5, -0.5)
    some = f"\n(top {len(names)} of {len(fit.inputs)})" if len(names) < len(fit.inputs) else ""
    axes.set_xlabel(f"relevance{some}")
    axes.spines[["top", "right"]].set_visible(False)
