"""The 2-Wasserstein barycentre of Gaussian experts."""

import warnings
from collections.abc import Sequence
from dataclasses import dataclass
from typing import ClassVar, cast

import numpy as np

from hbgp.aggregation.base import GaussianLocal, Joined, Local, LocalStage, Rule, noise_variances
from hbgp.aggregation.weighted import NEEDS_WHOLE_RANGE
from hbgp.credible import Mixture
from hbgp.errors import ConvergenceWarning, InputError
from hbgp.partitions import Partition

MOST_POINTS = 2000
_TOLERANCE = 1e-5


@dataclass(frozen=True)
class Barycenter(Rule):
    """The barycentre, over the points asked for, of experts whose noise variance is divided by m.

    Such an expert has the mean of one whose kernel is multiplied by m, and 1 / m of its
    covariance. So it is fitted that way, which keeps noise_sd a property of the data.
    """

    local_stage: ClassVar[LocalStage] = LocalStage(widened=True)
    partitions: ClassVar[tuple[str, ...]] = ("random",)
    partition_reason: ClassVar[str] = NEEDS_WHOLE_RANGE
    pointwise: ClassVar[bool] = False
    needs_gaussian_experts: ClassVar[bool] = True

    def join(self, partition: Partition, experts: Sequence[Local], x: np.ndarray) -> Joined:
        mean, root, noise = _barycenter(cast(Sequence[GaussianLocal], experts), x)
        variance = np.sum(root**2, axis=0)
        return Joined(
            lambda multiple: [Mixture(np.ones(1), mean[None], variance[None] + multiple * noise)],
            lambda count, rng: (mean + rng.standard_normal((count, len(root))) @ root, noise),
        )


def _barycenter(
    experts: Sequence[GaussianLocal], x: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The mean, a root of the covariance, and the noise variance.

    The covariance solves ``C = mean_k (C^½ C_k C^½)^½``. In terms of roots, each round of that
    fixed-point iteration rotates every expert's root onto the current one, and averages.
    """
    if len(x) > MOST_POINTS:
        raise InputError(f"x_new has {len(x):,} points; the barycentre takes {MOST_POINTS:,}")
    means, roots = zip(*(expert.gaussian(x) for expert in experts), strict=True)
    stacked = np.concatenate(roots) / np.sqrt(len(roots))
    variances, axes = np.linalg.eigh(stacked.T @ stacked)
    rank = max(map(len, roots))
    root = (axes[:, -rank:] * np.sqrt(np.maximum(variances[-rank:], 0.0))).T
    for _ in range(200):
        before, aligned = root.T @ root, np.zeros(root.shape)
        for local in roots:
            left, _, right = np.linalg.svd(root @ local.T, full_matrices=False)
            aligned += left @ right @ local
        root = aligned / len(roots)
        if np.abs(root.T @ root - before).max() <= _TOLERANCE * before.max():
            break
    else:
        warnings.warn("the barycentre's iteration did not converge", ConvergenceWarning, 2)
    noise = np.mean([noise_variances(expert.condensed) for expert in experts], axis=0)
    return np.mean(means, axis=0), root / np.sqrt(len(experts)), noise
