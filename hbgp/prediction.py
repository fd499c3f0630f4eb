"""The joined posterior at new points."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np

from hbgp import credible
from hbgp.aggregation.base import Joined, Local
from hbgp.credible import Ball, Mixture
from hbgp.display import posterior_html
from hbgp.errors import InputError, require_count
from hbgp.layout import Layout
from hbgp.parallel import executor
from hbgp.partitions import Partition
from hbgp.solvers.interpolation import refine
from hbgp.tables import Points, prediction_table

if TYPE_CHECKING:
    import pandas as pd

MOST_PATH_POINTS = 100_000
MOST_PATH_VALUES = 200_000_000
#: Points at a time, times the normal components that all experts together have at any one.
_CHUNK = 2**20
_VALUES_PER_BATCH = 4_000_000
#: At more points than this, moments and intervals are interpolated between checked ones.
_MOST_EXACT = 25_000
_SEEDS = 512
#: As shares of the sd, and of the interval's width.
_MOMENT_TOLERANCE, _INTERVAL_TOLERANCE = 1e-5, 1e-4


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
    #: Where it is and what it describes, which `Fit.predict` sets.
    _given: Points
    _subject: str

    def __repr__(self) -> str:
        return f"<Posterior at {len(self.mean):,} points>"

    def _repr_html_(self) -> str:
        return posterior_html(self)

    def to_dataframe(self, level: float = 0.95) -> "pd.DataFrame":
        """A row for each point: the inputs, then mean, sd, and `interval` as lower and upper.

        A pandas `x_new` keeps its index and time zones. An input that is named like one of the
        four statistics gets the prefix ``x_``.
        """
        credible.check_set(level, 1.0)
        return self._table(level)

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

    def _table(self, level: float | None) -> "pd.DataFrame":
        return prediction_table(self._given.frame(), self, level)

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
        self._x, self._position = self._arrange(x)
        self._path_count, self.has_paths = paths, self._rule.has_paths

        members, indices = self._rule.members(partition, self._x), np.arange(len(self._x))
        self._needed = [experts[k] for k in members]
        with executor(workers) as run:
            components = max(run(lambda expert: len(expert.condensed), self._needed))
        crowd = max(sum(len(indices[where]) for where in members.values()) // len(indices), 1)
        self._step = self._chunk(crowd, components) if self._rule.pointwise else len(indices)
        mean, self.sd = self.pointwise(_mean_and_sd, lambda both: _MOMENT_TOLERANCE * both[1])
        self.mean = mean + layout.center

    def _arrange(self, x: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The distinct points as the experts take them, and the place of each given one."""
        origin, axis = (self._layout.origin, None) if x.ndim == 1 else ([self._layout.origin, 0], 0)
        return np.unique(x - origin, return_inverse=True, axis=axis)

    def _chunk(self, crowd: int, components: int) -> int:
        """How many points to take at a time, if `crowd` experts have a say at each."""
        return max(_CHUNK // (crowd * max(components, 32)), 512)

    def _interval(self, level: float) -> np.ndarray:
        ends = self.pointwise(
            lambda mixture: mixture.interval(level),
            lambda ends: _INTERVAL_TOLERANCE * (ends[1] - ends[0]),
        )
        return ends + self._layout.center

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
                    sd = np.sqrt((noise * self._noise(self._x))[:, self._position])
                    batch += sd * rng.standard_normal(batch.shape)

            run(fill, range(0, count, step))
        return paths

    @cached_property
    def _whole(self) -> Joined:
        return self._join(self._x)

    def _noise(self, x: np.ndarray) -> np.ndarray:
        curve = self._layout.noise
        return curve(x) if self._noisy and curve else np.full(len(x), float(self._noisy))

    def _join(self, x: np.ndarray) -> Joined:
        return self._rule.join(self._partition, self._experts, x)

    def pointwise(
        self,
        statistic: Callable[[Mixture], np.ndarray],
        tolerance: Callable[[np.ndarray], np.ndarray] | None = None,
    ) -> np.ndarray:
        """A (k, points) statistic of the centred f. Many points' mixtures are too large to keep.

        Among very many points it is interpolated, if given a `tolerance` for its values.
        """

        def of_chunk(x: np.ndarray) -> np.ndarray:
            joined = self._whole if len(x) == len(self._x) else self._join(x)
            return np.concatenate([*map(statistic, joined.marginals(self._noise(x)))], axis=1)

        def exact(x: np.ndarray) -> np.ndarray:
            chunks = np.split(x, range(self._step, len(x), self._step))
            return np.concatenate(run(of_chunk, chunks), axis=1)

        with executor(self._workers) as run:
            if tolerance is None or len(self._x) <= _MOST_EXACT or self._x.ndim > 1:
                return exact(self._x)[:, self._position]
            return refine(exact, self._x, self._seeds(), tolerance)[:, self._position]

    def samples(self, points: slice) -> np.ndarray:
        """`Mixture.samples` of the centred f at some of the points."""
        return self.pointwise(lambda mixture: mixture.samples(credible.SAMPLES))[:, points]

    def _seeds(self) -> np.ndarray:
        """Points spread among those asked for, and those on either side of each knot."""
        last = len(self._x) - 1
        after = np.searchsorted(self._x[:last], np.concatenate([one.knots for one in self._needed]))
        return np.r_[after, np.maximum(after - 1, 0), np.linspace(0, last, _SEEDS).astype(int)]


def _mean_and_sd(mixture: Mixture) -> np.ndarray:
    mean, variance = mixture.moments()
    return np.array([mean, np.sqrt(variance)])
