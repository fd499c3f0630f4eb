"""What the inputs show one at a time, which tells the survey where to look."""

import numpy as np

#: An input is skewed if one half of its central 80% is this many times as wide as the other.
_SKEWED = 5.0
_MOST_SORTED = 20_000


def bends(x: np.ndarray) -> np.ndarray:
    """As `Metric.bends`: for each skewed column, a logarithm with unit slope at the median."""
    found = np.zeros((3, x.shape[1]))
    for j, (low, middle, high) in enumerate(np.quantile(x, [0.1, 0.5, 0.9], axis=0).T):
        narrow, wide = sorted([middle - low, high - middle])
        if wide > _SKEWED * narrow > 0:
            end = x[:, j].min() if high - middle > middle - low else x[:, j].max()
            gaps = np.abs(x[:, j] - end)
            width = np.quantile(gaps[gaps > 0], 0.02)
            found[:, j] = end, width, np.hypot(width, middle - end)
    return found


def fine_scales(x: np.ndarray, y: np.ndarray) -> np.ndarray:
    """For each column, one over the gap at which y's correlation along it halves; or 0 if none.

    A search from a smooth start cannot feel such detail, and would take it for noise.
    """
    x, y, scales = x[:_MOST_SORTED], y[:_MOST_SORTED] - y[:_MOST_SORTED].mean(), []
    lags = np.unique(np.geomspace(1, max(len(y) // 4, 1), 40).astype(int))
    for column in x.T:
        order = np.argsort(column, kind="stable")
        along, values = column[order], y[order]
        products = np.array([values[lag:] @ values[:-lag] for lag in lags])
        lag = lags[np.argmax(products < products[0] / 2)]
        gap = np.median(along[lag:] - along[:-lag])
        shown = products[0] > 4 * (y @ y) / np.sqrt(len(y)) and lag > 1 and gap > 0
        scales.append(1 / gap if shown else 0.0)
    return np.array(scales)
