"""Posteriors of what a latent f stands for: probabilities, rates, new counts, and densities."""

import warnings
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache, cached_property, lru_cache

import numpy as np

from hbgp import credible
from hbgp.errors import ConvergenceWarning
from hbgp.inputs import Data
from hbgp.layout import Layout
from hbgp.likelihoods import Latent
from hbgp.prediction import LatentPosterior, Posterior

_CHUNK = 2048
_GRID = 1501

#: Makes the posterior of f at some x, resting on a number of paths.
Predictor = Callable[[np.ndarray, int], LatentPosterior]


class SampledPosterior(Posterior):
    """A posterior known through samples.

    Parameters
    ----------
    moments, samples
        For a slice of the `size` points: the mean and variance; and samples of each point's law.
    draws
        Joint paths, given how many and a key for their seed.
    scale
        The likelihood on whose link scale a band is symmetric, and a factor to divide by first.
    """

    def __init__(
        self,
        size: int,
        moments: Callable[[slice], np.ndarray],
        samples: Callable[[slice], np.ndarray],
        draws: Callable[[int, tuple[int, ...]], np.ndarray],
        paths: int,
        scale: tuple[Latent, np.ndarray | float] | None,
    ) -> None:
        self._chunks = [slice(start, start + _CHUNK) for start in range(0, size, _CHUNK)]
        self._samples, self._draw, self._path_count, self._scale = samples, draws, paths, scale
        self.mean, variance = np.hstack([moments(chunk) for chunk in self._chunks])
        self.sd = np.sqrt(variance)

    def _interval(self, level: float) -> np.ndarray:
        return np.hstack(
            [credible.quantile_interval(self._samples(c), level) for c in self._chunks]
        )

    def _band(self, level: float, inflate: float) -> tuple[np.ndarray, np.ndarray]:
        if self._scale is None:
            return credible.band(self.mean, self.sd + 1e-300, self._paths, level, inflate)
        likelihood, factor = self._scale
        linked = likelihood.link(self._paths / factor)
        ends = credible.band(linked.mean(0), linked.std(0) + 1e-9, linked, level, inflate)
        lower, upper = factor * (self.sd > 0) * likelihood.unlink(np.array(ends))
        return lower, upper

    def _draws(self, count: int, key: tuple[int, ...]) -> np.ndarray:
        return self._draw(count, key)


def transformed(
    predict: Predictor,
    likelihood: Latent,
    x: np.ndarray,
    exposure: np.ndarray,
    noisy: bool,
    paths: int,
    layout: Layout,
) -> Posterior:
    """The response at each x times its exposure, or if `noisy` a new y there."""
    whole = cache(lambda: predict(x, paths))
    # With several inputs, each prediction factorises the windows that it touches afresh.
    size = _CHUNK * (1 if x.ndim == 1 else 32)

    @lru_cache(1)
    def block(start: int) -> LatentPosterior:
        return whole() if len(x) <= size else predict(x[start : start + size], paths)

    def latent(chunk: slice) -> np.ndarray:
        start = chunk.start % size
        return block(chunk.start - start).samples(slice(start, start + _CHUNK))

    def observe(f: np.ndarray, exposure: np.ndarray, *key: int) -> np.ndarray:
        if noisy:
            return likelihood.simulate(f, exposure, layout.rng("observations", *key))
        return np.asarray(exposure * likelihood.response(f))

    def moments(chunk: slice) -> np.ndarray:
        f = latent(chunk)
        means = exposure[chunk] * likelihood.response(f)
        extra = likelihood.variance(f, exposure[chunk]).mean(axis=0) if noisy else 0.0
        return np.array([means.mean(axis=0), means.var(axis=0) + extra])

    return SampledPosterior(
        len(x),
        moments,
        lambda chunk: observe(latent(chunk), exposure[chunk], 0, chunk.start),
        lambda count, key: observe(whole().draws(count, *key), exposure, 1, *key),
        paths,
        None if noisy else (likelihood, exposure),
    )


