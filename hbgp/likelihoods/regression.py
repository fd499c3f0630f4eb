"""Settings with one observation at each x."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any, ClassVar

import jax
import jax.numpy as jnp
import numpy as np
from scipy import special

from hbgp.errors import InputError, require_choice
from hbgp.inputs import Data, require_rows
from hbgp.likelihoods.base import Latent, Likelihood

_FAR = 25.0


@dataclass(frozen=True)
class Gaussian(Likelihood):
    """``y = f(x) + noise_sd * N(0, 1)``."""

    def rows(self, x: Any, y: Any, exposure: Any, drop_missing: bool) -> Data:
        data = super().rows(x, y, exposure, drop_missing)
        if np.ptp(data.y) == 0:
            raise InputError(f"y is constant, always {data.y[0]:g}; there is nothing to estimate")
        return data


def _logit(y: Any, f: Any) -> Any:
    return y * f - jax.nn.softplus(f)


def _probit(y: Any, f: Any) -> Any:
    # One erfc serves both labels. Where it would underflow, its logarithm is all but a parabola.
    size = jnp.where(f < 0, -f, f)
    near = jnp.minimum(size, _FAR)
    tail = jax.lax.erfc(near / 2**0.5) / 2
    unlikely = jnp.log(tail) - (size**2 - near**2) / 2 - jnp.log1p((size - near) / _FAR)
    against = jnp.where(f < 0, y, 1 - y)
    return against * unlikely + (1 - against) * jnp.log1p(-tail)


def log_poisson(y: Any, f: Any) -> Any:
    """For a count of ``y * weight``, at the rate ``exp(f)`` for each unit of weight."""
    return y * f - jnp.exp(f)


_LINKS = {
    "logit": (_logit, special.expit, special.logit),
    "probit": (_probit, special.ndtr, special.ndtri),
}


@dataclass(frozen=True)
class Bernoulli(Latent):
    """Labels 0 and 1. f is the log odds of a 1, or with `function` "probit" its normal score."""

    function: str = "logit"
    linear_range: ClassVar[tuple[float, float]] = (0.0, 1.0)

    def __post_init__(self) -> None:
        require_choice("Bernoulli: function", self.function, _LINKS)

    def rows(self, x: Any, y: Any, exposure: Any, drop_missing: bool) -> Data:
        data = super().rows(x, y, exposure, drop_missing)
        require_rows("y", data, (data.y == 0) | (data.y == 1), "0 or 1; try y == label")
        return data

    @property
    def log_density(self) -> Callable[[Any, Any], Any]:
        return _LINKS[self.function][0]

    def response(self, f: np.ndarray) -> np.ndarray:
        return np.asarray(np.clip(_LINKS[self.function][1](f), 1e-15, 1 - 1e-15))

    def link(self, response: np.ndarray) -> np.ndarray:
        return np.asarray(_LINKS[self.function][2](response))

    def typical(self, y: np.ndarray, weight: np.ndarray) -> float:
        return float(self.link((weight @ y + 0.5) / (weight.sum() + 1)))

    def variance(self, f: np.ndarray, exposure: np.ndarray) -> np.ndarray:
        return self.response(f) * self.response(-f)

    def simulate(self, f: np.ndarray, exposure: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        return (rng.uniform(size=f.shape) < self.response(f)).astype(float)


@dataclass(frozen=True)
class Poisson(Latent):
    """Counts with mean ``exposure * exp(f)``."""

    takes_exposure: ClassVar[bool] = True

    def rows(self, x: Any, y: Any, exposure: Any, drop_missing: bool) -> Data:
        data = super().rows(x, y, exposure, drop_missing)
        whole = (data.y >= 0) & (data.y == np.round(data.y)) & (data.y <= 1e15)
        require_rows("y", data, whole, "a count; for a rate, give the count and exposure=")
        return data if data.weight is None else replace(data, y=data.y / data.weight)

    @property
    def log_density(self) -> Callable[[Any, Any], Any]:
        return log_poisson

    def variance(self, f: np.ndarray, exposure: np.ndarray) -> np.ndarray:
        return np.asarray(exposure * self.response(f))

    def simulate(self, f: np.ndarray, exposure: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        return rng.poisson(np.minimum(exposure * self.response(f), 1e18)).astype(float)
