"""The solver for a latent f: the Gaussian that matches the posterior at its mode."""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property
from typing import ClassVar

import numpy as np
import scipy.linalg

from hbgp.likelihoods import Latent
from hbgp.solvers.compression import Sites
from hbgp.solvers.dense import Conditional, DenseSolver

#: A flat prior on the constant would be improper in a cell of one class, or of zero counts.
LEVEL_SD = 3.0
_STEPS = 60


@dataclass(frozen=True)
class LaplaceSolver(DenseSolver):
    """There is no noise_sd, so `ratio` is the amplitude squared."""

    likelihood: Latent = field(kw_only=True)

    coarsest: ClassVar[int] = 32
    comfortable: ClassVar[int] = 128
    capacity: ClassVar[int] = 512

    @cached_property
    def center(self) -> float:
        """The prior mean of f."""
        return float(self._start[0]) if self.constant else 0.0

    @cached_property
    def information(self) -> float:
        return max(float(self._derivatives(self._start[None])[2].sum()), 1e-12)

    @property
    def jitter(self) -> float:
        return 1e-30

    @property
    def largest_ratio(self) -> float:
        return min(2e5 * self._stride**2, 1e13 / self.information)

    def terms(self, a: np.ndarray, ratio: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Minus twice the log evidence. It has no quadratic form to rescale, so that term is 1."""
        log_evidence, f = np.empty(ratio.shape), None
        for i, scale in enumerate(a):
            warm = f if ratio.shape[1] > 1 else None
            log_evidence[i], f, _, _ = self._modes(scale, ratio[i], warm)
        return -2 * log_evidence, np.ones(ratio.shape)

    def conditioner(self, a: float, ratio: float) -> Callable[[np.ndarray], Conditional]:
        centered = self.gaussian(a, ratio).conditioner(a, ratio)

        def condition(x: np.ndarray) -> Conditional:
            mean, variance, covariance = centered(x)
            return mean + self.center, variance, covariance

        return condition

    def gaussian(self, a: float, ratio: float) -> DenseSolver:
        """The regression problem for ``f - center`` whose posterior is Laplace's approximation."""
        _, _, (information,), (working,) = self._modes(a, np.array([ratio]), None)
        sites = Sites(self.sites.x, information, working, 0.0, len(self.sites))
        return DenseSolver(self.kernel, sites, self.constant, LEVEL_SD**-2)

    def _derivatives(self, f: np.ndarray) -> np.ndarray:
        """Each site's log likelihood, score and information, for rows of f."""
        y, weight, site = self.sites.terms()
        if site is None:
            return np.asarray(weight * self.likelihood.derivatives(y, f))
        each = self.likelihood.derivatives(y, f[:, site])
        return np.add.reduceat(each, np.flatnonzero(np.diff(site, prepend=-1)), axis=2)

    def _modes(
        self, a: float, ratio: np.ndarray, start: np.ndarray | None
    ) -> tuple[np.ndarray, ...]:
        """For each ratio: the log evidence, the mode, and its information and working data."""
        x, count = self.sites.x, len(ratio)
        kernel, level = self.kernel.cov(x[:, None], x, a), self.constant * LEVEL_SD**2
        f = np.tile(self._start, (count, 1)) if start is None else start.copy()
        log_evidence, (informations, workings) = np.empty(count), np.empty((2, *f.shape))
        lanes = np.arange(count)
        for step in range(_STEPS):
            value, score, information = self._derivatives(f[lanes])
            # Where the log likelihood is flat or convex, a floor keeps the working data finite.
            information = np.maximum(information, 1e-3 * np.abs(score) + 1e-10)
            root, here = np.sqrt(information), f[lanes] - self.center
            informations[lanes], workings[lanes] = information, here + score / information
            data, solved, log_determinant = root * workings[lanes], np.empty(root.shape), []
            for i, lane in enumerate(lanes):
                matrix = (ratio[lane] * kernel + level) * root[i] * root[i, :, None]
                matrix.flat[:: len(x) + 1] += 1 + 1e-14 * matrix.trace()
                factor, solved[i], _ = scipy.linalg.lapack.dposv(matrix.T, data[i], overwrite_a=1)
                log_determinant.append(np.log(factor.diagonal()).sum())
            # This is the integral of the likelihood's quadratic expansion about the current f.
            move = score / information - solved / root
            fit = (
                value + move * (score - information * move / 2) - root * solved * (here + move) / 2
            )
            log_evidence[lanes] = fit.sum(axis=1) - log_determinant
            limit = self._stride * 0.85 ** max(step - _STEPS // 2, 0)  # shrinking ends any cycle
            f[lanes] += np.clip(move, -limit, limit)
            lanes = lanes[np.abs(move).max(axis=1) > 3e-3 * self._stride]
            if not len(lanes):
                break
        return log_evidence, f, informations, workings

    @cached_property
    def _start(self) -> np.ndarray:
        y, weight, _ = self.sites.terms()
        return np.full(len(self.sites), self.likelihood.typical(y, weight))

    @cached_property
    def _stride(self) -> float:
        """How far f may move in one Newton step: links bend on a scale of 1, or of one row's sd."""
        if self.sites.members is None:
            return 2.0
        return 2 * float(np.sqrt(self.sites.rows / self.information))
