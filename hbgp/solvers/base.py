"""The contract of a solver: one GP given weighted sites, at given hyperparameters."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import ClassVar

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

    @property
    def freedom(self) -> int:
        """The rows, less one for an unknown constant."""
        return self.sites.rows - self.constant

    @property
    @abstractmethod
    def jitter(self) -> float:
        """The smallest ``1 / ratio`` that rounding leaves meaningful."""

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
