"""Hyperpriors on the scale a, in the data's units, and on the regularity.

Any other NumPyro distribution works too.
"""

import math
from dataclasses import dataclass
from numbers import Real
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from numpyro.distributions import Distribution, constraints
from scipy import special

from hbgp.errors import InputError, require_positive
from hbgp.kernels import IntegratedBrownian, Kernel

__all__ = [
    "Exponential",
    "Gamma",
    "InverseGamma",
    "ModelWeights",
    "Oracle",
    "PowerGamma",
    "RateAdaptive",
]


class PowerGamma(Distribution):
    """The law of a when ``a ** power`` is Gamma(concentration, rate), restricted to [low, high].

    Its parameters are plain numbers.
    """

    pytree_data_fields = (
        "concentration",
        "rate",
        "power",
        "low",
        "high",
        "tail_ends",
        "log_constant",
    )
    pytree_aux_fields = ("_has_high", "_upper_tail")

    def __init__(
        self,
        concentration: float,
        rate: float,
        power: float = 1.0,
        low: float = 0.0,
        high: float = math.inf,
    ) -> None:
        name = type(self).__name__
        self.concentration = require_positive(f"{name}: concentration", concentration)
        self.rate = require_positive(f"{name}: rate", rate)
        self.power = math.copysign(require_positive(f"{name}: |power|", abs(power)), power)
        if not (isinstance(low, Real) and isinstance(high, Real) and 0 <= float(low) < float(high)):
            raise InputError(f"{name}: needs 0 <= low < high, not low={low!r}, high={high!r}")
        self.low: float = float(low)
        self.high: float = float(high)
        self._has_high: bool = high < math.inf
        with np.errstate(divide="ignore"):
            ends = rate * np.array([self.low, self.high]) ** self.power
        # The mass is taken from whichever tail of the gamma keeps its digits.
        self._upper_tail: bool = bool(ends.min() > concentration)
        tail = special.gammaincc if self._upper_tail else special.gammainc
        self.tail_ends: np.ndarray = tail(concentration, ends)
        mass = abs(self.tail_ends[1] - self.tail_ends[0])
        if not mass:
            raise InputError(f"{name}: has no mass between low={low} and high={high}")
        self.log_constant: float = (
            concentration * math.log(rate)
            - math.lgamma(concentration)
            + math.log(abs(power) / mass)
        )
        super().__init__()

    @property
    def support(self) -> Any:
        if self._has_high:
            return constraints.interval(self.low, self.high)
        return constraints.greater_than(self.low)

    def log_prob(self, value: Any) -> Any:
        inside = (value > 0) & (value >= self.low) & (value <= self.high)
        log_value = jnp.log(jnp.where(inside, value, 1.0))
        exponent = self.concentration * self.power - 1
        shape = exponent * log_value - self.rate * jnp.exp(self.power * log_value)
        return jnp.where(inside, self.log_constant + shape, -jnp.inf)

    def cdf(self, value: Any) -> Any:
        tail = jax.scipy.special.gammaincc if self._upper_tail else jax.scipy.special.gammainc
        gamma = self.rate * jnp.clip(value, self.low, self.high) ** self.power
        first, last = self.tail_ends
        return (tail(self.concentration, gamma) - first) / (last - first)

    def icdf(self, q: Any) -> Any:
        def halve(i: Any, log_value: Any) -> Any:
            step = 64 * 0.5**i
            return log_value + jnp.where(self.cdf(jnp.exp(log_value)) < q, step, -step)

        start = jnp.full(jnp.shape(q), jnp.log(self.concentration / self.rate) / self.power)
        return jnp.clip(jnp.exp(jax.lax.fori_loop(0, 56, halve, start)), self.low, self.high)

    def sample(self, key: Any, sample_shape: tuple[int, ...] = ()) -> Any:
        return self.icdf(jax.random.uniform(key, sample_shape, minval=jnp.finfo(float).eps))


class Gamma(PowerGamma):
    """Density proportional to ``a^(concentration - 1) exp(-rate a)`` on [low, high]."""

    def __init__(
        self, concentration: float, rate: float = 1.0, low: float = 0.0, high: float = math.inf
    ) -> None:
        super().__init__(concentration, rate, 1.0, low, high)


