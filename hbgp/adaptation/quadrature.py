"""The posterior of the hyperparameters on the table, by nested quadrature.

The order of integration is noise_sd given the rest, the ratio given a, and then a. It follows
the posterior's ridges, so each integral has an interval of its own and few nodes.
"""

from dataclasses import dataclass, replace

import numpy as np

from hbgp.adaptation.brackets import NEGLIGIBLE, bracket, gauss_legendre, log_sum
from hbgp.evidence.table import Table
from hbgp.nodes import Nodes
from hbgp.priors import Prior

_RATIO_NODES = 32
_NOISE_NODES = 10
_NODES_PER_INTERVAL = 3
_RATIO_LIMIT = 120.0


@dataclass(frozen=True)
class TablePosterior:
    """A table and the priors of a, amplitude and noise_sd.

    Here the ratio is that of the named parameters, ``2 (log amplitude - log noise_sd)``.
    """

    table: Table
    priors: tuple[Prior, ...]
    staggered: bool = False

    @property
    def ratio_bounds(self) -> np.ndarray:
        _, amplitude, noise = self.priors
        bounds = 2 * np.array([amplitude.low - noise.high, amplitude.high - noise.low])
        return np.clip(bounds, -_RATIO_LIMIT, _RATIO_LIMIT)

    def noise_given(
        self, columns: np.ndarray, log_ratio: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
        """What the evidence says of log noise_sd at each ratio, flattened.

        Returns the table's terms, the jitter's addition to the log variance, the bounds that the
        priors leave, and the best value within them.
        """
        _, amplitude, noise = self.priors
        scaling, half = self.table.scaling, log_ratio.ravel() / 2
        table_ratio, excess = scaling.split(half, np.float64(0.0))
        terms = self.table.along(columns, table_ratio, np.arange(len(half)) // log_ratio.shape[1])
        low = np.maximum(noise.low, amplitude.low - half)
        high = np.maximum(np.minimum(noise.high, amplitude.high - half), low)
        best = 0.5 * (terms[1] - np.log(scaling.freedom) - excess)
        return terms, excess, np.array([low, high]), np.minimum(np.maximum(best, low), high)

    def over_noise(
        self, columns: np.ndarray, log_ratio: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """Nodes in log noise_sd, and their log masses, as (A, J, K)."""
        _, amplitude, noise = self.priors
        scaling, half = self.table.scaling, log_ratio.ravel() / 2
        terms, excess, bounds, best = self.noise_given(columns, log_ratio)

        def log_density(rows: np.ndarray | slice, nodes: np.ndarray) -> np.ndarray:
            log_variance = 2 * nodes + excess[rows, None]
            evidence = scaling.log_evidence(terms[:, rows, None], log_variance)
            priors = noise.log_density(nodes) + amplitude.log_density(nodes + half[rows, None])
            return evidence + priors

        if amplitude.fixed or noise.fixed:
            nodes = best[:, None]
            log_masses = np.maximum(log_density(slice(None), nodes), -1e300)
        else:
            # The likelihood's right tail is exponential, and long when there are few rows.
            sd = (2 * scaling.freedom) ** -0.5
            reach = np.array([[-4.2 * sd], [4.2 * sd + 8 * sd**2]])
            start = np.minimum(np.maximum(best + reach, bounds[0]), bounds[1])
            ceiling = scaling.log_evidence(terms, 2 * best + excess) + np.log(sd) + 4
            nodes, log_masses = bracket(
                log_density, start, bounds, _NOISE_NODES, ceiling, self.staggered
            )
        return nodes.reshape(*log_ratio.shape, -1), log_masses.reshape(*log_ratio.shape, -1)

    def over_ratio(self, log_a: np.ndarray, count: int = _RATIO_NODES) -> tuple[np.ndarray, ...]:
        """Nodes in the log ratio as (A, J), and nodes in log noise_sd and log masses as (A, J, K).

        The masses include the prior of a, and are per unit of log a.
        """
        columns, (low, high) = self.table.columns(log_a), self.ratio_bounds
        prior = self.priors[0].log_density(log_a)[:, None, None]
        if low == high:
            log_ratio = np.full((len(log_a), 1), low)
            log_noise, log_masses = self.over_noise(columns, log_ratio)
            return log_ratio, log_noise, log_masses + prior

        fixed = self.priors[1].fixed or self.priors[2].fixed
        log_noise, inner = np.empty((2, len(log_a), count, 1 if fixed else _NOISE_NODES))

        def log_density(rows: np.ndarray, nodes: np.ndarray) -> np.ndarray:
            log_noise[rows], masses = self.over_noise(columns[rows], nodes)
            total = log_sum(masses)
            inner[rows] = masses - total[..., None]
            return total

        bounds = np.repeat([[low], [high]], len(log_a), axis=1)
        ends = self.table.log_ratio[[0, -1]]
        start = np.array([max(low, min(ends[0], high - 1)), min(high, max(ends[1], low + 1))])
        log_ratio, log_masses = bracket(
            log_density, start[:, None] + 0 * bounds, bounds, count, None, self.staggered
        )
        return log_ratio, log_noise, log_masses[..., None] + inner + prior

    def nodes(self, intervals: np.ndarray, tolerance: float = 0.01) -> tuple[Nodes, float]:
        """The posterior as weighted nodes, and the log of its total mass.

        `intervals`, as (N, 2), are those of log a that hold the mass.
        The rule in the ratio doubles until its even and odd nodes agree on the mass.
        """
        if self.priors[0].fixed:
            log_a, log_widths = np.array([self.priors[0].low]), np.zeros(1)
        else:
            unit, log_weights = gauss_legendre(_NODES_PER_INTERVAL)
            width = intervals[:, 1:] - intervals[:, :1]
            log_a = (intervals[:, :1] + width * unit).ravel()
            log_widths = (np.log(width) + log_weights).ravel()
        # Each fixed parameter leaves fewer nodes for quantiles, and time for more in the ratio.
        first = _RATIO_NODES << 3 * self.priors[0].fixed + 2 * any(p.fixed for p in self.priors[1:])
        for count in (first << doublings for doublings in range(4)):
            log_ratio, log_noise, log_masses = replace(self, staggered=True).over_ratio(
                log_a, count
            )
            log_masses = log_masses + log_widths[:, None, None]
            weights = np.exp(np.maximum(log_masses - log_masses.max(), -100.0))
            halves = weights[:, ::2].sum(axis=(1, 2)) - weights[:, 1::2].sum(axis=(1, 2))
            # Halving a rule's spacing at least squares its error.
            if log_ratio.shape[1] == 1 or np.abs(halves).sum() < tolerance**0.5 * weights.sum():
                break
        i, j, k = np.nonzero(weights > np.exp(-NEGLIGIBLE))
        noise = log_noise[i, j, k]
        points = np.column_stack([log_a[i], noise + log_ratio[i, j] / 2, noise])
        # The variable of integration is twice the log amplitude, or twice the log noise.
        log_mass = log_masses.max() + np.log(weights.sum() / (2 if log_ratio.shape[1] > 1 else 1))
        return Nodes(points, weights[i, j, k] / weights[i, j, k].sum()), float(log_mass)
