"""Brownian motion, its fractional kin and their integrals."""

from dataclasses import dataclass, replace
from functools import lru_cache
from math import comb, factorial, gamma
from typing import Any, ClassVar

import numpy as np
from scipy.special import expit, poch

from hbgp.errors import require_count, require_positive
from hbgp.kernels.base import Kernel, StateSpace, rescaling_rate
from hbgp.kernels.profile import Profile


@dataclass(frozen=True)
class IntegratedBrownian(Kernel):
    """Released integrated Brownian motion, ``B Σ_j Z_j t^j / j! + (I^order W)(t)`` at t = a x.

    It starts at the smallest observed x, and an independent branch runs to the left of it.

    Parameters
    ----------
    order
        How often Brownian motion is integrated, from 0 to 3. Order 1 is the cubic spline prior.
    release
        B, the sd of the starting value and derivatives, in amplitudes.
    """

    order: int = 1
    release: float = 10.0
    self_similar: ClassVar[bool] = True

    def __post_init__(self) -> None:
        require_count("IntegratedBrownian: order", self.order, 0, 3)
        require_positive("IntegratedBrownian: release", self.release)

    def cov(self, x1: Any, x2: Any, a: Any) -> Any:
        order, product, gap = self.order, (a * x1) * (a * x2), a * abs(x1 - x2)
        xp = product.__array_namespace__()
        shared = a * xp.where(product > 0, xp.minimum(abs(x1), abs(x2)), 0.0)
        integral = sum(
            comb(order, k) * gap ** (order - k) * shared ** (order + k + 1) / (order + k + 1)
            for k in range(order + 1)
        )
        return _released(product, order, self.release) + integral / factorial(order) ** 2

    def state_space(self) -> StateSpace:
        size = self.order + 1
        return StateSpace(np.eye(size, k=1), 0.0, 1.0, 1.0, self.release**2 * np.eye(size))

    def oracle_scale(self, smoothness: float, n: int) -> float:
        return rescaling_rate(self.order + 0.5, smoothness, n)


@dataclass(frozen=True)
class FractionalBrownian(Kernel):
    """Released fractional Brownian motion, integrated `order` times from the smallest observed x.

    Before integration the covariance is ``(|s|^2H + |t|^2H - |t - s|^2H) / 2`` at s, t = a x, on
    both sides of the origin. The regularity is ``order + H``.

    Parameters
    ----------
    hurst
        H, between 0 and 1. Brownian motion has 0.5.
    order, release
        As for `IntegratedBrownian`.
    """

    hurst: float = 0.75
    order: int = 0
    release: float = 10.0
    self_similar: ClassVar[bool] = True
    regularity_range: ClassVar[tuple[float, float]] = (0.0, 1.0)

    def __post_init__(self) -> None:
        require_positive("FractionalBrownian: hurst", self.hurst, self.regularity_range[1])
        require_count("FractionalBrownian: order", self.order, 0, 3)
        require_positive("FractionalBrownian: release", self.release)

    def cov(self, x1: Any, x2: Any, a: Any) -> Any:
        order, power = self.order, 2 * self.hurst

        def integral(x: Any, count: int) -> Any:
            """The `count`-fold integral of ``|x|^2H`` from zero."""
            return abs(x) ** power * x**count / poch(power + 1, count)

        def taylor(s: Any, t: Any) -> Any:
            return sum(
                (-s) ** j / factorial(j) * integral(t, 2 * order - j) for j in range(order + 1)
            )

        motion = taylor(x1, x2) + taylor(x2, x1) - integral(x1 - x2, 2 * order)
        size = (-1) ** order / 2 * a ** (power + 2 * order)
        return _released((a * x1) * (a * x2), order, self.release) + size * motion

    def with_regularity(self, value: float) -> "FractionalBrownian":
        return replace(self, hurst=value)

    def oracle_scale(self, smoothness: float, n: int) -> float:
        return rescaling_rate(self.order + self.hurst, smoothness, n)


@dataclass(frozen=True)
class RiemannLiouville(Kernel):
    """``∫_0^t (t - s)^(alpha - 1/2) dW(s) / Γ(alpha + 1/2)`` at t = a x, plus a random polynomial.

    It starts at the smallest observed x, and an independent branch runs to the left of it.

    Parameters
    ----------
    alpha
        The regularity, between 0 and 5. The polynomial has degree ``floor(alpha) + 1``.
    release
        As for `IntegratedBrownian`.
    """

    alpha: float = 1.0
    release: float = 10.0
    self_similar: ClassVar[bool] = True
    regularity_range: ClassVar[tuple[float, float]] = (0.0, 5.0)

    def __post_init__(self) -> None:
        require_positive("RiemannLiouville: alpha", self.alpha, self.regularity_range[1])
        require_positive("RiemannLiouville: release", self.release)

    def cov(self, x1: Any, x2: Any, a: Any) -> Any:
        alpha, product = self.alpha, (a * x1) * (a * x2)
        xp = product.__array_namespace__()
        near = xp.where(product > 0, xp.minimum(abs(x1), abs(x2)), 0.0)
        far = xp.where(product > 0, xp.maximum(abs(x1), abs(x2)), 1.0)
        overlap = _overlap(float(alpha))(abs(x1 - x2) / far)
        motion = abs(x1) ** alpha * abs(x2) ** alpha * xp.sqrt(near / far) * overlap
        size = a ** (2 * alpha) / gamma(alpha + 0.5) ** 2
        return _released(product, int(alpha) + 1, self.release) + size * motion

    def with_regularity(self, value: float) -> "RiemannLiouville":
        return replace(self, alpha=value)

    def oracle_scale(self, smoothness: float, n: int) -> float:
        return rescaling_rate(self.alpha, smoothness, n)


def _released(product: Any, degree: int, release: float) -> Any:
    """The covariance of ``release Σ_j Z_j t^j / j!`` at two times with this `product`."""
    total = 1.0
    for j in range(degree, 0, -1):
        total = 1 + total * product / j**2
    return release**2 * total


@lru_cache(maxsize=512)
def _overlap(alpha: float) -> Profile:
    """``∫_0^1 (w (gap + (1 - gap) w))^(alpha - 1/2) dw``, by a trapezoid rule in logit w."""
    step = 0.375
    logits = np.arange(-120, 42, step)
    w, rest = expit(logits), expit(-logits)
    weights = step * w ** (alpha + 0.5) * rest
    return Profile.of(
        lambda gap: np.sum(weights * (w + gap[..., None] * rest) ** (alpha - 0.5), axis=-1),
        1.0,
        1 / (2 * alpha),
    )
