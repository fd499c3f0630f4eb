"""What a kernel must and may provide."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from math import inf
from typing import Any, ClassVar, NamedTuple

import numpy as np

from hbgp.errors import InputError


class StateSpace(NamedTuple):
    """A process as ``dz = (shift - decay I) z dt + sqrt(diffusion) e_last dW``, with f = z[0].

    Time is ``t = rate * a * x``, `shift` is nilpotent, and z(0) has covariance `initial`. Left of
    zero the process runs by the same law, mirrored.
    """

    shift: np.ndarray
    decay: float
    diffusion: float
    rate: float
    initial: np.ndarray


@dataclass(frozen=True)
class Kernel(ABC):
    """The covariance of G(a x). Subclass it as a frozen dataclass and write `cov`."""

    #: Whether rescaling x only rescales the amplitude, which is then fixed by default.
    self_similar: ClassVar[bool] = False
    #: Whether it depends on the distance alone. With several inputs, others are tensor products.
    stationary: ClassVar[bool] = False
    #: Whether a has a meaning. Where it has none, `cov` ignores it and `fit` fixes it.
    has_scale: ClassVar[bool] = True
    #: The open interval of values that `with_regularity` accepts.
    regularity_range: ClassVar[tuple[float, float]] = (0.0, inf)

    @abstractmethod
    def cov(self, x1: Any, x2: Any, a: Any) -> Any:
        """Covariance at unit amplitude, elementwise with broadcasting, in NumPy or JAX.

        `fit` measures x from the smallest observed x.
        """

    def state_space(self) -> StateSpace | None:
        """The Markov form, if there is one: it makes the cost linear in the rows."""
        return None

    def bind(self, x_range: float) -> "Kernel":
        """The kernel to use for x from 0 to `x_range`. Most do not depend on it."""
        return self

    def with_regularity(self, value: float) -> "Kernel":
        """The same kernel with another regularity: nu, the Hurst index or alpha."""
        raise InputError(f"{self} has no regularity to vary; use a kernel such as Matern")

    def oracle_scale(self, smoothness: float, n: int) -> float:
        """The rate-optimal a on the unit interval, for a truth of known smoothness."""
        raise InputError(f"priors['a']: {self} has no oracle scale; give a number instead")


def rescaling_rate(regularity: float, smoothness: float, n: int) -> float:
    """The scale at which a prior of one regularity attains the minimax rate of another."""
    return float(n ** ((regularity - smoothness) / (regularity * (2 * smoothness + 1))))
