"""Many one-dimensional integrals at once, each on an interval that finds its own mass."""

from collections.abc import Callable
from functools import cache

import numpy as np

#: A log density this far below its peak carries no mass worth having.
NEGLIGIBLE = 12.0
_GOLDEN = (5**0.5 - 1) / 2


@cache
def gauss_legendre(count: int) -> tuple[np.ndarray, np.ndarray]:
    """Nodes and log weights on the unit interval."""
    nodes, weights = np.polynomial.legendre.leggauss(count)
    return (nodes + 1) / 2, np.log(weights / 2)


def log_sum(log_terms: np.ndarray) -> np.ndarray:
    """``logsumexp`` over the last axis, without SciPy's overhead on small arrays."""
    peak = log_terms.max(axis=-1)
    return peak + np.log(np.exp(np.maximum(log_terms - peak[..., None], -100.0)).sum(axis=-1))


def bracket(
    log_density: Callable[[np.ndarray, np.ndarray], np.ndarray],
    start: np.ndarray,
    bounds: np.ndarray,
    count: int,
    ceiling: np.ndarray | None = None,
    staggered: bool = False,
    rounds: int = 16,
) -> tuple[np.ndarray, np.ndarray]:
    """Gauss-Legendre nodes and log masses, both (rows, count), for each row's density.

    A row's interval grows while there is mass at an end, and shrinks while the mass is in a
    small part of it.

    Parameters
    ----------
    log_density
        Takes the indices of some rows, and their nodes.
    start, bounds
        Each row's first interval and its limits, as (2, rows).
    ceiling
        An upper bound on each row's log integral. Rows that cannot matter are left as they are.
    staggered
        Use evenly spaced nodes instead, shifted differently in each row. The rows' nodes taken
        together then have a smooth distribution, which quantiles need.
    """
    unit, log_weights = gauss_legendre(count)
    low, high = start
    shift = np.zeros((len(low), 1))
    if staggered:
        unit, log_weights = (np.arange(count) + 0.5) / count, np.full(count, -np.log(count))
        shift = ((0.5 + _GOLDEN * np.arange(len(low))[:, None]) % 1 - 0.5) / count
    edges = np.concatenate([[0.0], unit, [1.0]])
    nodes, log_masses = np.empty((2, len(low), count))
    rows, best = np.arange(len(low)), -np.inf
    for _ in range(rounds):
        width = high - low
        nodes[rows] = grid = low[:, None] + width[:, None] * (unit + shift[rows])
        values = np.maximum(log_density(rows, grid), -1e300)
        log_masses[rows] = masses = values + log_weights + np.log(width + 1e-300)[:, None]

        depth = values.max(axis=1, keepdims=True) - values
        heavy = depth < NEGLIGIBLE
        first, last = heavy.argmax(axis=1), count - 1 - heavy[:, ::-1].argmax(axis=1)
        limits = bounds[:, rows]
        grow_low = (depth[:, 0] < NEGLIGIBLE / 2) & (low > limits[0])
        grow_high = (depth[:, -1] < NEGLIGIBLE / 2) & (high < limits[1])
        again = grow_low | grow_high | (edges[last + 2] - edges[first] < 0.55)
        again &= depth.max(axis=1) > 0
        if ceiling is not None:
            best = max(best, masses.max())
            again &= ceiling[rows] > best - NEGLIGIBLE
        if not again.any():
            break
        # Growing hard, after trimming the empty end, reaches a distant peak in a few rounds.
        reach = width * np.where(depth[:, [0, -1]].min(axis=1) == 0, 3.0, 0.5)
        kept = low + width * np.clip(edges[[first, last + 2]] + shift[rows, 0], 0, 1)
        kept = np.where([first == 0, last == count - 1], [low, high], kept)
        low = np.maximum(np.where(grow_low, low - reach, kept[0]), limits[0])
        high = np.minimum(np.where(grow_high, high + reach, kept[1]), limits[1])
        rows, low, high = rows[again], low[again], high[again]
    return nodes, log_masses
