"""The joined posterior at new points with several inputs."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from hbgp.aggregation.base import Joined, noise_variances
from hbgp.credible import SAMPLES, Mixture
from hbgp.nodes import Nodes
from hbgp.parallel import executor
from hbgp.prediction import LatentPosterior
from hbgp.surface.windows import Windows

#: Points at a time, times the normal components that all experts together have at any one.
_CHUNK = 2**23
_MOST_KEPT = 2**24
_ANCHORS = 192
_TILES_AT_A_TIME = 16


class SurfacePosterior(LatentPosterior):
    """Points are taken in the tree's order, so that a chunk of them needs few of the windows."""

    def __init__(
        self,
        windows: Windows,
        experts: Sequence[Any],
        x: np.ndarray,
        noisy: bool,
        paths: int,
        workers: int | None,
    ) -> None:
        self._cloud, self._tiles = windows.cloud, windows.tiles
        self._kept: dict[int, Mixture] = {}
        super().__init__(self._cloud.rows, self._tiles, experts, x, noisy, paths, workers)  # type: ignore[arg-type]

    def _arrange(self, x: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        x, position = np.unique(x, return_inverse=True, axis=0)
        z, tiles = self._cloud.frame.metric(x), self._tiles
        if self._cloud.owner is not None:
            return z, position
        order = np.concatenate(list(tiles.near(z, np.zeros(len(tiles))).values()))
        return z[order], np.argsort(order)[position]

    def _chunk(self, crowd: int, components: int) -> int:
        return max(_CHUNK // (crowd * max(components, 8)), 512)

    def _join(self, x: np.ndarray) -> Joined:
        with executor(self._workers) as run:
            return self._rule.join(replace(self._tiles, map=run), self._experts, x)  # type: ignore[arg-type]

    def pointwise(
        self,
        statistic: Callable[[Mixture], np.ndarray],
        tolerance: Callable[[np.ndarray], np.ndarray] | None = None,
    ) -> np.ndarray:
        parts = [statistic(piece) for mixture in self._mixtures() for piece in _pieces(mixture)]
        return np.concatenate(parts, axis=1)[:, self._position]

    def samples(self, points: slice) -> np.ndarray:
        chunk, place = np.divmod(self._position[points], self._step)
        values = np.empty((SAMPLES, len(place)))
        for k, mixture in enumerate(self._mixtures()):
            values[:, chunk == k] = _at(mixture, place[chunk == k]).samples(SAMPLES)
        return values

    def _mixtures(self) -> Iterator[Mixture]:
        """One for each chunk. Making them is the whole cost, so some are kept."""
        for start in range(0, len(self._x), self._step):
            mixture = self._kept.get(start)
            if mixture is None:
                x = self._x[start : start + self._step]
                (mixture,) = self._join(x).marginals(self._noise(x))
                if sum(one.means.size for one in self._kept.values()) < _MOST_KEPT:
                    self._kept[start] = mixture
            yield mixture

    def _draws(self, count: int, key: tuple[int, ...]) -> np.ndarray:
        """Tiles draw f at some anchors from the same normals, which carries long-range errors."""
        if not self._cloud.frame.tiled:
            return super()._draws(count, key)
        x, tiles, rng = self._x, self._tiles, self._layout.rng
        anchors, near = _spread_out(x), self._rule.members(tiles, x)
        common = rng("anchors", *key).standard_normal((count, len(anchors)))
        weights, total = {}, np.zeros(len(x))
        for k, points in near.items():
            weights[k] = np.exp(self._rule.log_weight(tiles, k, x[points], x))  # type: ignore[attr-defined]
            total[points] += weights[k]

        def draw(k: int) -> tuple[np.ndarray, np.ndarray]:
            tile: Any = self._experts[k]
            u, nodes = weights[k] / total[near[k]], tile.condensed
            numbered = Nodes(np.arange(len(nodes)), nodes.weights)
            chosen = numbered.resample(count, rng("nodes", tile.expert.sample, *key))
            part, own = np.empty((count, len(u))), rng("tile", k, *key)
            for i, (mean, root) in enumerate(tile.roots(x[near[k]], anchors)):
                shared, rest = np.split(root, [len(anchors)])
                normals = own.standard_normal((np.sum(chosen == i), len(rest)))
                part[chosen == i] = u * (mean + common[chosen == i] @ shared)
                part[chosen == i] += np.sqrt(u) * (normals @ rest)
            return part, u * (nodes.weights @ noise_variances(nodes))

        paths, noise, order = np.zeros((len(x), count)), np.zeros(len(x)), list(near)
        with executor(self._workers) as run:
            for start in range(0, len(order), _TILES_AT_A_TIME):
                some = order[start : start + _TILES_AT_A_TIME]
                for k, (part, variance) in zip(some, run(draw, some), strict=True):
                    paths[near[k]] += part.T
                    noise[near[k]] += variance
        paths = paths[self._position].T
        paths += self._layout.center
        if self._noisy:
            sd, noises = np.sqrt(noise[self._position]), rng("noise", *key)
            for path in paths:
                path += sd * noises.standard_normal(len(sd))
        return paths


def _at(mixture: Mixture, points: Any) -> Mixture:
    return Mixture(mixture.weights, mixture.means[:, points], mixture.variances[:, points])


def _pieces(mixture: Mixture) -> Iterator[Mixture]:
    """Runs of points that are few enough for the processor's cache."""
    starts = range(0, mixture.means.shape[1], 2048)
    return (_at(mixture, slice(start, start + 2048)) for start in starts)


def _spread_out(x: np.ndarray) -> np.ndarray:
    """Some of the points, each as far as can be from those before."""
    chosen, gaps = [0], np.full(len(x), np.inf)
    while len(chosen) < min(_ANCHORS, len(x)):
        gaps = np.minimum(gaps, np.sum((x - x[chosen[-1]]) ** 2, axis=1))
        chosen.append(int(gaps.argmax()))
    return x[chosen]
