"""A kernel on points with two coordinates."""

from dataclasses import dataclass, replace
from typing import Any

from hbgp.kernels.base import Kernel
from hbgp.kernels.stationary import Matern

_ACROSS = Matern(2.5)
#: The second coordinate is a normal score, so one scale suits all data. As in a smoothing spline,
#: the amplitude then decides how much detail shows along it.
_SCALE = 1 / 1.5


@dataclass(frozen=True)
class Separable(Kernel):
    """`first` at scale a in the first coordinate, times a fixed Matérn 5/2 in the second.

    The coordinates of a point lie along the last axis.
    """

    first: Kernel

    def cov(self, x1: Any, x2: Any, a: Any) -> Any:
        across = _ACROSS.cov(x1[..., 1], x2[..., 1], _SCALE)
        return self.first.cov(x1[..., 0], x2[..., 0], a) * across

    def with_regularity(self, value: float) -> "Separable":
        return replace(self, first=self.first.with_regularity(value))
