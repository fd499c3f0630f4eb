"""Finding rows that share an x, and those that are mere copies of others."""

from dataclasses import replace

import numpy as np

from hbgp.inputs import MOST_INPUTS, Data
from hbgp.memory import pieces

#: With fewer distinct values than this, y can repeat itself by chance.
_FEWEST_VALUES = 20


def tied_order(x: np.ndarray, y: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """An order of the rows that their own has no effect on, and in it each x's first row."""
    x, key = x.reshape(len(x), -1), np.zeros(len(x))
    factors = 1 + np.random.default_rng(0).random(MOST_INPUTS)
    for j, column in enumerate(x.T):
        key += (column - column.min()) * (factors[j] / (np.ptp(column) or 1.0))
    order = np.argsort(key)
    first = np.r_[True, np.diff(key[order]) > 0]
    if not first.all():
        order, ties = np.lexsort((y, key)), np.flatnonzero(~first)
        for piece in pieces(len(ties)):
            first[ties[piece]] = np.any(x[order[ties[piece]]] != x[order[ties[piece] - 1]], axis=1)
    return order, first


def without_copies(data: Data) -> Data:
    """Count once the rows that agree in x and y, if nearly every tied x has just one y.

    They come from joins and resampling. Taken as measurements, they would prove the noise zero.
    """
    values = np.count_nonzero(np.diff(np.sort(data.y))) + 1
    if not _FEWEST_VALUES <= values < len(data.y):
        return data
    order, first = tied_order(data.x, data.y)
    copies = ~first & np.r_[False, np.diff(data.y[order]) == 0]
    site = np.cumsum(first)
    tied, varied = np.bincount(site, ~first) > 0, np.bincount(site, ~first & ~copies) > 0
    if 20 * varied.sum() >= tied.sum():
        return data
    # A value that many x have, such as a floor, is measured afresh each time.
    _, value, places = np.unique(data.y[order[first]], return_inverse=True, return_counts=True)
    common = np.r_[False, places[value] > max(len(value) / 10, 1)]
    kept = np.sort(order[~copies | (varied | common)[site]])
    return replace(data, x=data.x[kept], y=data.y[kept], copies=len(order) - len(kept))
