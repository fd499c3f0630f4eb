"""The transition density of a Markov chain, as a Poisson intensity on a grid.

The rows are the cells of a grid of states by normal scores under the pilot. A row's weight is the
count that the pilot expects in it, so f is the logarithm of the factor by which the pilot is off.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np
from scipy.special import ndtr, ndtri

from hbgp.errors import InputError
from hbgp.inputs import Axis, Data
from hbgp.likelihoods.base import Latent
from hbgp.likelihoods.density import rounding
from hbgp.likelihoods.pilot import Pilot
from hbgp.likelihoods.regression import log_poisson
from hbgp.likelihoods.series import EVEN_STEPS, read_series

SCORE_BINS = 64
_FEWEST_TRANSITIONS = 50
_FEWEST_STATES = 10
_MOST_STATE_BINS = 512
_MOST_KNOTS = 40


@dataclass(frozen=True)
class Transition(Latent):
    """The density of a series' next value given its current one, the state.

    It is proportional to ``pilot(next | state) * exp(f(state, next))``, where the pilot is a
    smooth first estimate of its centre, scale and tails. Predict at rows of (state, next).
    """

    predicts_y: ClassVar[bool] = False
    normalised: ClassVar[bool] = True

    def rows(self, x: Any, y: Any, exposure: Any, drop_missing: bool) -> Data:
        series = read_series(x, y, 1.0, drop_missing)
        states, recorded = _pairs(series)
        following, n = _unrounded(states, recorded), len(states)
        pilot = Pilot.of(states, following, _edges(states, min(n // 10, _MOST_KNOTS)))

        edges = _edges(states, min(int(2 * np.sqrt(n)), _MOST_STATE_BINS))
        row = np.unique(np.searchsorted(edges[1:-1], states), return_inverse=True)[1]
        visits = np.bincount(row)
        centers = edges[0] + np.bincount(row, states - edges[0]) / visits
        # Beyond the reach lie a few transitions, and the outermost bins are open to hold them.
        cuts = min(-ndtri(1 / n), 4.0) * np.linspace(-1, 1, SCORE_BINS + 1)[1:-1]
        column = np.searchsorted(cuts, pilot.scores(states, following)[0])
        masses = np.diff(np.r_[0, ndtr(cuts), 1])
        scores = -np.diff(np.r_[0, np.exp(-(cuts**2) / 2), 0]) / np.sqrt(2 * np.pi) / masses
        weight = np.outer(visits, masses).ravel()
        return Data(
            np.repeat(centers, SCORE_BINS),
            np.bincount(row * SCORE_BINS + column, minlength=len(weight)) / weight,
            Axis.named(series.y_name),
            f"next {series.y_name}",
            series.dropped,
            weight,
            n,
            np.tile(scores, len(centers)),
            pilot._asdict() | {"transitions": np.column_stack([states, recorded])},
        )

    @property
    def log_density(self) -> Callable[[Any, Any], Any]:
        return log_poisson


def pilot_of(data: Data) -> Pilot:
    """The pilot behind the rows that `Transition` made."""
    return Pilot(*(data.extras[name] for name in Pilot._fields))


def _pairs(series: Data) -> tuple[np.ndarray, np.ndarray]:
    """Each value and the next. A pair across a gap is a transition of another chain."""
    steps = np.diff(series.x)
    usual = np.quantile(steps, 0.5, method="lower")
    kept = (steps < EVEN_STEPS * usual) & (usual < EVEN_STEPS * steps)
    if kept.mean() < 0.5:
        raise InputError(
            "a transition density needs evenly spaced times, apart from gaps, but the steps of x "
            f"run from {steps.min():g} to {steps.max():g}; for uneven times use 'drift'"
        )
    if kept.sum() < _FEWEST_TRANSITIONS:
        raise InputError(
            f"a transition density needs at least {_FEWEST_TRANSITIONS} transitions, "
            f"not {kept.sum()}"
        )
    states = series.y[:-1][kept]
    if (distinct := len(np.unique(states))) < _FEWEST_STATES:
        raise InputError(
            f"the series has {distinct} distinct states, and a transition density needs at least "
            f"{_FEWEST_STATES}; count the transitions of a discrete chain in a table"
        )
    return states, series.y[1:][kept]


def _unrounded(states: np.ndarray, following: np.ndarray) -> np.ndarray:
    """The next values, each spread over its rounding, which would otherwise show as a comb."""
    values, counts = np.unique(following, return_counts=True)
    step = rounding(np.sort(following)) if len(values) > 1 else 0.0
    moves = np.abs(following - states)[following != states]
    repeated, commonest = 1 - len(moves) / len(states), counts.max() / len(states)
    # Rounding puts about step / move of the transitions on one value; far more is a point mass.
    if not len(moves) or max(repeated, commonest) > 0.05 + 10 * step / np.median(moves):
        what = "the state itself" if repeated > commonest else f"{values[counts.argmax()]:g}"
        raise InputError(
            f"the next value is exactly {what} in {max(repeated, commonest):.0%} of transitions, "
            "more than rounding explains, so the series has no transition density"
        )
    return following + step * np.random.default_rng(0).uniform(-0.5, 0.5, len(following))


def _edges(states: np.ndarray, count: int) -> np.ndarray:
    """The ends of `count` intervals that are neither very wide nor very full."""
    values, visits = np.unique(states, return_counts=True)
    progress = (np.cumsum(visits) - visits / 2) / len(states) + (values - values[0]) / np.ptp(
        values
    )
    targets = np.linspace(progress[0], progress[-1], count + 1)
    return np.unique(np.interp(targets, progress, values))
