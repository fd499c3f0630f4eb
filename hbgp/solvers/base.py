"""The contract of a solver: one GP given weighted sites, at given hyperparameters."""

import math
from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, ClassVar, NamedTuple

import numpy as np

from hbgp.kernels import Kernel
from hbgp.solvers.compression import Sites


@dataclass(frozen=True)
class Solver(ABC):
    """Results for ``f ~ GP(mean, ratio * kernel)`` under noise of unit variance.

    `ratio` is ``(amplitude / noise_sd)²``. Scaling by noise_sd is left to the caller, so a solver
    deals with two hyperparameters. With `constant`, the mean has a flat prior; otherwise it is 0.
    """

    kernel: Kernel
    sites: Sites
    constant: bool

    #: Numbers of sites: to start from, that are still quick, and the most that are accepted.
    coarsest: ClassVar[int]
    comfortable: ClassVar[int]
    capacity: ClassVar[int]
    #: Whether paths are cheap for many different sets of hyperparameters.
    cheap_paths: ClassVar[bool]
    #: Whether each value of a costs so much that scans and checks should take few.
    costly_scales: ClassVar[bool] = False

    @property
    def freedom(self) -> float:
        """The rows, less one for an unknown constant."""
        return self.sites.rows - self.constant

    @property
    @abstractmethod
    def jitter(self) -> float:
        """The smallest ``1 / ratio`` that rounding leaves meaningful."""

    @property
    def information(self) -> float:
        """The precision with which the rows determine a constant f."""
        return float(self.sites.weight.sum())

    @property
    def costly_entries(self) -> bool:
        """Whether a table's cost lies in its number of entries, and is worth saving on."""
        return False

    @property
    def largest_ratio(self) -> float:
        """Where a table of the evidence can end."""
        return 1 / self.jitter

    @abstractmethod
    def terms(self, a: np.ndarray, ratio: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The log determinant and the quadratic form in the evidence, for shapes (A,), (A, R)."""

    @abstractmethod
    def moments(
        self, a: np.ndarray, ratio: np.ndarray, x: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """The mean and variance of f at sorted `x`, one row for each pair of a and ratio."""

    @abstractmethod
    def paths(
        self,
        a: np.ndarray,
        ratio: np.ndarray,
        noise_sd: np.ndarray,
        x: np.ndarray,
        repeats: int,
        rng: np.random.Generator,
    ) -> np.ndarray:
        """Joint draws of f at sorted `x`, as (repeats, sets of hyperparameters, points)."""


class Scaling(NamedTuple):
    """How the named hyperparameters map to what solvers take. Works in NumPy and in JAX."""

    freedom: float
    #: A share of the amplitude² that is added to the noise variance, to stay above rounding.
    log_jitter: float
    #: What the prior's kernel is multiplied by.
    log_kernel_scale: float

    @classmethod
    def of(cls, solvers: Sequence[Solver], kernel_scale: float = 1.0) -> "Scaling":
        freedom, jitter = sum(s.freedom for s in solvers), max(s.jitter for s in solvers)
        return cls(float(freedom), math.log(jitter), math.log(kernel_scale))

    def split(self, log_amplitude: Any, log_noise: Any) -> tuple[Any, Any]:
        """The logarithms of the ratio and of the noise variance, jitter included."""
        xp = (log_amplitude + log_noise).__array_namespace__()
        log_signal = 2 * log_amplitude + self.log_kernel_scale
        log_variance = xp.logaddexp(2 * log_noise, log_signal + self.log_jitter)
        return log_signal - log_variance, log_variance

    def arguments(self, points: np.ndarray) -> np.ndarray:
        """a, the ratio and the noise variance, for rows of log hyperparameters."""
        return np.exp([points[:, 0], *self.split(points[:, 1], points[:, 2])])

    def log_evidence(self, terms: Any, log_variance: Any) -> Any:
        log_determinant, log_quadratic = terms
        xp = (log_quadratic + log_variance).__array_namespace__()
        misfit = xp.exp(xp.minimum(log_quadratic - log_variance, 600.0))
        volume = self.freedom * (log_variance + math.log(2 * math.pi))
        return -0.5 * (log_determinant + volume + misfit)
