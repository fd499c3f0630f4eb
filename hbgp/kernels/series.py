"""Random cosine series on a bounded domain."""

from abc import abstractmethod
from dataclasses import dataclass, field, replace
from functools import lru_cache
from math import log, pi
from typing import Any, ClassVar, Self

import numpy as np
from scipy.special import zeta

from hbgp.errors import require_count, require_positive
from hbgp.kernels.base import Kernel
from hbgp.kernels.profile import Profile, gamma_rule

#: Every basis function is zero at the right end, and solvers need a positive variance there.
_LEAST_VARIANCE = 1e-12
_MOST_TERMS = 512


@dataclass(frozen=True)
class CosineSeries(Kernel):
    """``Σ_i sqrt(variance_i) Z_i √2 cos(π (i - 1/2) t)`` at ``t = x / length``, for t in [0, 1].

    The series would repeat itself outside that interval, so there f leaves each end by an
    independent process with stationary increments, about as large as those of the series.

    Parameters
    ----------
    length
        The length of the domain, which starts at the smallest observed x. By default `fit` takes
        the range of x, and `cov` on its own takes 1.
    """

    length: float | None = field(default=None, kw_only=True)

    def __post_init__(self) -> None:
        if self.length is not None:
            require_positive(f"{type(self).__name__}: length", self.length)

    def bind(self, x_range: float) -> Self:
        return replace(self, length=self.length or float(x_range))

    def cov(self, x1: Any, x2: Any, a: Any) -> Any:
        length = self.length or 1.0
        # Adding 0 * a gives the result a's shape and array library even where a has no effect.
        s, t, scale = x1 / length + 0 * a, x2 / length + 0 * a, a * length
        xp = (s + t).__array_namespace__()
        inner_s, inner_t = xp.clip(s, 0.0, 1.0), xp.clip(t, 0.0, 1.0)
        inside = self._sum(inner_s, inner_t, scale) + _LEAST_VARIANCE
        s, t = s - inner_s, t - inner_t
        if xp is np and not (s.any() and t.any()):  # the usual case, and twice as fast
            return inside
        steps = [self._variogram(step, scale) for step in (s, t, s - t)]
        return inside + xp.where(s * t > 0, (steps[0] + steps[1] - steps[2]) / 2, 0.0)

    @abstractmethod
    def _sum(self, s: Any, t: Any, scale: Any) -> Any:
        """The covariance on the unit interval, where a is `scale`."""

    @abstractmethod
    def _variogram(self, step: Any, scale: Any) -> Any:
        """The variance of the change in f over a `step` outside the unit interval."""


@dataclass(frozen=True)
class ExponentialSeries(CosineSeries):
    """A `CosineSeries` with variances ``exp(-i / A) / A``, where ``A = a * length``."""

    def oracle_scale(self, smoothness: float, n: int) -> float:
        return float(n ** (1 / (2 * smoothness + 1)) / log(n))

    def _sum(self, s: Any, t: Any, scale: Any) -> Any:
        xp = (s + t).__array_namespace__()
        waves = _geometric_sum(1 / scale, s - t) + _geometric_sum(1 / scale, s + t)
        return xp.exp(-1 / scale) / scale * waves

    def _variogram(self, step: Any, scale: Any) -> Any:
        origin = step.__array_namespace__().zeros(())
        squared = (pi * (scale + 0.5) * step) ** 2
        return self._sum(origin, origin, scale) * squared / (1 + squared)


@dataclass(frozen=True)
class PolynomialSeries(CosineSeries):
    """A `CosineSeries` with variances ``i^(-1 - 2 alpha)``. It has no scale a.

    Parameters
    ----------
    alpha
        The regularity.
    """

    alpha: float = 1.0
    has_scale: ClassVar[bool] = False

    def __post_init__(self) -> None:
        super().__post_init__()
        require_positive(f"{type(self).__name__}: alpha", self.alpha)

    def with_regularity(self, value: float) -> Self:
        return replace(self, alpha=value)

    def _sum(self, s: Any, t: Any, scale: Any) -> Any:
        profile, xp = _power_sum(float(self.alpha)), (s + t).__array_namespace__()
        # The sum of cosines is odd about 1.
        mirrored = xp.sign(1 - (s + t)) * profile(xp.minimum(s + t, (1 - s) + (1 - t)))
        return profile(abs(s - t)) + mirrored

    def _variogram(self, step: Any, scale: Any) -> Any:
        xp = step.__array_namespace__()
        # A power of zero has no derivative, and JAX asks for one.
        power = abs(pi * xp.where(step == 0, 1.0, step)) ** (2 * min(self.alpha, 1.0))
        return xp.where(step == 0, 0.0, power)


@dataclass(frozen=True)
class TruncatedSeries(PolynomialSeries):
    """A `PolynomialSeries` that stops after `terms` terms, at most 512."""

    terms: int = 20

    def __post_init__(self) -> None:
        super().__post_init__()
        require_count("TruncatedSeries: terms", self.terms, 1, _MOST_TERMS)

    def _sum(self, s: Any, t: Any, scale: Any) -> Any:
        i, xp = np.arange(1.0, self.terms + 1), (s + t).__array_namespace__()
        left, right = (xp.cos(x[..., None] * (pi * (i - 0.5))) for x in (s, t))
        return xp.vecdot(left * (2 * i ** (-1 - 2 * self.alpha)), right)


def _geometric_sum(rate: Any, u: Any) -> Any:
    """``Σ_i exp(-rate (i - 1)) cos(π (i - 1/2) u)``, in closed form."""
    xp = (rate + u).__array_namespace__()
    loss, angle = -xp.expm1(-rate), pi / 2 * u
    return loss * xp.cos(angle) / (loss**2 + 4 * (1 - loss) * xp.sin(angle) ** 2)


@lru_cache(maxsize=512)
def _power_sum(alpha: float) -> Profile:
    """``Σ_i i^(-1 - 2 alpha) cos(π (i - 1/2) u)``, whole, as a gamma mixture of geometric sums."""
    power = 1 + 2 * alpha
    nodes, weights = gamma_rule(power)
    return Profile.of(
        lambda u: np.sum(weights * _geometric_sum(power * nodes, u[..., None]), axis=-1),
        1.0,
        float(zeta(power)),
    )
