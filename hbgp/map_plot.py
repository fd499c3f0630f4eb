"""Maps over two inputs: the data, the posterior mean and sd, and the local scale."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import LogNorm, Normalize
from matplotlib.figure import Figure
from matplotlib.ticker import LogLocator, MaxNLocator, NullLocator

from hbgp.likelihoods import Bernoulli, Density
from hbgp.panels import PLAIN, epoch_shift, held_text, mark_input, response, shortened
from hbgp.slices import as_inputs, bin_edges, bulk, is_longitude, typical_row, unwrapped

if TYPE_CHECKING:
    from hbgp.surface_result import SurfaceFit

_POINTS = 14_400
_MOST_MARKERS = 10_000
_MOST_DOTS = 1_000
#: A panel is at most this many times as long as it is wide.
_MOST_STRETCH = 3.0


def draw_maps(figure: Figure, fit: "SurfaceFit", columns: Sequence[int]) -> None:
    """Draw four maps, with the first of two inputs across and the second upwards."""
    sliced, is_density = len(fit.inputs) > 2, isinstance(fit.likelihood, Density)
    data = [unwrapped(fit, column) for column in columns]
    ranges = np.array(
        [bulk(fit, column) for column in columns]
        if sliced or is_density
        else [(values.min(), values.max()) for values in data]
    )
    aspect = _aspect(fit, columns, ranges)
    counts = round(np.sqrt(_POINTS / aspect)), round(np.sqrt(_POINTS * aspect))
    sides = list(map(np.linspace, ranges[:, 0], ranges[:, 1], counts))
    row = typical_row(fit)
    points = np.tile(row, (counts[0] * counts[1], 1))
    points[:, columns] = np.column_stack([values.ravel() for values in np.meshgrid(*sides)])
    x_new = as_inputs(fit, points)
    posterior, scale = response(fit, x_new), fit.local_scale(x_new)

    width = min(3.9, 4.4 / aspect)
    figure.set_size_inches(max(2 * width + 2.8, 7), 2 * width * aspect + 1.3 + 0.45 * sliced)
    figure.set_layout_engine("compressed")
    panels = figure.subplots(2, 2, sharex=True, sharey=True).ravel()
    shifts = [epoch_shift(fit, column) for column in columns]
    sides = [side + by for side, by in zip(sides, shifts, strict=True)]
    data = [values + by for values, by in zip(data, shifts, strict=True)]

    def paint(axes: Axes, values: np.ndarray, **colours: Any) -> Any:
        image = axes.pcolormesh(*sides, values.reshape(counts[::-1]), rasterized=True, **colours)
        return _colour_bar(figure, image, aspect)

    colours = _colours(fit, posterior.mean)
    if is_density:
        held = np.all(np.delete(fit.x == row, list(columns), axis=1), axis=1)
        drawn, title = _draw_bins(
            panels[0], [values[held] for values in data], fit.y[held], colours
        )
    else:
        drawn, title = _draw_data(panels[0], fit, data, sides, colours)
    _colour_bar(figure, drawn, aspect)
    paint(panels[1], posterior.mean, **colours)
    if isinstance(fit.likelihood, Bernoulli) and posterior.mean.min() < 0.5 < posterior.mean.max():
        mean = posterior.mean.reshape(counts[::-1])
        panels[1].contour(*sides, mean, [0.5], colors="black", linewidths=0.8)
    paint(panels[2], posterior.sd, cmap="magma_r", vmin=0)
    if len(fit.y) <= _MOST_DOTS and not (sliced or is_density):
        panels[2].plot(*data, "o", color="black", mec="white", ms=2.2, mew=0.3)
    # A scale that hardly varies should not look as if it did.
    middle, reach = np.sqrt(scale.min() * scale.max()), max(np.sqrt(scale.max() / scale.min()), 1.5)
    bar = paint(panels[3], scale, cmap="Oranges", norm=LogNorm(middle / reach, middle * reach))
    ticks = MaxNLocator(5) if reach < 3 else LogLocator(subs=(1, 2, 5) if reach < 15 else (1,))
    bar.ax.yaxis.set(major_locator=ticks, minor_locator=NullLocator(), major_formatter="{x:g}")

    uniform = f": {middle:.3g} throughout" if np.ptp(scale) == 0 else ""
    titles = title, "posterior mean", "posterior sd", f"local scale a{uniform}"
    for axes, text in zip(panels, titles, strict=True):
        axes.set_title(text, fontsize="medium", loc="left", **PLAIN)
        mark_input(axes.xaxis, fit, columns[0])
        mark_input(axes.yaxis, fit, columns[1])
        axes.set(box_aspect=aspect, xlim=_limits(sides[0]), ylim=_limits(sides[1]))
        axes.label_outer()
    if sliced:
        text = held_text(fit, row, columns, int(12 * figure.get_figwidth()))
        figure.suptitle(text, fontsize="medium", **PLAIN)


def _colour_bar(figure: Figure, image: Any, aspect: float) -> Any:
    """A bar beside a panel, with an arrow at each end that values go well beyond."""
    shares = image.norm(np.ma.ravel(image.get_array()))
    below, above = shares.min() < -0.01, shares.max() > 1.01
    extend = ("neither", "max", "min", "both")[2 * below + above]
    return figure.colorbar(image, ax=image.axes, aspect=20 * min(aspect, 1.5), extend=extend)


def _limits(side: np.ndarray) -> tuple[float, float]:
    half = (side[1] - side[0]) / 2
    return side[0] - half, side[-1] + half


def _aspect(fit: "SurfaceFit", columns: Sequence[int], ranges: np.ndarray) -> float:
    """A panel's height over its width: true to scale where the inputs may share a unit."""
    spans = np.ptp(ranges, axis=1)
    if sorted(columns) == [0, 1] and is_longitude(fit, 0):
        spans[columns.index(0)] *= np.cos(np.radians(ranges[columns.index(1)].mean()))
        return float(np.clip(spans[1] / spans[0], 1 / _MOST_STRETCH, _MOST_STRETCH))
    alike = 1 / _MOST_STRETCH < spans[1] / spans[0] < _MOST_STRETCH
    dated = any(fit.inputs[column].is_time for column in columns)
    return float(spans[1] / spans[0]) if alike and not dated else 0.75


