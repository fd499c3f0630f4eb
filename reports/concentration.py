"""The concentration function of a Gaussian series prior in L2, and the rate that it predicts.

For ``W = Σ sqrt(variance_i) Z_i e_i`` and a truth θ it is ``-log P(‖W‖ < ε)`` plus the least
squared RKHS norm within ε of θ (van der Vaart and van Zanten 2007).
"""

import math

import numpy as np
from scipy import optimize, special

#: Brackets the logarithm of a saddlepoint or a penalty. Its exponential, squared, is finite.
_REACH = 300.0
#: The saddlepoint formula is 0/0 at the mean; nearer than this signed root, its limit stands in.
_CENTRAL = 1e-3


def small_ball(variances: np.ndarray, radius: float, tail: float = 0.0) -> float:
    """Return ``-log P(‖W‖ < radius)``, by Barndorff-Nielsen's saddlepoint approximation.

    `tail` is the sum of the variances left out. Their many small terms count as a constant.
    """
    square, largest = radius**2 - tail, variances.max()
    if square <= 0:
        return math.inf
    variances, square = variances / largest, square / largest

    def stretch(log_largest: float) -> np.ndarray:
        """``1 - 2 t variance`` at the tilt t that gives the largest variance this logarithm."""
        return 1 + math.expm1(log_largest) * variances

    root = optimize.brentq(lambda log: np.sum(variances / stretch(log)) - square, -30, _REACH)
    tilt, tilted = -math.expm1(root) / 2, variances / stretch(root)
    exponent = 2 * tilt * square + np.log1p(-2 * tilt * variances).sum()
    signed, spread = math.copysign(math.sqrt(abs(exponent)), tilt), math.sqrt(2 * tilted @ tilted)
    if abs(signed) < _CENTRAL:
        correction = 8 * np.sum(tilted**3) / spread**3 / 6
    else:
        correction = math.log(tilt * spread / signed) / signed
    return -float(special.log_ndtr(signed + correction))


def decentring(variances: np.ndarray, truth: np.ndarray, radius: float) -> float:
    """Return the least ``Σ h_i² / variance_i`` over h within `radius` of `truth`.

    The minimiser is a ridge estimate, whose penalty puts it on the edge of the ball.
    """
    if np.linalg.norm(truth) <= radius:
        return 0.0

    def excess(log_penalty: float) -> float:
        return float(np.linalg.norm(truth / (1 + variances * math.exp(-log_penalty)))) - radius

    if excess(-_REACH) > 0:
        return math.inf
    penalty = math.exp(optimize.brentq(excess, -_REACH, _REACH))
    return float(np.sum(truth**2 * variances / (variances + penalty) ** 2))


def predicted_radius(
    variances: np.ndarray, truth: np.ndarray, n: float, tail: float = 0.0
) -> float:
    """Return the least ε at which the concentration function is at most ``n ε²``."""

    def excess(log_radius: float) -> float:
        radius = math.exp(log_radius)
        return (
            small_ball(variances, radius, tail)
            + decentring(variances, truth, radius)
            - n * radius**2
        )

    # Bisection needs only signs, so an infinite term does no harm.
    largest = np.linalg.norm(truth) + math.sqrt(variances.sum() + tail) + n**-0.5
    return math.exp(optimize.bisect(excess, -math.log(n) / 2 - 5, math.log(largest), xtol=1e-6))
