"""Learning what all experts share: a scale for each input, any shear, and the smoothness.

They maximise a prior times the evidence of some blocks of rows. Blocks are neighbourhoods among
all rows, and among ever fewer of them, so the result suits long ranges as well as short ones. Each
block has its own constant and its own variance.
"""

import math
from dataclasses import dataclass
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from hbgp.compilation import accelerated, over_blocks
from hbgp.kernels import Kernel
from hbgp.kernels.lifted import distance
from hbgp.parallel import Executor
from hbgp.solvers.batched import Points, factorise, pad, padded_size
from hbgp.surface.starts import fine_scales

#: Up to this many points make one block. Beyond, blocks have `_BLOCK` points, `_BATCH` at a time.
_WHOLE, _BLOCK, _BATCH = 512, 192, 4
#: The prior sds: of the common log scale, of a shear, and of the log ratio.
_COMMON_SD, _SHEAR_SD, _RATIO_SD = 2.0, 0.5, 7.0
_MOST_SHEARED = 20
_STEPS = 20
#: A scale of a standardised input that is worth a start of its own.
_FINE = 4.0
#: A kernel this many nats below the best is not worth an expert's table.
_HOPELESS = 5.0


class Guess(NamedTuple):
    """A kernel and its parameters, for standardised inputs. `height` is their log posterior."""

    kernel: Kernel
    log_scales: np.ndarray
    shear: np.ndarray
    log_ratio: float
    #: Into `Survey.versions`.
    version: int = 0
    height: float = -math.inf
    #: The median over the blocks.
    noise_sd: float = math.nan

    @property
    def matrix(self) -> np.ndarray:
        return np.asarray(np.exp(self.log_scales)[:, None] * (np.eye(len(self.shear)) + self.shear))