def _colours(fit: "SurfaceFit", mean: np.ndarray) -> dict[str, Any]:
    """One colour scale for the data and the mean, which a few outliers cannot wash out."""
    if isinstance(fit.likelihood, Bernoulli):
        return {"cmap": "coolwarm", "norm": Normalize(0, 1)}
    if isinstance(fit.likelihood, Density):
        return {"cmap": "Blues", "norm": Normalize(0, mean.max())}
    ends = np.r_[np.quantile(fit.y, [0.02, 0.98]), np.quantile(mean, [0.002, 0.998])]
    return {"cmap": "viridis", "norm": Normalize(ends.min(), ends.max())}


def _draw_data(
    axes: Axes,
    fit: "SurfaceFit",
    data: list[np.ndarray],
    sides: list[np.ndarray],
    colours: dict[str, Any],
) -> tuple[Any, str]:
    """Draw every row, and return the artist and its title."""
    name = shortened(fit.y_name, 24)
    if len(fit.y) <= _MOST_MARKERS:
        size = float(np.clip(15_000 / len(fit.y), 3, 25))
        return axes.scatter(data[0], data[1], size, fit.y, linewidths=0, **colours), f"data: {name}"
    # Markers would hide each other. With fewer bins than rows, a white bin is a real gap.
    fineness = min(np.sqrt(len(fit.y) / 6 / _POINTS), 2)
    edges = [np.linspace(*_limits(side), round(fineness * len(side)) + 1) for side in sides]
    weight = np.ones(len(fit.y)) if fit.weight is None else fit.weight
    totals, weights = (
        np.histogram2d(data[0], data[1], edges, weights=w)[0].T for w in (weight * fit.y, weight)
    )
    means = np.ma.masked_equal(weights, 0) ** -1 * totals
    return axes.pcolormesh(*edges, means, rasterized=True, **colours), f"data: {name}, binned"


def _draw_bins(
    axes: Axes, centres: list[np.ndarray], heights: np.ndarray, colours: dict[str, Any]
) -> tuple[Any, str]:
    """Draw one plane of a density's bins, and return the artist and its title."""
    edges = [bin_edges(values) for values in centres]
    image = np.histogram2d(centres[0], centres[1], edges, weights=heights)[0].T
    return axes.pcolormesh(*edges, image, **colours), "data: histogram"
