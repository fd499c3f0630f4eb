"""Kernels on points with several coordinates, which lie along the last axis."""

import math
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from hbgp.kernels.base import Kernel


@dataclass(frozen=True)
class Radial(Kernel):
    """A stationary kernel of the Euclidean distance."""

    profile: Kernel

    def cov(self, x1: Any, x2: Any, a: Any) -> Any:
        return self.profile.cov(distance(x1, x2), 0.0, a)

    def with_regularity(self, value: float) -> "Radial":
        return Radial(self.profile.with_regularity(value))


@dataclass(frozen=True)
class TensorProduct(Kernel):
    """The product of one kernel in each coordinate, which runs from 0 to its entry of `ranges`."""

    factor: Kernel
    ranges: tuple[float, ...]

    def cov(self, x1: Any, x2: Any, a: Any) -> Any:
        factors = (
            self.factor.bind(length).cov(x1[..., j], x2[..., j], a)
            for j, length in enumerate(self.ranges)
        )
        if not self.factor.self_similar:
            return math.prod(factors)
        # A released start has a large variance, which would otherwise scale every other factor.
        start = float(self.factor.cov(np.zeros(1), np.zeros(1), 1.0)[0])
        return start * math.prod(factor / start for factor in factors)

    def with_regularity(self, value: float) -> "TensorProduct":
        return replace(self, factor=self.factor.with_regularity(value))


def distance(x1: Any, x2: Any) -> Any:
    """Between points, with broadcasting, in NumPy or JAX."""
    if isinstance(x1, np.ndarray) and x1.shape[1:-1] == (1,) and x2.ndim == 2:
        from scipy.spatial.distance import cdist  # slow to import, and one input has no use for it

        return cdist(x1[:, 0], x2)
    return sum((x1[..., j] - x2[..., j]) ** 2 for j in range(x1.shape[-1])) ** 0.5
