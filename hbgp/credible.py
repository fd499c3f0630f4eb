"""Credible sets: pointwise quantiles of a mixture, and balls and bands from joint paths."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.special import ndtr, ndtri

from hbgp.errors import InputError, require_positive

SAMPLES = 2000
#: More components than this are MCMC draws, whose quantiles are best read off.
_MOST_SOLVED = 300
_GOLDEN = (5**0.5 - 1) / 2


@dataclass(frozen=True)
class Mixture:
    """At each of P points, a mixture of K normals: weights (K,), means and variances (K, P)."""

    weights: np.ndarray
    means: np.ndarray
    variances: np.ndarray

    def moments(self) -> tuple[np.ndarray, np.ndarray]:
        """The mean and the variance."""
        mean = self.weights @ self.means
        return mean, self.weights @ (self.variances + (self.means - mean) ** 2)

    def samples(self, count: int) -> np.ndarray:
        """Evenly spread values from each point's law, as (count, P). They are not joint paths."""
        ranks = (np.arange(count) + 0.5) / count
        chosen = np.searchsorted(np.cumsum(self.weights)[:-1], ranks)
        normals = ndtri(ranks[np.argsort(np.argsort(np.arange(count) * _GOLDEN % 1))])
        return np.asarray(self.means[chosen] + np.sqrt(self.variances[chosen]) * normals[:, None])

    def interval(self, level: float) -> np.ndarray:
        """The central interval as (2, P), by Newton's method kept inside a shrinking bracket."""
        if len(self.weights) > _MOST_SOLVED and self.weights.max() < 1 / _MOST_SOLVED:
            return quantile_interval(self.samples(max(len(self.weights), SAMPLES)), level)
        sign = np.array([[1.0], [-1.0]])  # the upper end is the lower end of the mirror image
        tail, sds = (1 - level) / 2, np.sqrt(self.variances)
        means, score = sign[:, None] * self.means, ndtri(tail)
        each = means + score * sds
        low, high, value = each.min(axis=1), each.max(axis=1), self.weights @ each
        scale = self.weights @ sds
        for _ in range(60 if len(self.weights) > 1 else 0):
            standard = (value[:, None] - means) / sds
            below = np.clip(self.weights @ ndtr(standard), 1e-300, 1 - 1e-16)
            density = self.weights @ (np.exp(-0.5 * np.minimum(standard**2, 1e3)) / sds)
            low, high = np.where(below < tail, value, low), np.where(below < tail, high, value)
            # On the probit scale the step is exact for one normal, and nearly so for most mixtures.
            probit = ndtri(below)
            newton = value - (probit - score) * np.exp(-0.5 * probit**2) / (density + 1e-300)
            inside = (newton >= low) & (newton <= high)
            previous, value = value, np.where(inside, newton, (low + high) / 2)
            if np.all(np.abs(value - previous) <= np.where(inside, 1e-3, 1e-6) * scale):
                break
        return np.asarray(sign * value)


@dataclass(frozen=True)
class Ball:
    """The functions within `radius` of `center`, in root-mean-square norm over the points."""

    center: np.ndarray
    radius: float

    def contains(self, values: Any) -> Any:
        """Whether a function, given at the same points, is inside. Rows are separate functions."""
        values = np.asarray(values, float)
        if values.shape[-1:] != self.center.shape:
            raise InputError(
                f"values must have {len(self.center)} points, not shape {values.shape}"
            )
        inside = _distance(values, self.center) <= self.radius
        return inside if inside.ndim else bool(inside)


def ball(center: np.ndarray, paths: np.ndarray, level: float, inflate: float = 1.0) -> Ball:
    """The ball about `center` that holds a share `level` of the paths, times `inflate`."""
    return Ball(center, _radius(_distance(paths, center), level, inflate))


def band(
    center: np.ndarray, sd: np.ndarray, paths: np.ndarray, level: float, inflate: float = 1.0
) -> tuple[np.ndarray, np.ndarray]:
    """The multiple of `sd` about `center` that holds a share `level` of the paths whole."""
    reach = sd * _radius(
        np.array([np.max(np.abs(path - center) / sd) for path in paths]), level, inflate
    )
    return center - reach, center + reach


def quantile_interval(samples: np.ndarray, level: float) -> np.ndarray:
    """Each column's central interval, as (2, P). Its ends are values that occur."""
    beyond = int(len(samples) * (1 - level) / 2 + 1e-9)
    if not beyond:
        raise InputError(f"level={level} is beyond what {len(samples):,} samples can show")
    return np.sort(samples.T.copy())[:, [beyond, -1 - beyond]].T


def check_set(level: float, inflate: float) -> None:
    """Refuse a level or an inflation that makes no sense."""
    require_positive("level", level, below=1)
    require_positive("inflate", inflate)


def _radius(distances: np.ndarray, level: float, inflate: float) -> float:
    check_set(level, inflate)
    if len(distances) * (1 - level) < 1 - 1e-9:
        raise InputError(
            f"level={level} is beyond what {len(distances):,} paths can show; "
            f"pass paths={round(20 / (1 - level))} to predict"
        )
    return inflate * float(np.quantile(distances, level))


def _distance(values: np.ndarray, center: np.ndarray) -> np.ndarray:
    gap = values - center
    return np.sqrt(np.einsum("...i,...i", gap, gap) / len(center))
