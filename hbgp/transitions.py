"""The posterior of a transition density."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.interpolate import CubicSpline
from scipy.special import ndtr

from hbgp import credible
from hbgp.layout import Layout
from hbgp.likelihoods.pilot import Pilot
from hbgp.likelihoods.transition import SCORE_BINS, pilot_of
from hbgp.prediction import LatentPosterior, Posterior
from hbgp.record import Record
from hbgp.responses import Predictor, SampledPosterior
from hbgp.solvers.grid import SHAPES

#: f is drawn at this many points for each bin of the likelihood, in either direction.
_OVERSAMPLING = 1.4
#: And at states this far beyond the data, as shares of their range, so that its sd can grow there.
_BEYOND = np.array([0.15, 1.0])
_BLOCK = 64


@dataclass(frozen=True)
class TransitionGrid:
    """A path is the pilot's density times a ratio, which is bilinear between the nodes of a grid.

    The ratio is normalised exactly at each node's state, and so at every state. The pilot has
    taken from f the evidence of its own errors, so each path draws its own centre and scale too.
    """

    predict: Predictor
    record: Record
    layout: Layout

    @cached_property
    def pilot(self) -> Pilot:
        return pilot_of(self.record.data)

    def points(self, pairs: np.ndarray) -> np.ndarray:
        """Rows of (state, next state), in the coordinates of f."""
        return np.column_stack([pairs[:, 0], self.pilot.scores(*pairs.T)[0]])

    def at(self, pairs: np.ndarray, paths: int) -> Posterior:
        def samples(chunk: slice) -> np.ndarray:
            return self._evaluate(*self._samples, pairs[chunk])

        def moments(chunk: slice) -> np.ndarray:
            values = samples(chunk)
            return np.array([values.mean(axis=0), values.var(axis=0)])

        def draws(count: int, key: tuple[int, ...]) -> np.ndarray:
            usual = count == credible.SAMPLES and not key
            return self._evaluate(*(self._samples if usual else self._draw(count, key)), pairs)

        likelihood = self.layout.settings.latent
        assert likelihood
        return SampledPosterior(len(pairs), moments, samples, draws, paths, (likelihood, 1.0))

    def _evaluate(self, ratios: np.ndarray, normals: np.ndarray, pairs: np.ndarray) -> np.ndarray:
        path, densities = np.arange(len(ratios))[:, None], np.empty((len(ratios), len(pairs)))
        for start in range(0, len(pairs), _BLOCK):
            states, following = pairs[start : start + _BLOCK].T
            scores, heights = self.pilot.scores(states, following, normals)
            (i, s), (j, t) = _locate(self._states, states), _locate(self._scores, scores)
            below = (1 - s) * ratios[path, i, j] + s * ratios[path, i + 1, j]
            above = (1 - s) * ratios[path, i, j + 1] + s * ratios[path, i + 1, j + 1]
            densities[:, start : start + _BLOCK] = heights * ((1 - t) * below + t * above)
        return densities

    @cached_property
    def _samples(self) -> tuple[np.ndarray, np.ndarray]:
        return self._draw(credible.SAMPLES, ())

    def _draw(self, count: int, key: tuple[int, ...]) -> tuple[np.ndarray, np.ndarray]:
        """Ratios as (paths, states, scores), and the normals that give each path its pilot."""
        latent, knots = self._latent
        f = latent.draws(count, *key).reshape(count, len(self._states), len(knots))
        f = f @ CubicSpline(knots, np.eye(len(knots)), bc_type="natural")(self._scores).T
        ratios = np.exp(np.maximum(f - f.max(axis=2, keepdims=True), -100.0))
        ratios /= (ratios @ _normal_weights(self._scores))[..., None]
        return ratios, self.layout.rng("pilot", *key).standard_normal((count, self.pilot.size))

    @cached_property
    def _latent(self) -> tuple[LatentPosterior, np.ndarray]:
        """f at each of the states and at some scores, and those scores."""
        knots = _spread(self._scores, max(SHAPES[level][1] for level in self.record.levels))
        points = np.stack(np.meshgrid(self._states, knots, indexing="ij"), axis=2).reshape(-1, 2)
        return self.predict(points, credible.SAMPLES), knots

    @cached_property
    def _scores(self) -> np.ndarray:
        assert self.record.data.second is not None
        return self.record.data.second[:SCORE_BINS]

    @cached_property
    def _states(self) -> np.ndarray:
        record, layout = self.record, self.layout
        rows = record.data.x[::SCORE_BINS]
        # Each row calls for as many nodes as the finest expert that sees it has bins for each row.
        need = np.zeros(len(layout.x))
        for level, window in zip(record.levels, layout.rows(record.partition), strict=True):
            bins = SHAPES[level][0] / len(np.unique(layout.x[window]))
            need[window] = np.maximum(need[window], min(_OVERSAMPLING * bins, 1.0))
        progress = np.cumsum(need[::SCORE_BINS])
        targets = np.linspace(progress[0], progress[-1], int(progress[-1]) + 1)
        inner, beyond = np.interp(targets, progress, rows), np.ptp(rows) * _BEYOND
        return np.r_[rows[0] - beyond[::-1], inner, rows[-1] + beyond]


def _spread(values: np.ndarray, bins: int) -> np.ndarray:
    """Points evenly spread by rank among increasing `values`, enough for so many bins."""
    ranks = np.linspace(0, len(values) - 1, min(int(_OVERSAMPLING * bins), len(values)))
    return np.interp(ranks, np.arange(len(values)), values)


def _locate(nodes: np.ndarray, values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The interval of each value, and how far along it lies. Beyond the ends it stays at them."""
    position = np.interp(values, nodes, np.arange(len(nodes)))
    left = np.minimum(position.astype(int), len(nodes) - 2)
    return left, position - left


def _normal_weights(nodes: np.ndarray) -> np.ndarray:
    """Weights for the normal mean of a function, linear between `nodes` and constant outside."""
    integral = nodes * ndtr(nodes) + np.exp(-(nodes**2) / 2) / np.sqrt(2 * np.pi)
    return np.diff(np.r_[0, np.diff(integral) / np.diff(nodes), 1])
