"""Turning what the user said about a hyperparameter into the prior that an expert uses."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from numbers import Real
from typing import Any

import jax.numpy as jnp
import numpy as np
from numpyro.distributions import Distribution, LogNormal

from hbgp.compilation import compiled, elementwise
from hbgp.errors import InputError, require_choice, require_positive
from hbgp.hyperpriors import ModelWeights, Oracle, RateAdaptive
from hbgp.kernels import Automatic, Kernel
from hbgp.nodes import NAMES

#: Stands for an infinite bound on a logarithm; its exponential, squared, is still finite.
UNBOUNDED = 300.0
_REGULARITIES = (0.05, 20.0)


@dataclass(frozen=True)
class Prior:
    """A prior on the logarithm of one hyperparameter, between `low` and `high`.

    Without a distribution it is flat, and with equal bounds the value is fixed.
    """

    low: float
    high: float
    distribution: Distribution | None = None

    @property
    def fixed(self) -> bool:
        return self.low == self.high

    @property
    def bounds(self) -> tuple[float, float]:
        return self.low, self.high

    @property
    def bounded(self) -> bool:
        return self.low > -UNBOUNDED or self.high < UNBOUNDED

    @property
    def log_moments(self) -> tuple[float, float]:
        """The mean and the sd of the logarithm, for a default prior."""
        assert isinstance(self.distribution, LogNormal)
        return float(self.distribution.loc), float(self.distribution.scale)

    def log_density(self, log_value: np.ndarray) -> np.ndarray:
        """The log density of the logarithm, for values within the bounds."""
        if self.distribution is None:
            return np.zeros(log_value.shape)
        if type(self.distribution) is LogNormal:  # the default prior, worth keeping out of JAX
            scale = float(self.distribution.scale)
            standard = (log_value - float(self.distribution.loc)) / scale
            return -0.5 * standard**2 - math.log(scale * math.sqrt(2 * math.pi))
        return elementwise(
            lambda prior, batch: _log_density(None, prior, batch), self.distribution, log_value
        )


@compiled
def _log_density(_: None, distribution: Distribution, log_value: Any) -> Any:
    value = distribution.log_prob(jnp.exp(log_value)) + log_value
    return jnp.where(jnp.isfinite(value), value, -jnp.inf)


def check_priors(priors: Mapping[str, Any] | None, kernel: Kernel, latent: bool) -> dict[str, Any]:
    """The user's priors as a dict, after every check that needs no data."""
    if not isinstance(priors, Mapping | None):
        raise InputError(f"priors must be a dict such as {{'a': 5.0}}, not {priors!r}")
    for name, given in (priors or {}).items():
        require_choice("each key of priors", name, (*NAMES, "regularity"))
        if (name == "noise_sd" and latent) or (name == "a" and not kernel.has_scale):
            owner = kernel if name == "a" else "this likelihood"
            raise InputError(f"priors[{name!r}]: {owner} has no {name}")
        if name == "regularity":
            modelled = isinstance(given, ModelWeights)
            for value in (
                given.values if modelled else np.exp(regularity_prior(given, kernel).bounds)
            ):
                kernel.with_regularity(float(value))
        else:
            is_rule = name == "a" and isinstance(given, RateAdaptive | Oracle)
            as_prior(name, given.bind(kernel, 100, 1, 1.0) if is_rule else given)
    return dict(priors or {})


def regularity_prior(given: Any, kernel: Kernel) -> Prior:
    """A distribution restricted to the kernel's range, and to `_REGULARITIES`; or a number."""
    prior, (low, high) = as_prior("regularity", given), kernel.regularity_range
    if prior.fixed:
        return prior
    low = max(prior.low, math.log(max(1.01 * low, _REGULARITIES[0])))
    high = min(prior.high, math.log(min(0.99 * high, _REGULARITIES[1])))
    if low >= high:
        raise InputError(f"priors['regularity'] has no mass on the values that {kernel} allows")
    return Prior(low, high, prior.distribution)


def is_fixed(name: str, priors: Mapping[str, Any], kernel: Kernel) -> bool:
    """Whether the hyperparameter will have a single value."""
    if name not in priors:
        return {"a": not kernel.has_scale, "amplitude": kernel.self_similar}.get(
            name, name == "regularity"
        )
    return not isinstance(priors[name], Distribution | RateAdaptive | ModelWeights)


