"""Counts on a grid of two coordinates, merged into cells that are as coarse as the data allow."""

from dataclasses import dataclass

import numpy as np
from scipy.special import chdtri

from hbgp.solvers.base import Solver
from hbgp.solvers.compression import Sites
from hbgp.solvers.ladder import Ladder, TooFineError
from hbgp.solvers.laplace import LaplaceSolver

#: Each level's bins along the two coordinates. The last three fill the solver's capacity.
SHAPES = ((8, 16), (16, 16), (8, 32), (16, 32), (32, 16), (8, 64))
_FALSE_ALARM = 1e-4
#: A split of fewer counts is too far from normal to judge.
_LEAST_VARIANCE = 1.0
#: An expert with more bins than this along the first coordinate can be replaced by two.
_DIVISIBLE = 64


@dataclass(frozen=True)
class GridLadder(Ladder):
    """Merging cells is only of second order, so the next level never agrees to 0.02 nats.

    The level is chosen once instead: the first whose fit predicts how the counts divide when each
    cell is halved, in either direction.
    """

    def solver(self, level: int) -> Solver:
        assert self.latent
        if (self.kernel, level) not in self._cache:
            sites = _merged(self.sites, SHAPES[level])
            solver = LaplaceSolver(self.kernel, sites, self.constant, likelihood=self.latent)
            self._cache[self.kernel, level] = solver
        return self._cache[self.kernel, level]

    def is_exact(self, level: int) -> bool:
        return True

    def is_coarse(self) -> bool:
        return self._choice()[1]

    def first_level(self) -> int:
        return self._choice()[0]

    def _choice(self) -> tuple[int, bool]:
        """The level, and whether it leaves detail out. Copies with other kernels share it."""
        level = 0
        while "choice" not in self._cache:
            (along, across), misfits = SHAPES[level], self._misfits(level)
            finer = [(2 * along, across), (along, 2 * across)][misfits.argmax()]
            if misfits.max() <= 1 or finer not in SHAPES:
                self._cache["choice"] = level, bool(misfits.max() > 1)
            elif self.hurried and finer[0] > along and len(self.sites.positions) > _DIVISIBLE:
                raise TooFineError(LaplaceSolver.capacity)
            else:
                level = SHAPES.index(finer)
        return self._cache["choice"]

    def _misfits(self, level: int) -> np.ndarray:
        """For each direction, a chi-squared statistic of the halves over its critical value."""
        rows, shape = self.sites, SHAPES[level]
        counts, expected = rows.weight * rows.y, rows.weight * np.exp(self._rough_fit(level))
        cell = _bins(rows, shape)

        def totals(values: np.ndarray) -> np.ndarray:
            return np.bincount(cell, values, shape[0] * shape[1]).reshape(shape)

        misfits = []
        for axis in (0, 1):
            lower = _ranks(rows.x[:, axis], 2 * shape[axis]) % 2 == 0
            share = totals(expected * lower) / (totals(expected) + 1e-300)
            excess = totals(counts * lower) - share * totals(counts)
            variance = share * (1 - share) * totals(counts)
            # Detail that all cells of a strip have in common shows sooner in their sum.
            pooled = _misfit(excess.sum(1 - axis), variance.sum(1 - axis))
            misfits.append(max(_misfit(excess, variance), pooled))
        return np.array(misfits)

    def _rough_fit(self, level: int) -> np.ndarray:
        """f at the rows, under the best of a few hyperparameters."""
        solver = self.solver(level)
        scales = np.array([0.1, 0.5, 2.0, 8.0]) / np.ptp(self.sites.positions)
        ratios = np.tile(np.array([0.1, 0.5, 2.0, 8.0]) ** 2, (len(scales), 1))
        i, j = np.unravel_index(solver.terms(scales, ratios)[0].argmin(), ratios.shape)
        (f,), _ = solver.moments(scales[i : i + 1], ratios[i, j : j + 1], self.sites.x)
        return np.asarray(np.clip(f, -100.0, 100.0))


def _misfit(excess: np.ndarray, variance: np.ndarray) -> float:
    judged = variance > _LEAST_VARIANCE
    statistic = np.sum(excess[judged] ** 2 / variance[judged])
    return float(statistic / chdtri(max(judged.sum(), 1), _FALSE_ALARM))


def _ranks(values: np.ndarray, count: int) -> np.ndarray:
    """Each value's bin, out of `count` that hold equally many distinct values."""
    rank = np.unique(values, return_inverse=True)[1]
    return np.asarray(rank * count // (rank.max() + 1))


def _bins(rows: Sites, shape: tuple[int, int]) -> np.ndarray:
    return _ranks(rows.x[:, 0], shape[0]) * shape[1] + _ranks(rows.x[:, 1], shape[1])


def _merged(rows: Sites, shape: tuple[int, int]) -> Sites:
    """One site for each cell, where the weighted centres of its two strips cross."""
    _, member, site = np.unique(_bins(rows, shape), return_index=True, return_inverse=True)
    x = np.empty((len(member), 2))
    for axis, values in enumerate(rows.x.T):
        strip = _ranks(values, shape[axis])
        own = strip[member]
        x[:, axis] = np.bincount(strip, rows.weight * values)[own]
        x[:, axis] /= np.bincount(strip, rows.weight)[own]
    weight = np.bincount(site, rows.weight)
    return Sites(x, weight, np.bincount(site, rows.weight * rows.y) / weight, 0.0, rows.rows)
