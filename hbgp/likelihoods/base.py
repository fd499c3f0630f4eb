"""What a likelihood provides."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, ClassVar

import jax
import jax.numpy as jnp
import numpy as np

from hbgp.compilation import compiled, elementwise
from hbgp.errors import InputError
from hbgp.inputs import Data, read_data


@dataclass(frozen=True)
class Likelihood:
    """A setting that comes down to rows ``y = f(x) + noise``, so that f can be integrated out."""

    takes_exposure: ClassVar[bool] = False
    #: Whether a new y has a meaning at a given x.
    predicts_y: ClassVar[bool] = True

    def rows(self, x: Any, y: Any, exposure: Any, drop_missing: bool) -> Data:
        """Check the user's data, and turn them into the rows that experts fit."""
        if y is None:
            raise InputError(f"y is needed for likelihood={self}")
        return read_data(x, y, drop_missing, exposure)


@dataclass(frozen=True)
class Latent(Likelihood, ABC):
    """A setting in which f must be sampled. A row adds ``weight * log_density(y, f)``."""

    #: Where `log_density` is linear in y, the range of y. Rows can then be averaged and compressed.
    linear_range: ClassVar[tuple[float, float] | None] = (0.0, math.inf)
    #: Whether the response is a density, to be normalised once the experts are joined.
    normalised: ClassVar[bool] = False

    @property
    @abstractmethod
    def log_density(self) -> Callable[[Any, Any], Any]:
        """The log likelihood of y given f, up to a constant, elementwise in JAX."""

    def response(self, f: np.ndarray) -> np.ndarray:
        """The mean of y for unit weight."""
        return np.exp(np.clip(f, -700.0, 300.0))

    def link(self, response: np.ndarray) -> np.ndarray:
        """The inverse of `response`: the scale on which bands are symmetric."""
        return np.log(np.maximum(response, 1e-300))

    def unlink(self, linked: np.ndarray) -> np.ndarray:
        """The inverse of `link`."""
        return self.response(linked)

    def steadied(self, y: np.ndarray) -> np.ndarray:
        """y on a scale at which detail in f stands out wherever it is."""
        return y

    def typical(self, y: np.ndarray, weight: np.ndarray) -> float:
        """A constant f that suits the rows, and is finite even if they are all zero."""
        return float(self.link((weight @ y + 0.5 * (not y.any())) / weight.sum()))

    def variance(self, f: np.ndarray, exposure: np.ndarray) -> np.ndarray:
        """The variance of a new y, for a likelihood that `predicts_y`."""
        raise NotImplementedError

    def simulate(self, f: np.ndarray, exposure: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        """A new y at each f, for a likelihood that `predicts_y`."""
        raise NotImplementedError

    def derivatives(self, y: np.ndarray, f: np.ndarray) -> np.ndarray:
        """The log density, its slope in f, and minus its curvature, stacked."""
        return elementwise(_derivatives, self.log_density, y, f)


@compiled
def _derivatives(log_density: Callable[[Any, Any], Any], y: Any, f: Any) -> Any:
    def with_slope(f: Any) -> Any:
        return jax.jvp(lambda f: log_density(y, f), (f,), (jnp.ones_like(f),))

    (value, slope), (_, curvature) = jax.jvp(with_slope, (f,), (jnp.ones_like(f),))
    return jnp.stack([value, slope, -curvature])
