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

_MOST_BINS, _FEWEST_ROWS, _FEWEST_BINS = 120, 3, 8
#: The log Bayes factor against constant noise beyond which the noise is taken to vary.
_CONVINCING = 3.0
#: The least variance, as a share of the mean one. Exact zeros would have no logarithm.
_QUIETEST = 1e-6


def noise_curve(x: np.ndarray, squares: np.ndarray, forced: bool) -> NoiseCurve | None:
    """A GP through the log mean square of each few rows, or None if a constant will do.

    The scatter of those logarithms is estimated, so heavy tails do not pass for a varying level.
    """
    bins = min(len(x) // _FEWEST_ROWS, _MOST_BINS)
    if bins < _FEWEST_BINS:
        return None
    # Tied rows come sorted by y, so they must share a bin.
    starts = np.unique(np.searchsorted(x, x[np.arange(bins) * len(x) // bins]))
    counts = np.diff(starts, append=len(x))
    if len(starts) < 4:
        return None
    middles = np.add.reduceat(x, starts) / counts
    logs = np.log(np.add.reduceat(squares, starts) / counts / squares.mean() + _QUIETEST)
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
    knots = np.unique(np.r_[x[0], sites.x, (sites.x[1:] + sites.x[:-1]) / 2, x[-1]])
    fitted = sketch(found, knots)
    log_variance = fitted.mean + (fitted.noise * fitted.leverage + fitted.wobble) / 2
    return NoiseCurve(
        knots, log_variance - np.log(np.exp(np.interp(x, knots, log_variance)).mean())
    )
