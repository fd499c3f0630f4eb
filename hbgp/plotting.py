"""The picture of a fit. For one input: the curve with its uncertainty, above the local scale."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, cast

import matplotlib.dates as mdates
import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import PolyCollection
from matplotlib.colors import LinearSegmentedColormap, LogNorm, to_rgba_array
from matplotlib.figure import Figure
from matplotlib.ticker import LogLocator, MaxNLocator, NullLocator

from hbgp.effect_plot import MOST_PANELS, by_relevance, draw_effects
from hbgp.errors import InputError, require_choice, require_positive
from hbgp.likelihoods import Density, Drift, Spectrum
from hbgp.map_plot import draw_maps
from hbgp.panels import CURVE, DATA, SCALE, epoch_shift, response
from hbgp.transition_plot import draw_transition

if TYPE_CHECKING:
    from hbgp.result import Fit
    from hbgp.surface_result import SurfaceFit

_MOST_MARKERS = 30_000
_MOST_POINTS = 15_000
_POINTS_PER_LENGTH = 8
_PATH_VALUES = 2_000_000


def plot_fit(
    fit: "Fit",
    level: float = 0.95,
    figure: Figure | None = None,
    inputs: str | Sequence[str] | None = None,
) -> Figure:
    """Draw the data and the posterior of the response.

    One input gives the curve above each expert's scale a. Two give maps of the data, the mean,
    the sd and the local scale. More give an effect plot for each of the twelve most relevant.

    Parameters
    ----------
    fit : Fit
    level : float
        Probability of the pointwise interval, the simultaneous band and the intervals of a.
    figure : matplotlib.figure.Figure, optional
        An empty figure to draw on. By default pyplot makes one, so that it shows in a notebook
        and with ``plt.show()``.
    inputs : sequence of str, optional
        Names of inputs: two for maps, or any other number for their effects. The rest are held
        at the row nearest the medians.

    Returns
    -------
    matplotlib.figure.Figure
        For one input it has two axes: the curve, and the scale. For a transition density the
        first is a heat map, and further axes hold slices through it and the colour bar. Maps
        come before their colour bars, and effects before the chart of relevance.
    """
    require_positive("level", level, below=1)
    columns = _columns(fit, inputs)
    if figure is None:
        import matplotlib.pyplot as plt

        figure = plt.figure()
    if fit.x.ndim == 1:
        _draw_one_input(figure, fit, level)
    elif len(columns) == 2:
        draw_maps(figure, cast("SurfaceFit", fit), columns)
    else:
        draw_effects(figure, cast("SurfaceFit", fit), columns, level)
    return figure


def _columns(fit: "Fit", inputs: str | Sequence[str] | None) -> list[int]:
    """Return the columns of `fit.x` to draw."""
    known = [axis.name for axis in fit.inputs]
    if inputs is None and len(known) > 2:
        return by_relevance(cast("SurfaceFit", fit))[:MOST_PANELS]
    if inputs is None:
        return list(range(len(known)))
    names = [str(name) for name in (inputs if np.ndim(inputs) else [inputs])]
    if not 1 <= len(set(names)) == len(names) <= MOST_PANELS:
        raise InputError(f"inputs must hold 1 to {MOST_PANELS} different names, not {inputs!r}")
    return [known.index(require_choice("each of inputs", name, known)) for name in names]


def _draw_one_input(figure: Figure, fit: "Fit", level: float) -> None:
    cells = np.clip(fit.cells, *_shown_range(fit))
    scales = fit.quantiles("a", [(1 - level) / 2, 0.5, (1 + level) / 2])
    figure.set_size_inches(10, 6)
    figure.set_layout_engine("constrained")
    shift = epoch_shift(fit, 0)
    percent = f"{100 * level:.10g}%"
    if fit.transitions is None:
        top, bottom = figure.subplots(2, sharex=True, height_ratios=[3, 1])
        _draw_curve(top, fit, _grid(cells, scales[1], len(fit.x)), shift, level, percent)
    else:
        panels = figure.add_gridspec(2, 2, height_ratios=[3, 1], width_ratios=[5, 2])
        top = figure.add_subplot(panels[0, 0])
        bottom = figure.add_subplot(panels[1, 0], sharex=top)
        draw_transition(fit, level, top, figure.add_subplot(panels[0, 1], sharey=top))
    _draw_scales(bottom, cells + shift, scales, fit.shares, percent)

    bottom.set_xlabel(fit.x_name, parse_math=False, usetex=False)
    bottom.set_ylabel("scale a, per day" if fit.axis.is_time else "scale a")
    if fit.axis.is_time:
        locator = mdates.AutoDateLocator()
        bottom.xaxis.set(major_locator=locator)
        bottom.xaxis.set(major_formatter=mdates.ConciseDateFormatter(locator))
    for axes in top, bottom:
        legend = axes.legend(
            loc="lower left", bbox_to_anchor=(0, 1), ncols=4, frameon=False, borderpad=0
        )
        for line in legend.get_lines():  # the markers of many rows are too small to see alone
            line.set_markersize(5)
        axes.spines[["top", "right"]].set_visible(False)
        axes.margins(x=0.01)


def _shown_range(fit: "Fit") -> tuple[float, float]:
    if not isinstance(fit.likelihood, Density):
        return fit.x.min(), fit.x.max()
    # In the empty margins a band that is symmetric in f soars, and would flatten all the rest.
    low, high = fit.x[fit.y > 0][[0, -1]]
    return max(low - (high - low) / 20, fit.x[0]), min(high + (high - low) / 20, fit.x[-1])


def _draw_curve(
    axes: Axes, fit: "Fit", grid: np.ndarray, shift: float, level: float, percent: str
) -> None:
    # The largest deviation of a long path varies little, so fewer paths fix the band's width.
    paths = min(max(_PATH_VALUES // len(grid), round(10 / (1 - level))), 2000)
    posterior = response(fit, fit.axis.decode(grid), paths=paths)
    interval = posterior.interval(level)
    band = posterior.band(level) if posterior.has_paths else None

    if isinstance(fit.likelihood, Density):
        _draw_histogram(axes, fit, shift)
    else:
        _draw_data(axes, fit.x + shift, fit.y)
    width = min(1.1, 3000 / len(grid))  # a thick line through a rough curve is a solid block
    axes.plot(grid + shift, posterior.mean, color=CURVE, linewidth=width, label="posterior mean")
    for edges, alpha, name in (
        (interval, 0.35, "pointwise interval"),
        (band, 0.15, "simultaneous band"),
    ):
        if edges is not None:
            label = f"{percent} {name}"
            axes.fill_between(grid + shift, *edges, color=CURVE, alpha=alpha, lw=0, label=label)
    if isinstance(fit.likelihood, Spectrum):
        axes.set_yscale("log")
    if isinstance(fit.likelihood, Drift):  # single increments are mostly noise, and would hide it
        low, high = np.quantile(interval, [0.02, 0.98])
        axes.set_ylim(low - (high - low) / 2, high + (high - low) / 2)
    axes.set_ylabel(fit.y_name, parse_math=False, usetex=False)


def _grid(cells: np.ndarray, scales: np.ndarray, rows: int) -> np.ndarray:
    """Return sorted points that resolve each expert's length 1/a, within a limit on their count."""
    if np.all(cells == cells[0]):
        cells, scales = cells[:1], scales.max(keepdims=True)
    widths = cells[:, 1] - cells[:, 0]
    # Many or precise rows show detail well below 1/a, up to what a screen can show.
    fewest = np.clip(3 * rows, 600, 2000)
    counts = widths * np.maximum(_POINTS_PER_LENGTH * scales, fewest / widths.sum())
    counts *= min(1, _MOST_POINTS / counts.sum())
    pieces = map(np.linspace, cells[:, 0], cells[:, 1], counts.astype(int) + 2)
    return np.unique(np.concatenate(list(pieces)))


