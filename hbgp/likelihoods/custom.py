"""A user's own likelihood."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, ClassVar

import jax
import jax.numpy as jnp
import numpy as np
from numpyro.distributions import Distribution

from hbgp.compilation import compiled, elementwise
from hbgp.errors import InputError
from hbgp.inputs import Data, require_rows
from hbgp.likelihoods.base import Latent


@dataclass(frozen=True, repr=False, eq=False)
class Custom(Latent):
    """Any NumPyro distribution of y given f, such as ``lambda f: dist.Gamma(5, 5 / jnp.exp(f))``.

    The response is that distribution's mean. Default priors take f to vary by about 1.
    """

    distribution: Callable[[Any], Distribution]
    linear_range: ClassVar[None] = None

    # The function may read variables that change, so each instance is compiled afresh.
    __eq__ = object.__eq__
    __hash__ = object.__hash__

    def __post_init__(self) -> None:
        if not callable(self.distribution):
            raise InputError("Custom needs a function from f to a NumPyro distribution")

    def __repr__(self) -> str:
        return "Custom()"

    def rows(self, x: Any, y: Any, exposure: Any, drop_missing: bool) -> Data:
        data = super().rows(x, y, exposure, drop_missing)
        possible = np.isfinite(self.derivatives(data.y, np.zeros(1))).all(axis=0)
        require_rows("y", data, possible, "possible under the likelihood at f = 0")
        return data

    @property
    def log_density(self) -> Callable[[Any, Any], Any]:
        return self._log_density

    def response(self, f: np.ndarray) -> np.ndarray:
        mean = elementwise(_moments, self, f)[0]
        if np.isnan(mean).any():
            raise InputError("Custom's distribution has no mean; predict target='f'")
        return np.asarray(mean)

    def link(self, response: np.ndarray) -> np.ndarray:
        return response

    def unlink(self, linked: np.ndarray) -> np.ndarray:
        return linked

    def typical(self, y: np.ndarray, weight: np.ndarray) -> float:
        some, best = y[:: len(y) // 256 + 1], 0.0
        for reach in (12.0, 2.0):
            grid = best + np.sinh(reach * np.linspace(-1, 1, 97)) * (1 + abs(best) / 30)
            values = self.derivatives(some, grid[:, None])[0]
            best = float(
                grid[np.where(np.abs(values) < 1e100, values, -1e100).sum(axis=1).argmax()]
            )
        return best

    def variance(self, f: np.ndarray, exposure: np.ndarray) -> np.ndarray:
        return np.asarray(elementwise(_moments, self, f)[1])

    def simulate(self, f: np.ndarray, exposure: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        return elementwise(_simulate, self, f, rng.integers(2**32, size=f.shape, dtype=np.uint32))

    def _log_density(self, y: Any, f: Any) -> Any:
        return self._given(f).log_prob(y)

    def _given(self, f: Any) -> Distribution:
        try:
            given = self.distribution(f)
        except (TypeError, ValueError) as error:
            raise InputError(
                "Custom's function must use jax.numpy, and work on an f of any length, so its "
                f"other parameters cannot vary by row; it raised: {error}"
            ) from error
        if not isinstance(given, Distribution) or given.shape() != f.shape:
            raise InputError("Custom's function must return a NumPyro distribution shaped like f")
        return given


@compiled
def _moments(likelihood: Custom, f: Any) -> Any:
    given = likelihood._given(f)
    return jnp.stack(jnp.broadcast_arrays(given.mean, given.variance, f)[:2])


@compiled
def _simulate(likelihood: Custom, f: Any, seeds: Any) -> Any:
    return likelihood._given(f).sample(jax.random.key(seeds[0])).astype(float)