class InverseGamma(PowerGamma):
    """Density proportional to ``a^(-concentration - 1) exp(-rate / a)`` on [low, high]."""

    def __init__(
        self, concentration: float, rate: float = 1.0, low: float = 0.0, high: float = math.inf
    ) -> None:
        super().__init__(concentration, rate, -1.0, low, high)


class Exponential(PowerGamma):
    """Density proportional to ``exp(-rate a)`` on [low, high]."""

    def __init__(self, rate: float = 1.0, low: float = 0.0, high: float = math.inf) -> None:
        super().__init__(1.0, rate, 1.0, low, high)


@dataclass(frozen=True)
class RateAdaptive:
    """The density g under which integrated Brownian experts adapt to unknown smoothness.

    With x on the unit interval, ``g(a) ∝ a^p exp(-λ a^q)``, where ``q = (l + 1/2) / (l + 1)``
    for a kernel of order l, and ``λ = D n^(1 / (2l + 2)) / m`` (Hadji 2023, equation 4.2.2).
    """

    p: float = 0.0
    D: float = 1.0

    def __post_init__(self) -> None:
        if not isinstance(self.p, Real) or not 0 <= self.p < math.inf:
            raise InputError(f"RateAdaptive: p must be a number, 0 or more, not {self.p!r}")
        require_positive("RateAdaptive: D", self.D)

    def bind(self, kernel: Kernel, n: int, m: int, x_range: float) -> PowerGamma:
        """The distribution of a, in the data's units, for n rows in all and m experts."""
        if not isinstance(kernel, IntegratedBrownian):
            raise InputError(
                f"priors['a']: RateAdaptive is defined for IntegratedBrownian, not for {kernel}; "
                "change the kernel or the prior"
            )
        power = (kernel.order + 0.5) / (kernel.order + 1)
        rate = self.D * n ** (1 / (2 * kernel.order + 2)) / m
        return PowerGamma((self.p + 1) / power, rate * x_range**power, power)


@dataclass(frozen=True)
class Oracle:
    """Fix a at `constant` times the kernel's rate-optimal scale for a known `smoothness`."""

    smoothness: float
    constant: float = 1.0

    def __post_init__(self) -> None:
        require_positive("Oracle: smoothness", self.smoothness)
        require_positive("Oracle: constant", self.constant)

    def bind(self, kernel: Kernel, n: int, m: int, x_range: float) -> float:
        """The value of a, in the data's units, for n rows in all."""
        return self.constant * kernel.oracle_scale(self.smoothness, n) / x_range


@dataclass(frozen=True)
class ModelWeights:
    """A discrete prior on the regularity, with weights ``mu exp(-C n ε²)`` that favour smoothness.

    ``ε = n^(-value / (2 value + 1))`` is each value's minimax rate, and n counts the expert's own
    observations (van der Vaart and van Zanten 2007). `mu` is equal by default.
    """

    values: tuple[float, ...]
    mu: tuple[float, ...] | None = None
    C: float = 1.0

    def __post_init__(self) -> None:
        if np.ndim(self.values) != 1 or not 0 < len(set(self.values)) == len(self.values) <= 50:
            raise InputError(f"ModelWeights: needs 1 to 50 distinct values, not {self.values!r}")
        mu = [1.0] * len(self.values) if self.mu is None else self.mu
        if np.shape(mu) != np.shape(self.values):
            raise InputError("ModelWeights: mu needs one weight for each value")
        for name, given in (("values", self.values), ("mu", mu)):
            checked = (require_positive(f"ModelWeights: each of {name}", value) for value in given)
            object.__setattr__(self, name, tuple(checked))
        if self.C != 0:
            require_positive("ModelWeights: C", self.C)

    def log_weights(self, n: float) -> np.ndarray:
        """The log prior weight of each value, up to a constant."""
        values = np.array(self.values)
        return np.asarray(np.log(np.array(self.mu)) - self.C * n ** (1 / (2 * values + 1)))
