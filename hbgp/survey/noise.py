"""Whether and how the noise varies along x, from the residuals of a first fit."""

import math
from functools import partial

import numpy as np

from hbgp.kernels.automatic import Automatic
from hbgp.layout import NoiseCurve
from hbgp.priors import PriorBinder
from hbgp.solvers.compression import merge_ties
from hbgp.solvers.ladder import Ladder
from hbgp.survey.screening import screen, sketch, weights

FEWEST_ROWS = 24
_MOST_BINS, _ROWS_IN_BIN = 120, 3
#: The log Bayes factor against constant noise beyond which the noise is taken to vary.
_CONVINCING = 3.0
#: The least variance, as a share of the mean one. Exact zeros would have no logarithm.
_QUIETEST = 1e-6
#: The most that doubt about the log variance may add to it. Far from the rows it is unbounded.
_MOST_ALLOWANCE = 0.5


def noise_curve(
    x: np.ndarray, squares: np.ndarray, least: float, forced: bool
) -> NoiseCurve | None:
    """A GP through the log mean square of each few rows, or None if a constant will do.

    The scatter of those logarithms is estimated, so heavy tails do not pass for a varying level.
    No mean square counts as less than `least`.
    """
    if len(x) < FEWEST_ROWS:
        return None
    starts = _bins(x)
    counts = np.diff(starts, append=len(x))
    # Tied rows come sorted by y, which their bins must not follow.
    squares = squares[np.lexsort((np.random.default_rng(0).random(len(x)), x))]
    middles = x[starts] + np.add.reduceat(x - np.repeat(x[starts], counts), starts) / counts
    means = np.maximum(np.add.reduceat(squares, starts) / counts, least)
    logs = np.log(means / squares.mean() + _QUIETEST)
    sites = merge_ties(middles, logs - logs.mean(), counts / counts.mean())
    scatter = math.sqrt(2 / counts.mean())
    priors = PriorBinder({}, Automatic(), len(x), x[-1], 2.0, 2 * scatter, flat=False)
    bound = partial(priors, 1, x[-1] - x[0], 0.0)
    found = screen(Ladder(Automatic(), sites, True, scatter / 2), bound)

    freedom, level = sites.rows - 1, np.average(sites.y, weights=sites.weight)
    noise = np.log(sites.weight @ (sites.y - level) ** 2 / freedom + scatter**2 / 4)
    constant = bound(1)[2].log_density(noise / 2) - 0.5 * (math.log(sites.rows) + freedom * noise)
    varying = found[0].log_evidence - math.log(weights(found)[0] * len(Automatic.CHOICES))
    if not forced and varying - constant < _CONVINCING:
        return None
    knots = np.unique(np.r_[x[0], sites.x, x[-1]])
    fitted = sketch(found, knots)
    allowance = np.minimum((fitted.noise * fitted.leverage + fitted.wobble) / 2, _MOST_ALLOWANCE)
    log_variance = np.clip(fitted.mean + logs.mean(), logs.min(), logs.max()) + allowance
    return NoiseCurve(
        knots, log_variance - np.log(np.exp(np.interp(x, knots, log_variance)).mean())
    )


def _bins(x: np.ndarray) -> np.ndarray:
    """The first row of each bin. Tied rows share one, unless they can fill several."""
    bins = min(len(x) // _ROWS_IN_BIN, _MOST_BINS)
    even = np.arange(bins) * len(x) // bins
    first, last = (np.searchsorted(x, x[even], side) for side in ("left", "right"))
    inside = np.minimum(even - first, last - even) >= len(x) // bins
    return np.union1d(first, even[inside])
