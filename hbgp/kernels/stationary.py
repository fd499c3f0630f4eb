"""Stationary kernels."""

from dataclasses import dataclass
from functools import lru_cache
from math import comb, factorial, log, sqrt
from typing import Any, ClassVar

import numpy as np

from hbgp.errors import require_positive
from hbgp.kernels.base import Kernel, StateSpace, rescaling_rate
from hbgp.kernels.profile import Profile, gamma_rule

#: Higher half-integers have a Markov form too, but it loses digits and is slow to compile.
_MARKOV = (0.5, 1.5, 2.5, 3.5)


@dataclass(frozen=True)
class SquaredExponential(Kernel):
    """``exp(-a² r² / 2)`` at distance r."""

    stationary: ClassVar[bool] = True

    def cov(self, x1: Any, x2: Any, a: Any) -> Any:
        scaled = a * (x1 - x2)
        xp = scaled.__array_namespace__()
        # The cap keeps products of far covariances out of the slow subnormal range.
        return xp.exp(-0.5 * xp.minimum(scaled * scaled, 200.0))

    def oracle_scale(self, smoothness: float, n: int) -> float:
        return float((n / log(n) ** 2) ** (1 / (2 * smoothness + 1)))


@dataclass(frozen=True)
class Matern(Kernel):
    """The Matérn kernel with argument ``sqrt(2 nu) a r``.

    Parameters
    ----------
    nu
        The regularity, any positive number. 0.5, 1.5, 2.5 and 3.5 take linear time.
    """

    nu: float = 2.5
    stationary: ClassVar[bool] = True

    def __post_init__(self) -> None:
        require_positive("Matern: nu", self.nu)

    def cov(self, x1: Any, x2: Any, a: Any) -> Any:
        if self.nu not in _MARKOV:
            return _matern_profile(float(self.nu))(a * abs(x1 - x2))
        scaled = sqrt(2 * self.nu) * a * abs(x1 - x2)
        degree = int(self.nu)
        polynomial = sum(
            comb(degree, k) / comb(2 * degree, k) / factorial(k) * (2 * scaled) ** k
            for k in range(1, degree + 1)
        )
        return (1 + polynomial) * scaled.__array_namespace__().exp(-scaled)

    def state_space(self) -> StateSpace | None:
        return _matern_state_space(float(self.nu)) if self.nu in _MARKOV else None

    def with_regularity(self, value: float) -> "Matern":
        return Matern(value)

    def oracle_scale(self, smoothness: float, n: int) -> float:
        return rescaling_rate(self.nu, smoothness, n)


@lru_cache
def _matern_state_space(nu: float) -> StateSpace:
    size = int(nu) + 1
    identity = np.eye(size)
    drift = np.eye(size, k=1)
    drift[-1] -= [comb(size, k) for k in range(size)]
    lyapunov = np.kron(drift, identity) + np.kron(identity, drift)
    stationary = np.linalg.solve(lyapunov, -np.eye(size**2)[-1]).reshape(size, size)
    variance = stationary[0, 0]
    return StateSpace(drift + identity, 1.0, 1 / variance, sqrt(2 * nu), stationary / variance)


@lru_cache(maxsize=512)
def _matern_profile(nu: float) -> Profile:
    # As a gamma mixture of squared exponentials it cannot overflow, as Bessel functions would.
    variances, weights = gamma_rule(nu)
    return Profile.of(
        lambda r: np.sum(weights * np.exp(-np.minimum(r[..., None] ** 2 / variances, 200) / 2), -1),
        10 + 45 / sqrt(2 * nu),
        1.0,
    )
