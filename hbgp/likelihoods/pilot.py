"""A first estimate of a chain's transition density, which sets the coordinates that f lives in.

    next = state + shift(state) + scale(state) * sinh(tail * score) / tail,    score ~ N(0, 1).

That is Johnson's SU law: normal as `tail` goes to 0, and heavier beyond. In terms of the score, a
near random walk or a narrow, curved ridge is a broad band that a coarse grid can follow.
"""

from typing import NamedTuple

import numpy as np
from scipy.optimize import minimize

from hbgp.errors import InputError
from hbgp.likelihoods.splines import Smoother, basis

_ROUNDS = 12
_TAILS = (0.01, 1.5)
#: As a share of the range of the states. Below it, the misfit of the splines passes for noise.
_LEAST_SCALE = 1e-5
_MOST_FOR_TAIL = 20_000


class Pilot(NamedTuple):
    """`shift` and `log_scale` are splines as `Smoother` returns them, with their uncertainty."""

    knots: np.ndarray
    shift: np.ndarray
    log_scale: np.ndarray
    tail: np.ndarray

    @classmethod
    def of(cls, states: np.ndarray, following: np.ndarray, knots: np.ndarray) -> "Pilot":
        """Maximise the penalised likelihood in the shift, the tail and the scale by turns."""
        smooth, change = Smoother(knots, states), following - states
        least = _LEAST_SCALE * np.ptp(states)
        log_scales = np.full(len(states), np.log(max(change.std(), least)))
        tail, pull, information = _TAILS[0], np.ones(len(states)), 1.0
        for _ in range(_ROUNDS):
            shift = smooth(change, pull / pull.mean() * information * np.exp(-2 * log_scales))
            residual = change - smooth.design @ shift[0]
            if np.median(np.abs(residual)) < least:
                raise InputError(
                    "each value of the series all but fixes the next, so it has no transition "
                    "density; regress each value on the one before"
                )
            log_size, tail = _size_and_tail(residual * np.exp(-log_scales))
            z = residual * np.exp(-log_scales - log_size)
            pull = _pull(z, tail)
            information, slope = np.mean((z * pull) ** 2), z**2 * pull - 1
            curvature = np.mean((1.01 * z) ** 2 * _pull(1.01 * z, tail) - 1 - slope) / 0.01
            # The law may be wrong, so the precision comes from the slopes' own scatter.
            precision = np.full(len(z), curvature**2 / max(np.mean(slope**2), 0.1))
            log_scale = smooth(log_scales + log_size + slope / curvature, precision)
            log_scales = smooth.design @ log_scale[0]
        return cls(knots, shift, log_scale, np.array([tail]))

    @property
    def size(self) -> int:
        """How many standard normals make one draw of the two curves."""
        return 2 * self.shift.shape[1]

    def curves(
        self, states: np.ndarray, normals: np.ndarray | None = None
    ) -> tuple[np.ndarray, np.ndarray]:
        """The centre and the log scale of the next state; or a draw for each row of `normals`.

        Beyond the knots the centre goes on straight, and the scale stays as it is.
        """
        splines, inside = basis(self.knots), np.clip(states, self.knots[0], self.knots[-1])
        values = splines(inside)
        extended = values + (states - inside)[:, None] * splines(inside, 1)
        shift, log_scale = self.shift[0], self.log_scale[0]
        if normals is not None:
            first, second = np.split(normals, 2, axis=1)
            shift, log_scale = (
                shift + first @ self.shift[1:],
                log_scale + second @ self.log_scale[1:],
            )
        return states + shift @ extended.T, log_scale @ values.T

    def scores(
        self, states: np.ndarray, following: np.ndarray, normals: np.ndarray | None = None
    ) -> tuple[np.ndarray, np.ndarray]:
        """The normal score of each transition, and the pilot's density there."""
        center, log_scale = self.curves(states, normals)
        inverse = np.exp(-log_scale)
        bent = np.clip(self.tail * (following - center) * inverse, -1e100, 1e100)
        score = np.arcsinh(bent) / self.tail
        height = np.exp(-np.minimum(score**2 / 2, 500.0))
        return score, height * inverse / np.sqrt(2 * np.pi * (1 + bent**2))

    def following(self, states: np.ndarray, scores: np.ndarray) -> np.ndarray:
        """The next states that have these scores."""
        center, log_scale = self.curves(states)
        return np.asarray(center + np.exp(log_scale) * np.sinh(self.tail * scores) / self.tail)


def _pull(z: np.ndarray, tail: float) -> np.ndarray:
    """Minus the slope of the log density, over z: a row's weight in robust least squares."""
    bent = np.maximum(np.abs(tail * z), 1e-8)
    return np.asarray(np.arcsinh(bent) / bent / np.sqrt(1 + bent**2) + tail**2 / (1 + bent**2))


def _size_and_tail(z: np.ndarray) -> tuple[float, float]:
    """The log scale and the tail of greatest likelihood."""
    z = z[:: len(z) // _MOST_FOR_TAIL + 1]

    def loss(point: np.ndarray) -> float:
        log_size, tail = point[0], np.sqrt(point[1])  # in the tail itself, 0 is always stationary
        bent = tail * z * np.exp(-log_size)
        return float(log_size + np.mean((np.arcsinh(bent) / tail) ** 2 + np.log1p(bent**2)) / 2)

    start = np.log(np.median(np.abs(z)) / 0.7)
    bounds = [(start - 5, start + 5), np.square(_TAILS)]
    log_size, square = minimize(loss, [start, 0.1], bounds=bounds).x
    return float(log_size), float(np.sqrt(square))
