"""Evaluating a fit at many rows from its values at a few."""

from collections.abc import Callable

import numpy as np

_OVERSAMPLING = 3


def thin(x: np.ndarray, sites: np.ndarray) -> np.ndarray:
    """Distinct points that span the sorted `x`, and are enough for a fit on `sites`."""
    if len(x) > _OVERSAMPLING * len(sites):
        knots = np.concatenate([x[:1], sites, x[-1:]])
        steps = np.arange(_OVERSAMPLING * (len(knots) - 1) + 1) / _OVERSAMPLING
        x = np.interp(steps, np.arange(len(knots)), knots)
    return np.unique(x)


def interpolate(x: np.ndarray, grid: np.ndarray, values: np.ndarray) -> np.ndarray:
    """By parabolas, since precise data would notice the error of straight lines."""
    straight = np.interp(x, grid, values)
    if len(grid) < 3:
        return straight
    cell = np.searchsorted(grid[1:-1], x)
    bends = _bends(grid, values)
    return straight + (bends[1:] + bends[:-1])[cell] / 2 * (x - grid[cell]) * (x - grid[cell + 1])


def _bends(grid: np.ndarray, values: np.ndarray) -> np.ndarray:
    """Half the second derivative at each point of the grid, along the last axis."""
    inner = np.diff(np.diff(values) / np.diff(grid)) / (grid[2:] - grid[:-2])
    return np.concatenate([inner[..., :1], inner, inner[..., -1:]], axis=-1)


def refine(
    function: Callable[[np.ndarray], np.ndarray],
    x: np.ndarray,
    seeds: np.ndarray,
    tolerance: Callable[[np.ndarray], np.ndarray],
) -> np.ndarray:
    """A function's (k, points) values at the increasing `x`, most of them by interpolation.

    It is evaluated at the indices `seeds`. Each stretch between them is then halved until its
    middle was foreseen, and the parabolas from its two sides agree, to within `tolerance`, which
    takes the values there.
    """
    known = np.unique(np.r_[0, seeds, len(x) - 1])
    values = function(x[known])
    doubtful = np.ones(len(known) - 1, bool)
    while len(stretches := np.flatnonzero(doubtful & (np.diff(known) > 1))):
        middles = (known[stretches] + known[stretches + 1]) // 2
        exact = function(x[middles])
        guess = np.array([interpolate(x[middles], x[known], row) for row in values])
        doubtful[:] = False
        doubtful[stretches] = np.any(np.abs(guess - exact) > tolerance(exact), axis=0)
        doubtful = np.insert(doubtful, stretches + 1, doubtful[stretches])
        known = np.insert(known, stretches + 1, middles)
        values = np.insert(values, stretches + 1, exact, axis=1)
        dissent = np.abs(np.diff(_bends(x[known], values))) * np.diff(x[known]) ** 2 / 8
        doubtful |= np.any(dissent > tolerance(values[:, 1:]), axis=0)
    return np.array([interpolate(x, x[known], row) for row in values])
