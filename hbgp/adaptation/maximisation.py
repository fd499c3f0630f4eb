"""The global maximum of the evidence on the table."""

from collections.abc import Callable

import numpy as np

from hbgp.adaptation.tabulation import Tabulated

_GRID = np.linspace(0, 1, 13)


def maximise(tabulated: Tabulated) -> np.ndarray:
    """The best (log a, log amplitude, log noise_sd) within the priors' bounds.

    The noise has a closed form given the rest. Each interval of a that could hold the maximum
    is scanned, so a narrow peak is found as surely as a broad one.
    """
    posterior = tabulated.posterior
    table, prior = posterior.table, posterior.priors[0]
    low, high = posterior.ratio_bounds
    knots = np.concatenate([[low], table.log_ratio - table.scaling.log_kernel_scale, [high]])
    ratios = np.unique(np.clip(np.concatenate([knots, (knots[1:] + knots[:-1]) / 2]), low, high))

    def profile(columns: np.ndarray, log_ratio: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        terms, excess, _, log_noise = posterior.noise_given(columns, log_ratio)
        evidence = table.scaling.log_evidence(terms, 2 * log_noise + excess)
        return evidence.reshape(log_ratio.shape), log_noise

    def best_ratio(log_a: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        columns = table.columns(log_a)
        return _zoom(lambda grid: profile(columns, grid)[0], np.tile(ratios, (len(log_a), 1)), 3)

    ends = np.array([[prior.low, prior.low]]) if prior.fixed else tabulated.intervals
    scan = np.unique(ends[:, :1] + (ends[:, 1:] - ends[:, :1]) * np.linspace(0, 1, 3))
    log_a = _zoom(lambda grid: best_ratio(grid[0])[1][None], scan[None], 2)[0]
    log_ratio = best_ratio(log_a)[0]
    log_noise = profile(table.columns(log_a), log_ratio[:, None])[1]
    return np.concatenate([log_a, log_noise + log_ratio / 2, log_noise])


def _zoom(
    function: Callable[[np.ndarray], np.ndarray], grid: np.ndarray, rounds: int
) -> tuple[np.ndarray, np.ndarray]:
    """Each row's argmax and maximum: finer grids round the best node, and last a parabola."""
    rows = np.arange(len(grid))
    for remaining in range(rounds, -1, -1):
        values = function(grid)
        best = values.argmax(axis=1)
        before, after = np.maximum(best - 1, 0), np.minimum(best + 1, grid.shape[1] - 1)
        low, high = grid[rows, before], grid[rows, after]
        if remaining:
            grid = low[:, None] + (high - low)[:, None] * _GRID
    peak = values[rows, best]
    left, right = peak - values[rows, before], peak - values[rows, after]
    interior = (after - before == 2) & (left + right > 0)
    shift = np.where(interior, (left - right) / np.where(interior, left + right, 1.0), 0.0)
    return grid[rows, best] + shift * (high - low) / 4, peak + shift * (left - right) / 8
