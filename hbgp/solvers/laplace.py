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
_STEPS = 80
_SHORTENINGS = 20
_PRECISION = 4e-3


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
        return min(1e6 * self._unit**2, 1e13 / self.information)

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

    def pilot(self) -> Callable[[np.ndarray], np.ndarray]:
        """A quick curve: a spline through the mode at the best of a few hyperparameters."""
        from scipy.interpolate import CubicSpline  # slow to import, and seldom needed

        x, ratios = self.sites.x, self._unit**2 * np.array([0.03, 0.3, 3.0, 30.0])
        modes = [self._modes(a / np.ptp(x), ratios, None)[:2] for a in (1.0, 3.0, 9.0, 27.0)]
        log_evidence, f = map(np.concatenate, zip(*modes, strict=True))
        return CubicSpline(x, f[log_evidence.argmax()])

    def _derivatives(self, f: np.ndarray) -> np.ndarray:
        """Each site's log likelihood, score and information, for rows of f."""
        y, weight, site = self.sites.terms()
        with np.errstate(all="ignore"):  # a trial step can overflow; the line search rejects it
            if site is None:
                return np.asarray(weight * self.likelihood.derivatives(y, f))
            each = self.likelihood.derivatives(y, f[:, site] + self.sites.offset)
            # Where a robust likelihood is straight or convex, Fisher's information stands in.
            each[2] = np.where(each[2] > 0, each[2], np.mean(each[1] ** 2, axis=1, keepdims=True))
            return np.add.reduceat(each, np.flatnonzero(np.diff(site, prepend=-1)), axis=2)

    def _modes(
        self, a: float, ratio: np.ndarray, guess: np.ndarray | None
    ) -> tuple[np.ndarray, ...]:
        """For each ratio: the log evidence, the mode, and its information and working data.

        Newton's method with a line search, on ``f - center = K pull``. The first step expands the
        likelihood about `guess`.
        """
        x, lanes = self.sites.x, np.arange(len(ratio))
        kernel, level = self.kernel.cov(x[:, None], x, a), self.constant * LEVEL_SD**2
        about = np.tile(self._start, (len(ratio), 1)) if guess is None else guess.copy()
        about, expansion = about - self.center, self._derivatives(about)
        f, pull, information = np.zeros((3, *about.shape))
        height, half_log_determinant = np.full(len(ratio), self._prior_height), np.empty(len(ratio))
        for step in range(_STEPS):
            _, score, curvature = expansion[:, lanes]
            information[lanes] = np.maximum(curvature, 1e-3 * np.abs(score) / self._unit + 1e-12)
            root, working = np.sqrt(information[lanes]), about[lanes] + score / information[lanes]
            solved = root * working
            for i, lane in enumerate(lanes):
                matrix = (ratio[lane] * kernel + level) * root[i] * root[i, :, None]
                matrix.flat[:: len(x) + 1] += 1 + 1e-14 * matrix.trace()
                factor, solved[i], _ = scipy.linalg.lapack.dposv(matrix.T, solved[i], overwrite_a=1)
                half_log_determinant[lane] = np.log(factor.diagonal()).sum()
            move, change = working - solved / root - f[lanes], root * solved - pull[lanes]
            far = np.abs(move + f[lanes] - about[lanes]).max(axis=1) > _PRECISION * self._unit
            trying, moved = np.arange(len(lanes)), np.zeros(len(lanes), bool)
            for share in 0.4 ** np.arange(_SHORTENINGS):
                own = lanes[trying]
                trial = f[own] + share * move[trying], pull[own] + share * change[trying]
                values = self._derivatives(trial[0] + self.center)
                heights = np.maximum(values[0], -1e290).sum(1) - np.sum(trial[0] * trial[1], 1) / 2
                better = heights > height[own]
                moved[trying] = heights > height[own] + 1e-6
                for state, new in ((f, trial[0]), (pull, trial[1]), (height, heights)):
                    state[own[better]] = new[better]
                expansion[:, own[better]] = values[:, better]
                trying = trying[~better & far[trying]]
                if not len(trying):
                    break
            if not step and len(trying):  # the guess was no help
                expansion[:, lanes[trying]] = self._derivatives(f[lanes[trying]] + self.center)
            about, lanes = f.copy(), lanes[far & (moved | (not step))]
            if not len(lanes):
                break
        return height - half_log_determinant, f + self.center, information, f + pull / information

    @cached_property
    def _prior_height(self) -> float:
        return float(self._derivatives(np.full((1, len(self.sites)), self.center))[0].sum())

    @cached_property
    def _start(self) -> np.ndarray:
        y, weight, _ = self.sites.terms()
        return np.full(len(self.sites), self.likelihood.typical(y, weight))

    @cached_property
    def _unit(self) -> float:
        """The scale on which the likelihood bends: 1 for a link, or else one row's sd."""
        if self.sites.members is None:
            return 1.0
        return float(np.sqrt(self.sites.rows / self.information))
