"""The evidence, with f integrated out, from one or more solvers.

It depends on the data through two functions of a and ``ratio = (amplitude / noise_sd)²``: a log
determinant and a quadratic form. The overall scale then enters in closed form.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from hbgp.solvers import Solver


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


@dataclass(frozen=True)
class Evidence:
    """The joint evidence of solvers that share their hyperparameters; most often there is one."""

    solvers: tuple[Solver, ...]
    #: No y counts as known better than this, which keeps noise-free data from being singular.
    noise_floor: float
    kernel_scale: float = 1.0

    @property
    def scaling(self) -> Scaling:
        return Scaling.of(self.solvers, self.kernel_scale)

    def terms(self, log_a: np.ndarray, log_ratio: np.ndarray) -> np.ndarray:
        """The logs of the determinant and the quadratic form: (A,) and (A, R) give (A, R, 2)."""
        a, ratio = np.exp(log_a), np.exp(log_ratio)
        log_determinant, quadratic = np.sum([s.terms(a, ratio) for s in self.solvers], axis=0)
        floor = self.scaling.freedom * self.noise_floor**2
        return np.stack([log_determinant, np.log(quadratic + floor)], axis=-1)

    def __call__(self, points: np.ndarray) -> np.ndarray:
        """The log evidence at rows of (log a, log amplitude, log noise_sd)."""
        log_ratio, log_variance = self.scaling.split(points[:, 1], points[:, 2])
        terms = self.terms(points[:, 0], log_ratio[:, None])[:, 0]
        return self.scaling.log_evidence(terms.T, log_variance)
