"""The two series priors, and the marginal likelihood under them."""

import math
from dataclasses import dataclass
from typing import Any, ClassVar, NamedTuple

import jax
import numpy as np
from scipy import special

from hbgp import hyperpriors
from hbgp.errors import (
    InputError,
)


@jax.tree_util.register_static
@dataclass(frozen=True)
class ExponentialDecay:
    """Variances ``exp(-i / a) / a``, the series form of the squared exponential kernel."""

    parameter: ClassVar[str] = "a"

    def variances(self, i: Any, a: Any) -> Any:
        return i.__array_namespace__().exp(-i / a) / a

    def tail(self, terms: int, a: float, power: np.ndarray) -> np.ndarray:
        """The sum of a `power` of the variances past the first `terms`."""
        return np.exp(-power * (terms + 1) / a - power * math.log(a)) / -np.expm1(-power / a)

    def default(self, n: float) -> hyperpriors.PowerGamma:
        return hyperpriors.Gamma(2.0, 0.1, low=1.0, high=n / math.log(n))

    def oracle(self, rule: hyperpriors.Oracle, n: float) -> float:
        return float(rule.constant * n ** (1 / (2 * rule.smoothness + 1)) / math.log(n))


@jax.tree_util.register_static
@dataclass(frozen=True)
class PolynomialDecay:
    """Variances ``i^(-1 - 2 regularity)``, the series form of the Matérn kernels."""

    parameter: ClassVar[str] = "regularity"

    def variances(self, i: Any, regularity: Any) -> Any:
        return i ** (-1 - 2 * regularity)

    def tail(self, terms: int, regularity: float, power: np.ndarray) -> np.ndarray:
        """The sum of a `power` of the variances past the first `terms`."""
        # The sum is zero in floating point long before SciPy's zeta turns to NaN.
        return special.zeta(np.minimum(power * (1 + 2 * regularity), 1100), terms + 1)

    def default(self, n: float) -> hyperpriors.PowerGamma:
        return hyperpriors.Exponential(1.0, low=0.1, high=10.0)

    def oracle(self, rule: hyperpriors.Oracle, n: float) -> float:
        if rule.constant != 1:
            raise InputError("Oracle: the regularity equals the smoothness, so constant must be 1")
        return rule.smoothness


Decay = ExponentialDecay | PolynomialDecay
DECAYS: dict[str, Decay] = {"exponential": ExponentialDecay(), "polynomial": PolynomialDecay()}


class Evidence(NamedTuple):
    """The log marginal likelihood up to a constant, in the form that the local model calls."""

    decay: Decay
    y: Any
    n: float
    #: 1 for a coordinate that was observed, and 0 for padding.
    observed: Any

    def __call__(self, a: Any, **fixed: Any) -> Any:
        xp = self.y.__array_namespace__()
        total = 1 + self.n * self.decay.variances(xp.arange(1.0, len(self.y) + 1), a)
        return -0.5 * xp.sum(self.observed * (xp.log(total) + self.n * self.y**2 / total))

    def at_logs(self, logs: np.ndarray) -> np.ndarray:
        return np.array([self(value) for value in np.exp(logs)])

    def padded(self) -> "Evidence":
        """The same evidence at a length that is a power of two, so that NUTS seldom compiles."""
        padding = (0, 2 ** (len(self.y) - 1).bit_length() - len(self.y))
        return self._replace(y=np.pad(self.y, padding), observed=np.pad(self.observed, padding))