def _draw_data(axes: Axes, x: np.ndarray, y: np.ndarray) -> None:
    if len(x) <= _MOST_MARKERS:
        size = float(np.clip(80 / np.sqrt(len(x)), 1.2, 5))
        axes.plot(x, y, "o", color=DATA, ms=size, mew=0, alpha=0.6, zorder=0.5, label="data")
        return
    # Markers would be slow and merge into a block; counts show every row, outliers included.
    counts, x_edges, y_edges = np.histogram2d(x, y, bins=(500, 220))
    greys = LinearSegmentedColormap.from_list("data", ["#dee2e6", "#868e96"])
    image = axes.pcolorfast(x_edges, y_edges, counts.T, cmap=greys, norm=LogNorm(vmin=1))
    image.sticky_edges.y.clear()
    axes.plot([], [], "s", color="#adb5bd", label="data (darker is denser)")


def _draw_histogram(axes: Axes, fit: "Fit", shift: float) -> None:
    """The fit's own bins, joined until they are wide enough to read."""
    assert fit.weight is not None
    widths = fit.weight / (fit.weight @ fit.y)
    edges = np.r_[fit.x[0] - widths[0] / 2, fit.x + widths / 2]
    first, last = np.flatnonzero(fit.y)[[0, -1]]
    even = np.linspace(edges[first], edges[last + 1], 36)
    kept = np.unique(np.abs(edges - even[:, None]).argmin(axis=1))
    heights = np.add.reduceat(widths * fit.y, kept[:-1]) / np.diff(edges[kept])
    axes.stairs(heights, edges[kept] + shift, color=DATA, alpha=0.6, label="histogram")


def _draw_scales(
    axes: Axes, cells: np.ndarray, scales: np.ndarray, shares: np.ndarray, percent: str
) -> None:
    """Each expert's a over its cell, as strongly as it has a say."""
    lower, median, upper = scales
    axes.hlines(median, cells[:, 0], cells[:, 1], to_rgba_array(SCALE, shares).tolist())
    axes.plot([], [], color=SCALE, label="a of each expert (larger is rougher)")
    if np.any(upper > lower):
        corners = np.dstack([cells[:, [0, 1, 1, 0]], scales[[0, 0, 2, 2]].T])
        shades = to_rgba_array(SCALE, 0.2 * shares)
        boxes = PolyCollection(list(corners), facecolors=shades)
        axes.add_collection(boxes)
        axes.fill([], [], color=SCALE, alpha=0.2, linewidth=0, label=f"{percent} interval")
    axes.set_yscale("log")
    axes.set_ylim(lower.min() / 1.15, upper.max() * 1.15)
    if upper.max() < 10 * lower.min():
        # Within one decade the default labels are crowded or absent.
        axes.yaxis.set(major_locator=MaxNLocator(4), minor_locator=NullLocator())
    else:
        if upper.max() < 100 * lower.min():  # there may be just one power of ten to label
            axes.yaxis.set_major_locator(LogLocator(subs=(1, 3), numticks=9))
        axes.tick_params(axis="y", which="minor", labelleft=False)
    axes.yaxis.set_major_formatter("{x:g}")
