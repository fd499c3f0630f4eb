"""The predictive density of each row given all the others, in closed form."""

import numpy as np

from hbgp.adaptation.resolution import Resolved
from hbgp.aggregation import Blend, Glue
from hbgp.layout import Layout
from hbgp.parallel import Executor
from hbgp.partitions import Partition
from hbgp.solvers.base import Scaling

#: Beyond this many rows for each site, the fit is interpolated to the rows.
_OVERSAMPLING = 4


def leave_one_out(
    layout: Layout, rule: Blend | Glue, partition: Partition, tables: list[Resolved], run: Executor
) -> np.ndarray:
    """``log p(y_i | the rest)`` for the sorted rows, at each expert's typical hyperparameters.

    Where experts overlap, the row is left out of both, and their predictions are blended.
    """
    latent = layout.settings.latent

    def local(k: int, rows: slice) -> np.ndarray:
        x, y, weight = layout.take(rows)
        fitted, leverage, variance = _fitted(tables[k], x)
        if latent:
            _, score, information = weight * latent.derivatives(y, fitted)
        else:
            score, information = weight * (y - fitted), weight
        # Taking the row's own information back out of f leaves what the others say.
        spread = leverage / np.maximum(1 - leverage * np.maximum(information, 0.0), 1e-9)
        last = fitted if latent else variance / weight
        parts = np.array([fitted - spread * score, variance * spread, last])
        return np.asarray(parts * np.exp(rule.log_weight(partition, k, x, leverage)))

    windows, totals = layout.rows(partition), np.zeros((3, len(layout.x)))
    for rows, part in zip(windows, run(local, range(len(windows)), windows), strict=True):
        totals[:, rows] += part
    _, y, weight = layout.take(slice(None))
    if not latent:
        mean, variance = totals[0], totals[1] + totals[2]
        return np.asarray(-0.5 * (np.log(2 * np.pi * variance) + (y - mean) ** 2 / variance))
    # Laplace's method again, about the fit to all rows. Terms free of f are left out.
    mean, variance, fitted = totals
    value, score, information = weight * latent.derivatives(y, fitted)
    gain, pull = 1 + variance * np.maximum(information, 0.0), (fitted - mean) / variance
    squares = variance * (pull**2 - (score - pull) ** 2 / gain)
    return np.asarray(value - 0.5 * (np.log(gain) + squares))


def _fitted(table: Resolved, x: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """At an expert's rows: f's mean, its variance over the noise variance, and the latter."""
    (ladder,) = table.ladders
    solver = ladder.solver(table.level)
    a, ratio, variance = Scaling.of([solver]).arguments(table.quadrature.typical()[None])

    grid, knots = ladder.sites.x, solver.sites.x
    if grid.ndim == 2:  # the cells of a grid are few, and are the ladder's own sites
        (mean,), (leverage,) = solver.moments(a, ratio, grid)
        return mean, leverage, variance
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
    return fitted, np.interp(x, grid, leverage), variance
