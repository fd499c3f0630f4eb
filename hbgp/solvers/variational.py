"""Predictions for a latent f from the Gaussian nearest its posterior, not the one at its mode.

With several inputs each point has few close neighbours, so f stays uncertain there and its
posterior is skewed. The mode is then too near zero for labels, and too high for zero counts.
"""

from dataclasses import dataclass, field, replace

import numpy as np
import scipy.linalg

from hbgp.solvers.compression import Sites
from hbgp.solvers.dense import DenseSolver
from hbgp.solvers.laplace import LEVEL_SD, LaplaceSolver

_ROUNDS = 12
#: How far a further round may move the mean, as a share of the sd.
_TOLERANCE = 0.05
_NODES, _WEIGHTS = np.polynomial.hermite_e.hermegauss(12)


@dataclass(frozen=True)
class VariationalSolver(LaplaceSolver):
    """The evidence is Laplace's. Predictions minimise the Kullback-Leibler divergence.

    Their mean is the mode under the likelihood averaged over their own variance, so the two are
    found in turn (Opper and Archambeau, 2009).
    """

    #: The sd of f at each site, over which the likelihood is averaged.
    blur: np.ndarray | None = field(default=None, kw_only=True)
    _found: dict[tuple[float, float], Sites] = field(default_factory=dict, init=False, repr=False)

    def gaussian(self, a: float, ratio: float) -> DenseSolver:
        if (a, ratio) not in self._found:
            self._found[a, ratio] = self._working_sites(a, ratio)
        return DenseSolver(self.kernel, self._found[a, ratio], self.constant, LEVEL_SD**-2)

    def _working_sites(self, a: float, ratio: float) -> Sites:
        x, solver, f, sd = self.sites.x, self, None, np.zeros(len(self.sites))
        prior = ratio * self.kernel.cov(x[:, None], x, a) + self.constant * LEVEL_SD**2
        for _ in range(_ROUNDS):
            before, (_, f, (information,), (working,)) = f, solver._modes(a, np.array([ratio]), f)
            if before is not None and np.mean(((f - before) / sd) ** 2) < _TOLERANCE**2:
                break
            root = np.sqrt(information)
            matrix = prior * np.outer(root, root)
            matrix.flat[:: len(x) + 1] += 1 + 1e-14 * matrix.trace()
            factor = np.linalg.cholesky(matrix)
            explained = scipy.linalg.blas.dtrsm(1.0, factor.T, (prior * root).T, trans_a=1)
            left = prior.diagonal() - np.sum(explained**2, axis=0)
            sd = np.sqrt(np.maximum(left, 1e-14 * prior.diagonal()))
            solver = replace(self, blur=sd)
        return Sites(x, information, working, 0.0, len(x))

    def _derivatives(self, f: np.ndarray) -> np.ndarray:
        if self.blur is None:
            return super()._derivatives(f)
        spread = f[:, None] + _NODES[:, None] * self.blur
        each = super()._derivatives(spread.reshape(-1, f.shape[1])).reshape(3, *spread.shape)
        return np.asarray(np.einsum("ijkl,k->ijl", each, _WEIGHTS / _WEIGHTS.sum()))
