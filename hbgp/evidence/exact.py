"""The evidence, with f integrated out, from one or more solvers.

It depends on the data through two functions of a and ``ratio = (amplitude / noise_sd)²``: a log
determinant and a quadratic form. The overall scale then enters in closed form.
"""

from dataclasses import dataclass

import numpy as np

from hbgp.solvers.base import Scaling, Solver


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
