"""The posterior of the sequence, and its credible balls."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from scipy import optimize, special

from hbgp.adaptation.diagnostics import Diagnostics
from hbgp.credible import check_set
from hbgp.errors import (
    InputError,
    require_count,
)
from hbgp.nodes import Nodes
from hbgp.sequence.evidence import Evidence
from hbgp.sequence.search import as_nodes

#: Keeps the cube of a variance from underflowing.
_LEAST_VARIANCE = 1e-50


@dataclass(frozen=True, eq=False)
class SequenceBall:
    """The sequences within `radius` of `center`, in the Euclidean norm over all coordinates."""

    center: np.ndarray
    radius: float

    def distance(self, theta: Any) -> float:
        """The distance from the centre to `theta`. The shorter of the two continues with zeros."""
        theta = read_sequence("theta", theta)
        gap = np.pad(theta, (0, max(len(self.center) - len(theta), 0)))
        gap[: len(self.center)] -= self.center
        return float(np.linalg.norm(gap))

    def contains(self, theta: Any) -> bool:
        """Whether `theta` is inside."""
        return self.distance(theta) <= self.radius


@dataclass(frozen=True, eq=False)
class SequencePosterior:
    """The posterior of θ: a mixture, over the hyperparameter, of independent normals.

    Attributes
    ----------
    values, weights
        The hyperparameter's nodes: draws (chain after chain), quadrature cells, or one value.
    support
        The range that was searched or integrated over.
    diagnostics
        R-hat, ESS, divergences and retries of NUTS; `problems` lists the checks that failed.
    """

    values: np.ndarray
    weights: np.ndarray
    support: tuple[float, float]
    diagnostics: Diagnostics
    _evidence: Evidence

    @cached_property
    def mean(self) -> np.ndarray:
        """The posterior mean of the observed coordinates. That of every later one is zero."""
        return np.asarray(sum(weight * mean for weight, _, mean, _ in self._components()))

    @cached_property
    def sd(self) -> np.ndarray:
        """The posterior sd of the observed coordinates."""
        parts = self._components()
        return np.sqrt(
            sum(
                weight * (variance + (mean - self.mean) ** 2) for weight, _, mean, variance in parts
            )
        )

    def ball(self, level: float = 0.95, inflate: float = 1.0) -> SequenceBall:
        """The ball about the mean that holds a share `level` of the posterior, times `inflate`.

        Coordinates past the observed ones count, with their prior variances. At each node the
        squared distance is a sum of noncentral chi-squares, and is replaced by the shifted gamma
        with the same three cumulants, so the radius has no Monte Carlo error.
        """
        check_set(level, inflate)
        rows, order = [], np.arange(1, 4)
        for weight, value, mean, variance in self._components():
            offset = (mean - self.mean) ** 2
            sums = [np.sum(variance ** (k - 1) * (variance + k * offset)) for k in (1, 2, 3)]
            rows.append([weight, *(sums + self._evidence.decay.tail(len(mean), value, order))])
        weights, first, second, third = np.transpose(rows)
        scale = 2 * third / second
        shape = 2 * second / scale**2
        shift = first - shape * scale

        def excess(square: float) -> float:
            return weights @ special.gammainc(shape, np.maximum(square - shift, 0) / scale) - level

        # Markov's inequality bounds the quantile; the lower end is where the gammas start.
        high = 2 * first.max() / (1 - level)
        square = optimize.brentq(excess, shift.min(), high, xtol=1e-12 * first.min(), maxiter=500)
        return SequenceBall(self.mean, inflate * math.sqrt(max(square, 0.0)))

    def draws(self, count: int, terms: int | None = None, seed: int = 0) -> np.ndarray:
        """Draws of θ as (count, terms); by default, of the observed coordinates."""
        terms = len(self._evidence.y) if terms is None else require_count("terms", terms, 1, 10**8)
        count = require_count("count", count, 1, 10**9 // terms)
        rng = np.random.default_rng(require_count("seed", seed, 0, 2**128))
        result = rng.standard_normal((count, terms))
        for row, value in zip(result, rng.choice(self.values, count, p=self.weights), strict=True):
            mean, variance = self._conditional(value, terms)
            row[:] = mean + np.sqrt(variance) * row
        return result

    def _components(self) -> Iterator[tuple[float, float, np.ndarray, np.ndarray]]:
        """The weight, value, mean and variance at each of a few nodes that stand for them all."""
        nodes = self._condensed
        for weight, value in zip(nodes.weights, np.exp(nodes.points[:, 0]), strict=True):
            yield weight, value, *self._conditional(value, len(self._evidence.y))

    @cached_property
    def _condensed(self) -> Nodes:
        return as_nodes(np.log(self.values), self.weights).condense(6)

    def _conditional(self, value: float, terms: int) -> tuple[np.ndarray, np.ndarray]:
        decay, y, n, _ = self._evidence
        variance = np.maximum(decay.variances(np.arange(1.0, terms + 1), value), _LEAST_VARIANCE)
        mean, seen = np.zeros(terms), slice(min(terms, len(y)))
        variance[seen] /= 1 + n * variance[seen]
        mean[seen] = n * variance[seen] * y[seen]
        return mean, variance


def read_sequence(name: str, values: Any) -> np.ndarray:
    try:
        array = np.asarray(values).astype(float, casting="same_kind")
    except (TypeError, ValueError):
        raise InputError(f"{name} must hold real numbers") from None
    if array.ndim != 1 or not len(array):
        raise InputError(f"{name} must be a vector of one value or more, not shape {array.shape}")
    if len(bad := np.flatnonzero(~(np.abs(array) < 1e100))):
        raise InputError(
            f"{name} has {len(bad)} missing, infinite or vast values, first at {bad[:5].tolist()}"
        )
    return array