@dataclass(frozen=True)
class Survey:
    """The search, on standardised points in random order."""

    #: The points with their inputs as they are, and perhaps with the skewed ones bent.
    versions: list[Points]
    #: For each point, how many rows it stands for, and their sum of squares.
    count: np.ndarray
    scatter: np.ndarray
    #: Coordinates with the same label share a scale, and have no shear.
    labels: np.ndarray
    #: The least variance that a block is taken to have.
    floor: float
    #: The prior sd of each input's log scale about the common one.
    own_sd: float
    rng: np.random.Generator
    run: Executor

    def best(self, kernels: list[Kernel]) -> list[Guess]:
        """A guess for each kernel that has a chance, the best first."""
        d = len(self.labels)
        guess = self._first(kernels[len(kernels) // 2])
        blocks = self._blocks(guess)
        rivals = [self._climb(guess._replace(kernel=kernel), blocks) for kernel in kernels]
        rivals.sort(key=lambda rival: -rival.height)
        rivals = [one for one in rivals if one.height > rivals[0].height - _HOPELESS]
        alone = np.bincount(self.labels)[self.labels] == 1
        free = np.outer(alone, alone) & ~np.eye(d, dtype=bool)
        if not free.any() or d > _MOST_SHEARED:
            return rivals
        blocks = self._blocks(rivals[0])
        plain = self._climb(rivals[0], blocks)
        guess = self._climb(plain, blocks, free)
        # Schwarz's criterion. Half of the entries only rotate, and so change nothing.
        if guess.height - plain.height < free.sum() / 4 * math.log(self.count.sum()) + 2:
            return [plain, *rivals[1:]]
        for _ in range(2):
            guess = self._climb(guess, self._blocks(guess), free)
        return [guess]

    def _first(self, kernel: Kernel) -> Guess:
        """Climb from a smooth start, and from each finer one that shows promise."""
        d = len(self.labels)
        starts: list[Guess] = []
        for k, points in enumerate(self.versions):
            smooth = Guess(kernel, np.full(d, self._common), np.zeros((d, d)), 2.0, k)
            fine, starts = fine_scales(points.x, points.y), [*starts, smooth]
            if fine.max() > _FINE:
                widest = np.array([fine[self.labels == label].max() for label in self.labels])
                scales = np.where(widest > _FINE, widest, math.exp(self._common))
                starts.append(smooth._replace(log_scales=np.log(scales)))
        found = [self._climb(start, self._blocks(start)) for start in starts]
        if len(found) > 1:  # heights compare only on the same blocks
            blocks = [block for guess in found for block in self._blocks(guess)]
            found = [self._climb(guess, blocks, steps=0) for guess in found]
        best = max(found, key=lambda guess: guess.height)
        blocks, smooth = self._blocks(best), starts[0]._replace(version=best.version, log_ratio=0.0)
        finer = [smooth._replace(log_scales=smooth.log_scales + shift) for shift in (2, 3, 4)]
        found = [self._climb(guess, blocks, steps=0) for guess in (best, *finer)]
        winner = max(found, key=lambda guess: guess.height)
        return best if winner is found[0] else self._climb(winner, self._blocks(winner))

    @property
    def _common(self) -> float:
        return -0.5 * math.log(len(self.labels))

    def _blocks(self, guess: Guess) -> list[np.ndarray]:
        """Blocks that are neighbourhoods in the metric of `guess`."""
        n, blocks = len(self.count), []
        if n <= _WHOLE:
            return [np.arange(n)]
        z, count = self.versions[guess.version].x @ guess.matrix, _BATCH * min(max(n // 400, 2), 8)
        norms = np.einsum("ij,ij->i", z, z)
        # Half of the blocks are tight. The others are drawn from ever thinner samples.
        thinning = (n / _BLOCK) ** np.maximum(np.linspace(-1, 1, count), 0)
        for size in np.maximum(n / thinning, _BLOCK).astype(int):
            start = self.rng.integers(n - size + 1)
            pool = slice(start, start + size)
            gaps = norms[pool] - 2 * z[pool] @ z[start + self.rng.integers(size)]
            blocks.append(start + np.sort(np.argpartition(gaps, _BLOCK - 1)[:_BLOCK]))
        return blocks

    def _batch(self, points: Points, blocks: list[np.ndarray]) -> list[np.ndarray]:
        size = padded_size(len(blocks[0]))

        def arrays(block: np.ndarray) -> tuple[Any, ...]:
            (x, y, root), rows = pad(points, block, size), self.count[block].sum()
            rest = self.scatter[block].sum() + rows * self.floor
            # A block of one value says nothing of scales, and would only shrink the ratio.
            return x - x[0], y - y[0], root, rows - 1.0, rest, float(np.ptp(y) > 0)

        return [*map(np.array, zip(*map(arrays, blocks), strict=True))]

    def _climb(
        self,
        guess: Guess,
        blocks: list[np.ndarray],
        free: np.ndarray | None = None,
        steps: int = _STEPS,
    ) -> Guess:
        from scipy.optimize import minimize  # slow to import, and one input has no use for it

        labels, first = self.labels, np.unique(self.labels, return_index=True)[1]
        free = np.zeros(guess.shear.shape, bool) if free is None else free
        points, used = self.versions[guess.version], sum(map(len, blocks))
        batch = _BATCH if len(points) > _WHOLE else 1
        batches = [self._batch(points, blocks[k : k + batch]) for k in range(0, len(blocks), batch)]
        # Blocks overlap where rows are few, and then count for less.
        worth, unit, tried = min(len(points) / used, 1.0), used / 50, []

        def objective(vector: np.ndarray) -> tuple[float, np.ndarray]:
            own, entries, (log_ratio,) = np.split(vector, [len(first), -1])
            shear = np.zeros(free.shape)
            shear[free] = entries
            trial = Guess(guess.kernel, own[labels], shear, log_ratio, guess.version)
            arguments = trial.matrix, math.exp(log_ratio)
            parts = self.run(lambda batch: _misfit(guess.kernel, *batch, *arguments), batches)
            values, by_matrix, by_ratio, noises = map(np.concatenate, zip(*parts, strict=True))
            by_matrix = worth * by_matrix.sum(axis=0)
            common = (own.mean() - self._common) / _COMMON_SD
            apart, sheared = (own - own.mean()) / self.own_sd, entries / _SHEAR_SD
            prior = np.r_[common, apart, sheared, (log_ratio - 2) / _RATIO_SD]
            value = worth * values.sum() + prior @ prior / 2
            gradient = np.r_[
                np.bincount(labels, np.sum(by_matrix * trial.matrix, axis=1))
                + (apart / self.own_sd + common / _COMMON_SD / len(own)),
                (by_matrix * np.exp(trial.log_scales)[:, None])[free] + sheared / _SHEAR_SD,
                worth * by_ratio.sum() + prior[-1] / _RATIO_SD,
            ]
            if not np.isfinite(value):
                return 1e6, np.zeros(len(vector))
            tried.append(trial._replace(height=-value, noise_sd=float(np.median(noises))))
            return (value + tried[0].height) / unit, gradient / unit

        start = np.r_[guess.log_scales[first], guess.shear[free], guess.log_ratio]
        # The box keeps each round near the metric in which its blocks are neighbourhoods.
        bounds = np.column_stack([start - 4, start + 4])
        bounds[-1] = np.clip(start[-1] + np.array([-8, 8]), -8, 22)
        steps *= 1 if len(batches) > 1 else 3
        options = {"maxfun": steps, "ftol": 0.02 / unit / 5, "gtol": 0.05 / unit}
        if steps:
            minimize(objective, start, jac=True, method="L-BFGS-B", bounds=bounds, options=options)
        else:
            objective(start)
        return max(tried, key=lambda trial: trial.height, default=guess)


@accelerated
def _misfit(kernel: Kernel, *arrays: Any) -> Any:
    """For each block: minus its log evidence, the slopes in the matrix and log ratio, noise_sd."""
    *blocks, matrix, ratio = arrays

    def block(x: Any, y: Any, root: Any, freedom: Any, rest: Any, counts: Any) -> Any:
        z = x @ matrix
        gaps = distance(z[:, None], z)
        value, slope = jax.jvp(lambda r: kernel.cov(r, 0.0, 1.0), (gaps,), (jnp.ones_like(gaps),))
        weights = ratio * jnp.outer(root, root)
        factor = factorise(weights * value)
        inverse = jax.scipy.linalg.solve_triangular(factor, jnp.eye(len(y)), lower=True)
        data, ones = inverse @ (root * y), inverse @ root
        data -= ones * (ones @ data) / (ones @ ones)
        quadratic, (pull, level) = data @ data + rest, jnp.stack([data, ones]) @ inverse
        misfit = jnp.log(factor.diagonal()).sum() + jnp.log(ones @ ones) / 2
        misfit += freedom * jnp.log(quadratic) / 2
        by_cov = inverse.T @ inverse - jnp.outer(level, level) / (ones @ ones)
        by_cov = weights * (by_cov - jnp.outer(pull, pull) * (freedom / quadratic)) / 2
        pairs = jnp.where(gaps > 0, by_cov * slope / jnp.where(gaps > 0, gaps, 1.0), 0.0)
        by_matrix = 2 * x.T @ (pairs.sum(axis=1)[:, None] * z - pairs @ z)
        by_ratio = jnp.sum(by_cov * value)
        return counts * misfit, counts * by_matrix, counts * by_ratio, jnp.sqrt(quadratic / freedom)

    return over_blocks(block, *blocks)