@dataclass(frozen=True)
class DensityGrid:
    """Densities as paths that are linear between the points of a grid, and zero outside it.

    f is drawn where the likelihood saw it, at the centres of the fit's bins, and interpolated.
    Each path is normalised exactly, whatever points are asked for later.
    """

    #: For each input: its points, and where each lies among the centres, as a fractional index.
    grids: tuple[np.ndarray, ...]
    positions: tuple[np.ndarray, ...]
    latent: LatentPosterior
    likelihood: Latent
    observations: int

    @classmethod
    def of(cls, predict: Predictor, data: Data, layout: Layout) -> "DensityGrid":
        assert data.weight is not None
        assert data.observations
        assert layout.settings.latent
        if data.x.ndim == 1:
            margins = data.weight[[0, -1]] / data.observations / 2
            axes = [(data.x, data.x[[0, -1]] + margins * [-1, 1])]
        else:
            edges = (data.extras[f"edges{j}"] for j in range(data.x.shape[1]))
            axes = [((one[1:] + one[:-1]) / 2, one[[0, -1]]) for one in edges]
        grids, positions = [], []
        for centers, (low, high) in axes:
            count, points = len(centers), round(_GRID ** (1 / len(axes)))
            position = np.linspace(0, count - 1, (count - 1) * max(points // count, 1) + 1)
            grids.append(np.r_[low, np.interp(position, np.arange(count), centers), high])
            positions.append(np.pad(position, 1, "edge"))
        latent, likelihood = predict(data.x, credible.SAMPLES), layout.settings.latent
        return cls(tuple(grids), tuple(positions), latent, likelihood, data.observations)

    def at(self, x: np.ndarray, paths: int) -> Posterior:
        # The grid points at the corners of each point's cell, and their weights.
        corners, weights = np.zeros((1, len(x)), int), np.ones((1, len(x)))
        for grid, along in zip(self.grids, x.reshape(len(x), -1).T, strict=True):
            cell = np.searchsorted(grid[1:-1], along)
            share = np.clip((along - grid[cell]) / (grid[cell + 1] - grid[cell]), 0, 1)
            inside = np.abs(np.clip(along, grid[0], grid[-1]) - along) <= 1e-9 * (grid[1] - grid[0])
            corners = np.vstack([len(grid) * corners + cell, len(grid) * corners + cell + 1])
            weights = inside * np.vstack([(1 - share) * weights, share * weights])

        def evaluate(heights: np.ndarray, chunk: slice) -> np.ndarray:
            pairs = zip(corners[:, chunk], weights[:, chunk], strict=True)
            return np.asarray(sum(weight * heights[:, corner] for corner, weight in pairs))

        def samples(chunk: slice) -> np.ndarray:
            return evaluate(self._heights, chunk)

        def moments(chunk: slice) -> np.ndarray:
            values = samples(chunk)
            return np.array([values.mean(axis=0), values.var(axis=0)])

        def draws(count: int, key: tuple[int, ...]) -> np.ndarray:
            return evaluate(self._normalised(count, key)[0], slice(None))

        return SampledPosterior(len(x), moments, samples, draws, paths, (self.likelihood, 1.0))

    @cached_property
    def _heights(self) -> np.ndarray:
        heights, log_masses = self._normalised(credible.SAMPLES, ())
        # The counts pin the intensity's mass to 1, so any other mass is an error in the posterior.
        if np.mean(np.abs(log_masses)) > 0.05 + 3 / np.sqrt(self.observations):
            message = (
                "Do not trust this density: it puts mass where the sample has none. Use "
                "adaptation='nuts', state its support, or fit a skewed sample on a log scale"
            )
            warnings.warn(message, ConvergenceWarning, 2)
        return heights

    def _normalised(self, count: int, key: tuple[int, ...]) -> tuple[np.ndarray, np.ndarray]:
        """Paths of the density on the grid, and the log of each one's mass beforehand."""
        shape = [round(position[-1]) + 1 for position in self.positions]
        f = self.latent.draws(count, *key)
        peak = f.max(axis=1)
        f = (f - peak[:, None]).reshape(count, *shape)
        for position in self.positions:  # each turn also moves its input to the last axis
            f = np.moveaxis(f, 1, -1)
            left = np.minimum(position.astype(int), f.shape[-1] - 2)
            f = f[..., left] + (position - left) * np.diff(f)[..., left]
        masses = heights = np.exp(np.maximum(f, -600.0))
        for grid in reversed(self.grids):
            masses = np.trapezoid(masses, grid)
        return heights.reshape(count, -1) / masses[:, None], peak + np.log(masses)
