"""The dense solver for points with several coordinates, with its linear algebra in JAX.

Arrays are padded with rows of no weight to a few sizes, so that programs are reused.
"""

from dataclasses import dataclass, field
from typing import Any, ClassVar

import jax
import jax.numpy as jnp
import numpy as np
from jax.scipy.linalg import solve_triangular

from hbgp.compilation import accelerated, over_blocks
from hbgp.kernels import Kernel
from hbgp.kernels.lifted import distance
from hbgp.parallel import lazy
from hbgp.solvers import Solver
from hbgp.solvers.compression import Sites
from hbgp.solvers.dense import ROUNDING, DenseSolver
from hbgp.solvers.ladder import Ladder
from hbgp.solvers.variational import VariationalSolver

_BATCH_CELLS = 2**16
_QUERIES = (32, 128, 256, 512, 1024, 2048)


class Points(Sites):
    """Sites at distinct points, as (n, d), in no order."""

    @property
    def positions(self) -> np.ndarray:
        return np.array([0.0, float(np.linalg.norm(np.ptp(self.x, axis=0)))])

    def finest_scale(self) -> float:
        gaps = distance(self.x[:: len(self) // 32 + 1, None], self.x)
        return 1.5 / float(np.quantile(np.where(gaps > 0, gaps, gaps.max()).min(axis=1), 1 / 3))

    def probes(self, count: int) -> np.ndarray:
        """Points between sites, and a little beyond them."""
        x = self.x[np.linspace(0, len(self) - 1, count).astype(int)]
        return np.vstack([(x[1:] + x[:-1]) / 2, x + 0.3 * (x - x.mean(axis=0))])


@dataclass(frozen=True)
class BatchedSolver(DenseSolver):
    """For the evidence, the sites may be cut into blocks that count as independent."""

    #: Where each block but the first starts. Those have a constant of their own even if the mean
    #: is zero, since each would otherwise count the level of f as news.
    starts: tuple[int, ...] = field(default=(), kw_only=True)
    _kept: dict[tuple[float, float], Any] = field(default_factory=dict, init=False, repr=False)

    costly_scales: ClassVar[bool] = True

    @property
    def freedom(self) -> float:
        return self.sites.rows - self.constant - len(self.starts)

    def terms(self, a: np.ndarray, ratio: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        for scale in set(a) - self._spectra.keys():
            batches = zip(*self._batches, strict=True)
            parts = [_tridiagonal(self.kernel, *one, scale) for one in batches]
            self._spectra[scale] = np.concatenate(parts, axis=-1)[..., : len(self.starts) + 1]
        diagonals, squares = np.stack([self._spectra[scale] for scale in a], axis=2)[..., None]
        # The pivots of ``I + ratio T`` from below. The data lie along T's first coordinate.
        pivots, log_determinant, ratio = np.ones(1), np.zeros(1), ratio[:, None]
        for diagonal, square in zip(diagonals[:0:-1], squares[:0:-1], strict=True):
            pivots = np.maximum(1 + ratio * (diagonal - square * ratio / pivots), 1.0)
            log_determinant = log_determinant + np.log(pivots)
        totals = np.add.reduceat(self.sites.weight, (0, *self.starts))
        offset = np.log(totals[1 - self.constant :]).sum()
        quadratic = np.sum(squares[0] / pivots, axis=1) + self.sites.residual
        return log_determinant.sum(axis=1) + offset, quadratic

    def moments(
        self, a: np.ndarray, ratio: np.ndarray, x: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        moments, (points, _, root) = np.empty((2, len(a), len(x))), self._padded
        for i, pair in enumerate(zip(a, ratio, strict=True)):
            whitened = self._kept.get(pair) or _whiten(self.kernel, *self._padded, *pair)
            for start in range(0, len(x), _QUERIES[-1]):
                part = x[start : start + _QUERIES[-1]]
                shape = _QUERIES[np.searchsorted(_QUERIES, len(part))], x.shape[1]
                arrays = points, root, *whitened, np.resize(part, shape)
                both = _moments((self.kernel, self.constant), *arrays, *pair)
                moments[:, i, start : start + len(part)] = both[:, : len(part)]
        return moments[0], moments[1]

    def surprises(self, a: float, ratio: float, known: int) -> np.ndarray:
        """The standardised error of each site after the first `known`, given all before it."""
        self._kept[a, ratio] = _, (data, ones) = _whiten(self.kernel, *self._padded, a, ratio)
        level = self.constant * (data[:known] @ ones[:known]) / (ones[:known] @ ones[:known])
        return np.asarray(data - level * ones)[known : len(self.sites)]

    @lazy
    def _padded(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        return pad(self.sites, np.arange(len(self.sites)), padded_size(len(self.sites)))

    @lazy
    def _batches(self) -> list[np.ndarray]:
        blocks = np.split(np.arange(len(self.sites)), self.starts)
        size = padded_size(max(map(len, blocks)))
        batch = max(_BATCH_CELLS // size**2, 1) if self.starts else 1
        blocks += blocks[:1] * (-len(blocks) % batch)
        columns = map(np.array, zip(*(pad(self.sites, one, size) for one in blocks), strict=True))
        constant = np.r_[float(self.constant), np.ones(len(blocks) - 1)]
        return [one.reshape(-1, batch, *one.shape[1:]) for one in (*columns, constant)]


@dataclass(frozen=True)
class PointLadder(Ladder):
    """Points are not compressed, so there is one level."""

    starts: tuple[int, ...] = ()

    def solver(self, level: int) -> Solver:
        if self.kernel not in self._cache:
            given = self.kernel, self.sites, self.constant
            self._cache[self.kernel] = (
                VariationalSolver(*given, likelihood=self.latent)
                if self.latent
                else BatchedSolver(*given, starts=self.starts)
            )
        return self._cache[self.kernel]


def padded_size(count: int) -> int:
    """The next of 64, 128, 192, 256, 384, 512, 640, 768, ..."""
    step = max(1 << max((count - 1).bit_length() - 3, 0), 64 if count <= 256 else 128)
    return -(-count // step) * step


def pad(sites: Sites, rows: np.ndarray, size: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """x, y and the root of the weight at some sites, followed by repeats of no weight."""
    repeated = np.resize(rows, size)
    root = np.sqrt(sites.weight[repeated]) * (np.arange(size) < len(rows))
    return sites.x[repeated], sites.y[repeated], root


def factorise(matrix: Any) -> Any:
    """The Cholesky factor of ``I + matrix``, kept clear of rounding, in JAX."""
    ridge = 1 + 4 * len(matrix) * ROUNDING * matrix.diagonal()
    return jax.lax.linalg.cholesky((matrix + jnp.diag(ridge)).T, symmetrize_input=False)


@accelerated
def _tridiagonal(kernel: Kernel, *arrays: Any) -> Any:
    """The diagonal and the squared subdiagonal of each block, as (2, size + 1, blocks).

    The weighted kernel is bordered by the data, so that Householder's reduction starts from them.
    That gives the evidence at every ratio for a quarter of the cost of eigenvectors.
    """
    *blocks, a = arrays

    def block(x: Any, y: Any, root: Any, constant: Any) -> Any:
        matrix, data = kernel.cov(x[:, None], x, a) * jnp.outer(root, root), root * y
        unit = constant * root / jnp.linalg.norm(root)
        image = jnp.sum(matrix * unit, axis=1)
        image -= unit * (unit @ image) / 2
        matrix -= jnp.outer(unit, image) + jnp.outer(image, unit)
        data -= unit * (unit @ data)
        border = jnp.pad(data, (1, 0))
        bordered = jnp.vstack([border, jnp.column_stack([data, matrix])])
        _, diagonal, below, _ = jax.lax.linalg.tridiagonal(bordered.T)
        return jnp.stack([diagonal, jnp.pad(below**2, (0, 1))])

    return jnp.moveaxis(over_blocks(block, *blocks), 0, -1)


@accelerated
def _whiten(kernel: Kernel, x: Any, y: Any, root: Any, a: Any, ratio: Any) -> Any:
    """The transposed factor, which is the order that LAPACK stores, and whitened y and ones."""
    factor = factorise(kernel.cov(x[:, None], x, a) * jnp.outer(ratio * root, root))
    return factor.T, solve_triangular(factor, jnp.stack([root * y, root], 1), lower=True).T


@accelerated
def _moments(static: tuple[Kernel, bool], *arrays: Any) -> Any:
    (kernel, constant), (x, root, upper, (data, ones), queries, a, ratio) = static, arrays
    cross = ratio * kernel.cov(queries[:, None], x, a) * root
    cross = solve_triangular(upper.T, cross.T, lower=True).T
    level_variance, unexplained = constant / (ones @ ones), 1 - cross @ ones
    prior = ratio * kernel.cov(queries, queries, a)
    variance = jnp.maximum(prior - jnp.sum(cross**2, axis=1), ROUNDING * prior)
    mean = cross @ data + level_variance * (data @ ones) * unexplained
    return jnp.stack([mean, variance + level_variance * unexplained**2])
