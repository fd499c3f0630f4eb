"""The predictive density of each row given all the others, in closed form."""

import numpy as np

from hbgp.adaptation.resolution import Resolved
from hbgp.aggregation import Blend, Glue
from hbgp.evidence.exact import Scaling
from hbgp.layout import Layout
from hbgp.parallel import Executor
from hbgp.partitions import Partition

#: Beyond this many rows for each site, the fit is interpolated to the rows.
_OVERSAMPLING = 4


def leave_one_out(
    layout: Layout, rule: Blend | Glue, partition: Partition, tables: list[Resolved], run: Executor
) -> np.ndarray:
    """``log p(y_i | the rest)`` for the sorted rows, at each expert's typical hyperparameters.

    Where experts overlap, the row is left out of both, and their predictions are blended.
    """

    def local(k: int, rows: slice) -> tuple[np.ndarray, np.ndarray]:
        x = layout.x[rows]
        error, variance = _errors(tables[k], x, layout.y[rows])
        weight = np.exp(rule.log_weight(partition, k, x, variance))
        return weight * error, weight * variance

    windows = layout.rows(partition)
    error, variance = np.zeros((2, len(layout.x)))
    for rows, part in zip(windows, run(local, range(len(windows)), windows), strict=True):
        error[rows] += part[0]
        variance[rows] += part[1]
    return np.asarray(-0.5 * (np.log(2 * np.pi * variance) + error**2 / variance))


def _errors(table: Resolved, x: np.ndarray, y: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """One expert's leave-one-out errors, and their variances."""
    (ladder,) = table.ladders
    solver = ladder.solver(table.level)
    a, ratio, variance = Scaling.of([solver]).arguments(table.quadrature.typical()[None])

    grid, knots = ladder.sites.x, solver.sites.x
    if len(grid) > _OVERSAMPLING * len(knots):
        knots = np.concatenate([grid[:1], knots, grid[-1:]])
        steps = np.linspace(0, len(knots) - 1, _OVERSAMPLING * len(knots))
        grid = np.unique(np.interp(steps, np.arange(len(knots)), knots))
    (mean,), (leverage,) = solver.moments(a, ratio, grid)
    fitted = np.interp(x, grid, mean)
    if grid is not ladder.sites.x:  # precise data would notice the error of straight lines
        cell = np.searchsorted(grid[1:-1], x)
        slopes = np.diff(mean) / np.diff(grid)
        bends = np.pad(np.diff(slopes) / (grid[2:] - grid[:-2]), 1, "edge")
        fitted += (bends[1:] + bends[:-1])[cell] / 2 * (x - grid[cell]) * (x - grid[cell + 1])
    room = np.maximum(1 - np.interp(x, grid, leverage), 1e-9)
    return (y - fitted) / room, variance / room
