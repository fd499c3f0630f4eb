"""The joined posterior at new points."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from functools import cached_property
from itertools import compress

import numpy as np

from hbgp import credible
from hbgp.aggregation.base import Joined, Local
from hbgp.credible import Ball, Mixture
from hbgp.errors import InputError, require_count
from hbgp.layout import Layout
from hbgp.parallel import executor
from hbgp.partitions import Partition, first_coordinate

MOST_PATH_POINTS = 100_000
MOST_PATH_VALUES = 200_000_000
#: Points at a time, times the normal components that all experts together have at any one.
_CHUNK = 2**20
_VALUES_PER_BATCH = 4_000_000


class Posterior(ABC):
    """The posterior at the points given to `Fit.predict`.

    Attributes
    ----------
    mean, sd
        One value for each point, in the order given.
    has_paths
        Whether `draws`, `band` and `ball` are available. Products of experts have no joint law.
    """

    mean: np.ndarray
    sd: np.ndarray
    has_paths = True
    _path_count: int

    def __repr__(self) -> str:
        return f"<Posterior at {len(self.mean):,} points>"

    def interval(self, level: float = 0.95, inflate: float = 1.0) -> tuple[np.ndarray, np.ndarray]:
        """Pointwise central intervals, stretched about the mean by `inflate`."""
        credible.check_set(level, inflate)
        ends = self._interval(level)
        lower, upper = ends if inflate == 1 else self.mean + inflate * (ends - self.mean)
        return lower, upper

    def band(self, level: float = 0.95, inflate: float = 1.0) -> tuple[np.ndarray, np.ndarray]:
        """A band that holds the whole curve, at all points at once, with probability `level`."""
        credible.check_set(level, inflate)
        return self._band(level, inflate)

    def ball(self, level: float = 0.95, inflate: float = 1.0) -> Ball:
        """The ball about the mean, in root-mean-square norm, of probability `level`."""
        credible.check_set(level, inflate)
        return credible.ball(self.mean, self._paths, level, inflate)

    def draws(self, count: int, seed: int | None = None) -> np.ndarray:
        """Joint paths, as (count, points). The same `seed`, or none, gives the same paths."""
        count, points = require_count("count", count, 1, MOST_PATH_VALUES), len(self.mean)
        if points > MOST_PATH_POINTS or count * points > MOST_PATH_VALUES:
            raise InputError(
                f"{count:,} paths at {points:,} points are too many; the limits are "
                f"{MOST_PATH_POINTS:,} points and {MOST_PATH_VALUES:,} values in all. "
                "Use a coarser x_new, or interval()"
            )
        return self._draws(count, () if seed is None else (require_count("seed", seed, 0, 2**128),))

    @cached_property
    def _paths(self) -> np.ndarray:
        return self.draws(self._path_count)

    @abstractmethod
    def _interval(self, level: float) -> np.ndarray: ...

    @abstractmethod
    def _band(self, level: float, inflate: float) -> tuple[np.ndarray, np.ndarray]: ...

    @abstractmethod
    def _draws(self, count: int, key: tuple[int, ...]) -> np.ndarray: ...


class LatentPosterior(Posterior):
    """The posterior of f, or of f plus Gaussian noise: at each point a mixture of normals."""

    def __init__(
        self,
        layout: Layout,
        partition: Partition,
        experts: Sequence[Local],
        x: np.ndarray,
        noisy: bool,
        paths: int,
        workers: int | None,
    ) -> None:
        self._layout, self._partition, self._experts = layout, partition, experts
        self._rule, self._noisy, self._workers = layout.settings.rule, noisy, workers
        origin, axis = (layout.origin, None) if x.ndim == 1 else ([layout.origin, 0.0], 0)
        self._x, self._position = np.unique(x - origin, return_inverse=True, axis=axis)
        self._path_count, self.has_paths = paths, self._rule.has_paths

        ends = np.searchsorted(first_coordinate(self._x), self._rule.reach(partition))
        with executor(workers) as run:
            needed = list(compress(experts, ends[:, 0] < ends[:, 1]))
            components = max(run(lambda expert: len(expert.condensed), needed))
        crowd = max(np.sum(ends[:, 1] - ends[:, 0]) // len(self._x), 1) * max(components, 32)
        step = max(_CHUNK // crowd, 512) if self._rule.pointwise else len(self._x)
        self._chunks = np.split(self._x, range(step, len(self._x), step))
        mean, variance = self.pointwise(lambda mixture: np.array(mixture.moments()))
        self.mean, self.sd = mean + layout.center, np.sqrt(variance)

    def _interval(self, level: float) -> np.ndarray:
        return self.pointwise(lambda mixture: mixture.interval(level)) + self._layout.center

    def _band(self, level: float, inflate: float) -> tuple[np.ndarray, np.ndarray]:
        return credible.band(self.mean, self.sd, self._paths, level, inflate)

    def _draws(self, count: int, key: tuple[int, ...]) -> np.ndarray:
        if not self.has_paths:
            raise InputError(
                f"aggregation={self._rule} gives each point's law but no joint paths, so it has "
                "no draws, bands or balls; use interval(), or another rule"
            )
        points = len(self._position)
        paths, step = np.empty((count, points)), max(_VALUES_PER_BATCH // points, 256)
        with executor(self._workers) as run:
            sample = self._whole.sample
            assert sample is not None

            def fill(start: int) -> None:
                batch, rng = paths[start : start + step], self._layout.rng("paths", start, *key)
                f, noise = sample(len(batch), rng)
                batch[:] = f[:, self._position] + self._layout.center
                if self._noisy:
                    sd = np.sqrt(np.broadcast_to(noise, f.shape)[:, self._position])
                    batch += sd * rng.standard_normal(batch.shape)

            run(fill, range(0, count, step))
        return paths

    @cached_property
    def _whole(self) -> Joined:
        return self._join(self._x)

    def _join(self, x: np.ndarray) -> Joined:
        return self._rule.join(self._partition, self._experts, x)

    def pointwise(self, statistic: Callable[[Mixture], np.ndarray]) -> np.ndarray:
        """A (k, points) statistic of the centred f. Many points' mixtures are too large to keep."""

        def of_chunk(x: np.ndarray) -> np.ndarray:
            joined = self._whole if len(self._chunks) == 1 else self._join(x)
            return np.concatenate([*map(statistic, joined.marginals(self._noisy))], axis=1)

        with executor(self._workers) as run:
            return np.concatenate(run(of_chunk, self._chunks), axis=1)[:, self._position]
