"""Brownian motion and its integrals."""

from dataclasses import dataclass
from math import comb, factorial
from typing import Any, ClassVar

import numpy as np

from hbgp.errors import require_count, require_positive
from hbgp.kernels.base import Kernel, StateSpace, rescaling_rate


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
        polynomial = 1 + sum(product**j / factorial(j) ** 2 for j in range(1, order + 1))
        integral = sum(
            comb(order, k) * gap ** (order - k) * shared ** (order + k + 1) / (order + k + 1)
            for k in range(order + 1)
        )
        return self.release**2 * polynomial + integral / factorial(order) ** 2

    def state_space(self) -> StateSpace:
        size = self.order + 1
        return StateSpace(np.eye(size, k=1), 0.0, 1.0, 1.0, self.release**2 * np.eye(size))

    def oracle_scale(self, smoothness: float, n: int) -> float:
        return rescaling_rate(self.order + 0.5, smoothness, n)