@dataclass(frozen=True)
class PriorBinder:
    """Makes each expert's priors from the user's, and from the scales of the whole data."""

    given: Mapping[str, Any]
    kernel: Kernel
    n: int
    x_range: float
    y_scale: float
    #: None for a latent f, where there is no noise and it is held at 1.
    noise_scale: float | None
    #: Keep only each prior's support, as the range of a search.
    flat: bool
    #: The level of the noise over all rows, if the experts' hyperpriors are to be centred on it.
    pooled_noise: float | None = None

    def __call__(self, m: int, width: float, finest: float, place: int = 0) -> tuple[Prior, ...]:
        """The priors of an expert, one of m, whose x spans `width` and shows a up to `finest`.

        `place` is that of one of the automatic kernels, which have defaults of their own.
        """
        size, noise = self.y_scale, self.noise_scale
        scale, amplitude = (2.0, 1.0), (size, 1.0 if noise is None else 1.5)
        if place:
            choice = Automatic.CHOICES[place - 1]
            scale, amplitude = (choice.a, choice.a_sd), (choice.amplitude * size, 1.8)
        # The arguments are the median, the sd of the logarithm, and the search range.
        a = self._bind("a", m, scale[0] / width, scale[1], 0.01 / width, max(finest, 20 / width))
        if noise is None:
            return (
                a,
                self._bind("amplitude", m, *amplitude, 1e-3 * size, 1e2 * size),
                Prior(0.0, 0.0),
            )
        level = (noise / 2, 1.5)
        if self.pooled_noise and m > 1:
            level = (self.pooled_noise, 0.1 + 2 / math.sqrt(self.n))
        return (
            a,
            self._bind("amplitude", m, *amplitude, 1e-4 * size, 1e3 * size),
            self._bind("noise_sd", m, *level, 1e-7 * noise, 10 * noise),
        )

    def _bind(self, name: str, m: int, median: float, sd: float, low: float, high: float) -> Prior:
        given = self.given.get(name)
        if isinstance(given, RateAdaptive | Oracle):
            given = given.bind(self.kernel, self.n, m, self.x_range)
        elif given is None:
            fixed = is_fixed(name, self.given, self.kernel)
            given = median if fixed else LogNormal(math.log(median), sd, validate_args=False)
        prior = as_prior(name, given)
        if not self.flat:
            return prior
        if name == "a" and self.kernel.self_similar:  # a then sets the size of f, not its range
            low, high = 1e-4 * low, 1e4 * high
        return Prior(
            prior.low if prior.low > -UNBOUNDED else min(math.log(low), prior.high - 1),
            prior.high if prior.high < UNBOUNDED else max(math.log(high), prior.low + 1),
        )


def describe(name: str, priors: Mapping[str, Any], kernel: Kernel) -> str:
    """The prior in words, for summaries."""
    given = priors.get(name)
    if given is None:
        return "fixed by default" if is_fixed(name, priors, kernel) else "default"
    if isinstance(given, Distribution):
        names = ("concentration", "rate", "loc", "scale", "df", "low", "high")
        values = {key: getattr(given, key, None) for key in names}
        shown = [f"{key}={float(value):.4g}" for key, value in values.items() if value is not None]
        return f"{type(given).__name__}({', '.join(shown)})"
    return (
        repr(given)
        if isinstance(given, RateAdaptive | Oracle | ModelWeights)
        else f"fixed at {float(given):g}"
    )


def as_prior(name: str, given: Any) -> Prior:
    """A NumPyro distribution, restricted to positive values, or a fixed number."""
    label = f"priors[{name!r}]"
    if not isinstance(given, Distribution):
        if getattr(given, "shape", None) == ():
            given = given.item()
        if not isinstance(given, Real):
            raise InputError(f"{label} must be a NumPyro distribution or a number, not {given!r}")
        value = math.log(require_positive(label, given))
        return Prior(value, value)
    if given.shape() != () or given.is_discrete:
        raise InputError(f"{label} must be a continuous distribution of one number")
    low = float(getattr(given.support, "lower_bound", 0.0))
    high = float(getattr(given.support, "upper_bound", math.inf))
    if high <= max(low, 0.0):
        raise InputError(f"{label} has no mass on positive values, and {name} must be positive")
    return Prior(
        max(math.log(low), -UNBOUNDED) if low > 0 else -UNBOUNDED,
        min(math.log(high), UNBOUNDED),
        given,
    )
