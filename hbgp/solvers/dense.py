"""The solver for any kernel: cubic in the sites, and less where the kernel has low rank."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, ClassVar

import numpy as np
import scipy.linalg

from hbgp.solvers.base import Solver

ROUNDING = 4e-16
_BLOCK_CELLS = 2**20
_PIVOTS = 256

#: The mean and the variance at some points, and a function for rows of their covariance.
Conditional = tuple[np.ndarray, np.ndarray, Callable[[np.ndarray], np.ndarray]]


@dataclass(frozen=True)
class DenseSolver(Solver):
    """One eigendecomposition for each a gives the evidence at every ratio."""

    #: Of a normal prior on the constant, for `conditioner`; the evidence is that of a flat one.
    level_precision: float = 0.0
    _spectra: dict[float, Any] = field(default_factory=dict, init=False, repr=False)

    coarsest: ClassVar[int] = 32
    comfortable: ClassVar[int] = 512
    capacity: ClassVar[int] = 4096
    cheap_paths: ClassVar[bool] = False

    @property
    def jitter(self) -> float:
        return 2e-14 * self.information

    def terms(self, a: np.ndarray, ratio: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        log_determinant, quadratic = np.empty(ratio.shape), np.empty(ratio.shape)
        for i, scale in enumerate(a):
            if scale not in self._spectra:
                self._spectra[scale] = self._spectrum(scale)
            eigenvalues, energies, outside = self._spectra[scale]
            variances = 1 + ratio[i][:, None] * eigenvalues
            log_determinant[i] = np.log(variances).sum(axis=1)
            quadratic[i] = (energies / variances).sum(axis=1) + outside
        offset = self.constant * np.log(self.sites.weight.sum())
        return log_determinant + offset, quadratic + self.sites.residual

    def moments(
        self, a: np.ndarray, ratio: np.ndarray, x: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        mean, variance = np.empty((2, len(a), len(x)))
        step = max(_BLOCK_CELLS // len(self.sites), 1)
        for i, pair in enumerate(zip(a, ratio, strict=True)):
            condition = self.conditioner(*pair)
            for start in range(0, len(x), step):
                block = slice(start, start + step)
                mean[i, block], variance[i, block], _ = condition(x[block])
        return mean, variance

    def paths(
        self,
        a: np.ndarray,
        ratio: np.ndarray,
        noise_sd: np.ndarray,
        x: np.ndarray,
        repeats: int,
        rng: np.random.Generator,
    ) -> np.ndarray:
        paths = np.empty((repeats, len(a), len(x)))
        pairs, group = np.unique(a + 1j * ratio, return_inverse=True)
        for i, pair in enumerate(pairs):
            members = np.flatnonzero(group == i)
            mean, root = self.mean_and_root(pair.real, pair.imag, x)
            normals = rng.standard_normal((repeats, len(members), len(root)))
            paths[:, members] = mean + np.tensordot(noise_sd[members, None] * normals, root, 1)
        return paths

    def mean_and_root(
        self, a: float, ratio: float, x: np.ndarray, anchors: np.ndarray | None = None
    ) -> tuple[np.ndarray, np.ndarray]:
        """The mean of f, and a matrix R of low rank with covariance ``R.T @ R``.

        A pivoted Cholesky factorisation by blocks, which never forms a large covariance. It stops
        when it has all but 1e-8 of the variance at every point, or when only rounding is left.

        R begins with a row for each of the `anchors`, by the symmetric root of their covariance.
        Solvers that agree near some anchors then turn the same normals into the same f there.
        """
        condition, root = self.conditioner(a, ratio), np.empty((0, len(x)))
        mean, variance, covariance = condition(x)
        if anchors is not None:
            both = condition(np.concatenate([anchors, x]))[2](np.arange(len(anchors)))
            variances, axes = np.linalg.eigh(both[:, : len(anchors)])
            floor = 1e-8 * variances[-1] + 1e3 * ROUNDING * ratio
            gains = (variances > floor) / np.sqrt(np.maximum(variances, floor))
            root = (axes * gains) @ axes.T @ both[:, len(anchors) :]
        unit = np.sqrt(1e-8 * variance + 4 * ROUNDING * ratio * self.kernel.cov(x, x, a))
        root = root / unit
        left = variance / unit**2 - np.sum(root**2, axis=0)
        while left.max() > 1:
            block, tolerance = np.flatnonzero(left > 1), 1.0
            if len(block) > _PIVOTS:  # small pivots must wait for the large ones outside the block
                block = np.union1d(block[:: len(block) // _PIVOTS + 1], left.argmax())
                tolerance = max(1e-4 * left.max(), 1.0)
            rows = covariance(block) / np.outer(unit[block], unit) - root[:, block].T @ root
            rows[np.arange(len(block)), block] = left[block]
            factor, order, rank, _ = scipy.linalg.lapack.dpstrf(rows[:, block], tol=tolerance)
            pivots = order[:rank] - 1
            more = scipy.linalg.blas.dtrsm(1.0, factor[:rank, :rank], rows[pivots], trans_a=1)
            root, left = np.concatenate([root, more]), left - np.sum(more**2, axis=0)
            left[block[pivots]] = 0.0
        if not len(root):
            return mean, np.sqrt(variance)[None]
        # Where rounding has spoiled the correlations, the variances at least stay right.
        return mean, root * np.sqrt(variance / (np.sum(root**2, axis=0) + 1e-300))

    def _spectrum(self, a: float) -> tuple[np.ndarray, np.ndarray, float]:
        """The weighted kernel's eigenvalues, and the squared data along them and outside them."""
        x, weight = self.sites.x, self.sites.weight
        lapack = scipy.linalg.lapack
        matrix = self.kernel.cov(x[:, None], x, a)
        tolerance = 10 * ROUNDING * matrix.diagonal().max()
        factor, pivots, rank, _ = lapack.dpstrf(matrix.T, tol=tolerance, lower=1, overwrite_a=1)
        order = pivots - 1
        columns = np.column_stack([np.tril(factor[:, :rank]), self.sites.y[order]])
        if self.constant:
            columns -= weight[order] @ columns / weight.sum()
        columns *= np.sqrt(weight[order])[:, None]
        if rank < len(x):
            columns = np.triu(lapack.dgeqrf(columns, lwork=32 * (rank + 1))[0][: rank + 1])
        features, data = columns[:rank, :rank], columns[:, rank]
        eigenvalues, vectors = np.linalg.eigh(features @ features.T)
        return np.maximum(eigenvalues, 0.0), (data[:rank] @ vectors) ** 2, np.sum(data[rank:] ** 2)

    def conditioner(self, a: float, ratio: float) -> Callable[[np.ndarray], Conditional]:
        """Factorise once, for predictions at any x. Several rows of y give as many means."""
        sites, cov = self.sites, self.kernel.cov
        root = np.sqrt(sites.weight)
        matrix = cov(sites.x[:, None], sites.x, a) * np.outer(ratio * root, root)
        matrix.flat[:: len(sites) + 1] += 1 + 50 * ROUNDING * matrix.diagonal()
        factor = np.linalg.cholesky(matrix)

        def whiten(rows: np.ndarray) -> np.ndarray:
            solved = scipy.linalg.blas.dtrsm(1.0, factor.T, np.atleast_2d(rows * root).T, trans_a=1)
            return np.reshape(solved.T, rows.shape)

        data, ones = whiten(sites.y), whiten(np.ones(len(sites)))
        level_variance = self.constant / (ones @ ones + self.level_precision)
        level = level_variance * (data @ ones)

        def condition(x: np.ndarray) -> Conditional:
            cross = whiten(ratio * cov(x[:, None], sites.x, a))
            unexplained = 1 - cross @ ones
            prior = ratio * cov(x, x, a)
            variance = np.maximum(prior - np.einsum("ij,ij->i", cross, cross), ROUNDING * prior)

            def covariance(rows: np.ndarray) -> np.ndarray:
                shared = np.outer(level_variance * unexplained[rows], unexplained)
                return np.asarray(ratio * cov(x[rows, None], x, a) - cross[rows] @ cross.T + shared)

            mean = data @ cross.T + np.multiply.outer(level, unexplained)
            return mean, variance + level_variance * unexplained**2, covariance

        return condition
