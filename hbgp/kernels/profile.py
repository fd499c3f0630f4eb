"""Tables of the special functions in covariances, accurate to rounding and usable from JAX."""

from collections.abc import Callable
from dataclasses import dataclass
from math import exp, expm1, log, log1p, sqrt
from typing import Any

import numpy as np

_DEGREE = 6
#: Relative to the largest value. A larger error could leave a dense covariance indefinite.
_TOLERANCE = 3e-15
#: Positive arguments below this are rounding errors, and are raised to it.
_SMALLEST = exp(-40.0)


@dataclass(frozen=True)
class Profile:
    """A function on [0, high] that is smooth except for a fractional power at zero.

    It is a piecewise polynomial in ``log(1 + log(high / r))``, where such a power is smooth too.
    """

    high: float
    at_zero: float
    #: One column for each piece, and the highest power first.
    coefficients: np.ndarray

    @classmethod
    def of(
        cls, function: Callable[[np.ndarray], np.ndarray], high: float, at_zero: float
    ) -> "Profile":
        """Tabulate `function`, halving the pieces until it is matched where the error peaks."""
        nodes = (1 + np.polynomial.chebyshev.chebpts1(_DEGREE + 1)) / 2
        for pieces in 64 << np.arange(8):
            steps = np.arange(pieces) + np.r_[0.0, nodes][:, None]
            r = high * np.exp(-np.expm1(steps * (_span(high) / pieces)))
            values = function(r)
            table = cls(high, at_zero, np.linalg.solve(np.vander(nodes), values[1:]))
            error = np.abs(table(r[0]) - values[0]).max()
            if error <= _TOLERANCE * max(at_zero, np.abs(values).max()):
                return table
        raise ArithmeticError(f"a covariance could be tabulated only to {error:.1e}")

    def __call__(self, r: Any) -> Any:
        xp, pieces = r.__array_namespace__(), self.coefficients.shape[1]
        position = xp.log1p(-xp.log(xp.clip(r, _SMALLEST, self.high) / self.high))
        position = position * (pieces / _span(self.high))
        piece = xp.minimum(position.astype(int), pieces - 1)
        offset, value = position - piece, xp.take(self.coefficients[0], piece)
        for row in self.coefficients[1:]:
            value = value * offset + xp.take(row, piece)
        return xp.where(r > 0, value, self.at_zero)


def gamma_rule(shape: float) -> tuple[np.ndarray, np.ndarray]:
    """Nodes and weights for means under the gamma law of mean 1: a trapezoid rule in the log.

    The integrand may grow like the reciprocal towards zero, but must vanish below `_SMALLEST`².
    """
    step, excess = 0.5 / sqrt(shape + 6), max(shape - 1, 1e-9)
    low = -min(45 / excess + 10 / sqrt(excess), 90.0)
    logs = np.arange(low, log1p(45 / shape + 10 / sqrt(shape)), step)
    weights = np.exp(shape * (logs - np.expm1(logs)))
    further_left = weights[0] / expm1(min(shape * step, 50.0))
    return np.exp(logs), weights / (weights.sum() + further_left)


def _span(high: float) -> float:
    return log1p(log(high / _SMALLEST))
