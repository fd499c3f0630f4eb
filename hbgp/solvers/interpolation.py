"""Evaluating a fit at many rows from its values at a few points for each site."""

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
    slopes = np.diff(values) / np.diff(grid)
    bends = np.pad(np.diff(slopes) / (grid[2:] - grid[:-2]), 1, "edge")
    return straight + (bends[1:] + bends[:-1])[cell] / 2 * (x - grid[cell]) * (x - grid[cell + 1])
