"""Lines and planes through the inputs of a fit: where they run, and where the rest are held."""

from typing import TYPE_CHECKING, Any

import numpy as np

if TYPE_CHECKING:
    from hbgp.result import Fit

_MOST_CANDIDATES = 100_000
#: The share of the rows that a slice leaves out at each end of an input.
_TAIL = 0.005


def is_longitude(fit: "Fit", column: int) -> bool:
    """Whether an input goes round the globe."""
    return column == 0 and fit.x.ndim == 2 and fit.geometry == "sphere"


def unwrapped(fit: "Fit", column: int) -> np.ndarray:
    """An input's values, with longitudes shifted by whole turns if that brings them together."""
    values = fit.x.reshape(len(fit.x), -1)[:, column]
    if not is_longitude(fit, column):
        return values
    circle = np.unique(values % 360)
    gaps = np.diff(circle, prepend=circle[-1] - 360)
    # Data from all round the globe keep their own edges, wherever their widest gap is.
    if gaps.max() < 360 - np.ptp(values) + 30:
        return values
    cut = circle[gaps.argmax()] - gaps.max() / 2
    return values - 360 * np.floor((values - cut) / 360)


def wrapped(fit: "Fit", column: int, values: Any) -> np.ndarray:
    """The inverse of `unwrapped`: longitudes from -180 to 180, or 0 to 360 if the data's are."""
    if not is_longitude(fit, column):
        return np.asarray(values)
    middle = 180 if fit.x[:, 0].max() > 180 else 0
    return np.asarray(values - 360 * np.round((values - middle) / 360))


def row_counts(fit: "Fit") -> np.ndarray:
    """How many observations each row stands for: one, unless the rows are a density's bins."""
    if fit.weight is None or fit.likelihood.predicts_y:
        return np.ones(len(fit.y))
    return np.asarray(fit.weight * fit.y)


def bin_edges(centres: np.ndarray) -> np.ndarray:
    """Edges that part a density's bins along one input, given every bin's centre."""
    distinct = np.unique(centres)
    return np.r_[distinct[0], (distinct[1:] + distinct[:-1]) / 2, distinct[-1]]


def bulk(fit: "Fit", column: int) -> tuple[float, float]:
    """The range of an unwrapped input, without the outliers that would squeeze a picture."""
    values = unwrapped(fit, column)
    low, high = _quantiles(values, row_counts(fit), [_TAIL, 1 - _TAIL])
    if low == high:
        return values.min(), values.max()
    margin = (high - low) / 10
    return max(low - margin, values.min()), min(high + margin, values.max())


def typical_row(fit: "Fit") -> np.ndarray:
    """The unwrapped row nearest the inputs' medians, in units of their standard deviations.

    The medians themselves may be a combination that never occurs.
    """
    counts = row_counts(fit)
    rows = np.flatnonzero(counts)
    rows = rows[:: len(rows) // _MOST_CANDIDATES + 1]
    x = np.column_stack([unwrapped(fit, column)[rows] for column in range(len(fit.inputs))])
    medians = [_quantiles(values, counts[rows], 0.5) for values in x.T]
    spread = np.where(np.ptp(x, axis=0) > 0, x.std(axis=0), 1)
    return x[np.square((x - medians) / spread).sum(axis=1).argmin()]


def as_inputs(fit: "Fit", points: np.ndarray) -> Any:
    """Unwrapped points, as (points, inputs), in the form that `predict` takes."""
    return fit.axis.decode(np.column_stack([wrapped(fit, *pair) for pair in enumerate(points.T)]))


def _quantiles(values: np.ndarray, counts: np.ndarray, probabilities: Any) -> Any:
    return np.quantile(values, probabilities, weights=counts, method="inverted_cdf")
