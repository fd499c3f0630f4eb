"""Building a table that is accurate wherever the posterior could have mass.

A coarse scan covers every scale that the data can show, so that each mode is seen. Then each
round integrates the posterior on the table, and splits the intervals whose estimated error, times
the mass that they could hold, is too large.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpyro.distributions import LogNormal

from hbgp.adaptation.brackets import NEGLIGIBLE, log_sum
from hbgp.adaptation.quadrature import TablePosterior
from hbgp.errors import InputError
from hbgp.evidence.exact import Evidence
from hbgp.evidence.table import STENCIL, Table, interval_of
from hbgp.priors import Prior

_A_STEP = 0.6
_RATIO_STEP = 1.1
_ROUNDS = 14
_PARTS = 10
_MOST_NODES = 200
#: How far log a may stray from the scale of the data.
_A_REACH = 40.0
#: How far below the peak NUTS might stray, in nats.
_STRAY = 18.0
_HOPELESS = 100.0


@dataclass(frozen=True)
class Tabulated:
    """A finished table, and the (N, 2) intervals of log a where its posterior has mass."""

    posterior: TablePosterior
    intervals: np.ndarray


class _Plan(NamedTuple):
    """What a round finds."""

    new_a: np.ndarray
    new_ratio: np.ndarray
    #: The nodes that are not hopeless, with a margin.
    near_a: slice
    near_ratio: slice
    intervals: np.ndarray


def tabulate(
    evidence: Evidence, priors: tuple[Prior, ...], tolerance: float, thrifty: bool = False
) -> Tabulated:
    """Tabulate `evidence` with an estimated error of about `tolerance` nats under the posterior.

    Where every entry is costly, a `thrifty` table starts coarser and sheds its hopeless margins.
    """
    log_a, limits = _scan_of_a(evidence, priors[0])
    log_ratio = _scan_of_ratio(evidence, priors, log_a[-1])
    if thrifty:
        log_a = np.linspace(log_a[0], log_a[-1], min(len(log_a), 16))
        log_ratio = np.linspace(log_ratio[0], log_ratio[-1], 16)
    terms = _evaluate(evidence, log_a, log_ratio, priors)
    for remaining in reversed(range(_ROUNDS)):
        table = Table.interpolating(log_a, log_ratio, terms, evidence.scaling)
        posterior = TablePosterior(table, priors)
        plan = _plan(posterior, limits, tolerance)
        new_a = plan.new_a[: _MOST_NODES - len(log_a)]
        new_ratio = plan.new_ratio[: _MOST_NODES - len(log_ratio)]
        if not remaining or not len(new_a) + len(new_ratio):
            break
        if thrifty:
            log_a, log_ratio = log_a[plan.near_a], log_ratio[plan.near_ratio]
            terms = terms[plan.near_a, plan.near_ratio]
        if len(new_ratio):
            more = _evaluate(evidence, log_a, new_ratio, priors)
            log_ratio, terms = _insert(log_ratio, terms, new_ratio, more, axis=1)
        if len(new_a):
            more = _evaluate(evidence, new_a, log_ratio, priors)
            log_a, terms = _insert(log_a, terms, new_a, more, axis=0)
    return Tabulated(posterior, plan.intervals)


def _evaluate(
    evidence: Evidence, log_a: np.ndarray, log_ratio: np.ndarray, priors: tuple[Prior, ...]
) -> np.ndarray:
    """The terms on a grid. Along an axis that the priors fix, one value serves for all."""
    shape, (a, amplitude, noise) = (len(log_a), len(log_ratio), 2), priors
    if a.fixed:
        log_a = np.array([a.low])
    if amplitude.fixed and noise.fixed:
        log_ratio = evidence.scaling.split(np.array([amplitude.low]), noise.low)[0]
    grid = np.broadcast_to(log_ratio, (len(log_a), len(log_ratio)))
    return np.broadcast_to(evidence.terms(log_a, grid), shape)


def _insert(
    nodes: np.ndarray, terms: np.ndarray, new_nodes: np.ndarray, new_terms: np.ndarray, axis: int
) -> tuple[np.ndarray, np.ndarray]:
    nodes, order = np.unique(np.concatenate([nodes, new_nodes]), return_index=True)
    return nodes, np.concatenate([terms, new_terms], axis).take(order, axis)


def _even(low: float, high: float, step: float) -> np.ndarray:
    return np.linspace(low, high, max(int(np.ceil((high - low) / step)) + 1, STENCIL))


def _scan_of_a(evidence: Evidence, prior: Prior) -> tuple[np.ndarray, tuple[float, float]]:
    """The first nodes, from wider than the data to finer than the sites, and their limits."""
    if prior.fixed:
        return prior.low + np.arange(1.0 - STENCIL, 1), (prior.low, prior.low)
    width = max(np.ptp(solver.sites.positions) for solver in evidence.solvers)
    low = np.log(0.1 / width)
    high = np.log(max(solver.sites.finest_scale() for solver in evidence.solvers))
    floor, ceiling = max(prior.low, low - _A_REACH), min(prior.high, high + _A_REACH)
    if evidence.solvers[0].costly_scales and type(prior.distribution) is LogNormal:
        median, sd = prior.log_moments
        if sd <= _A_STEP:  # a narrow prior leaves no room for a second mode
            low, high = median - 2.4 * _A_STEP, median + 2.4 * _A_STEP
    if floor >= ceiling:
        raise InputError("priors['a'] allows no value near the scale of x; check its units")
    low, high = max(floor, min(low, ceiling - 2)), min(ceiling, max(high, floor + 2))
    return _even(low, high, max(_A_STEP, (high - low) / 60)), (floor, ceiling)


def _scan_of_ratio(evidence: Evidence, priors: tuple[Prior, ...], log_a: float) -> np.ndarray:
    """From where the signal is lost in the noise, to where the noise is lost in the jitter."""
    solver, scaling = evidence.solvers[0], evidence.scaling
    end = max((s.sites for s in evidence.solvers), key=lambda sites: sites.positions[-1]).x[-1:]
    variance = max(solver.kernel.cov(end, end, np.exp(log_a))[0], 1.0)
    faint = -np.log(sum(solver.information for solver in evidence.solvers)) - 2
    lowest = faint - np.log(variance) - 8
    if priors[1].fixed and not priors[2].fixed:  # the noise cannot be much larger than the data
        scatter = evidence.terms(np.array([log_a]), np.array([[lowest]]))[0, 0, 1]
        noise = max(scatter - np.log(scaling.freedom) + 8, 2 * priors[2].low)
        lowest = min(max(lowest, 2 * priors[1].low - noise), faint - 8)
    quiet = _even(lowest, faint, 2 * _RATIO_STEP)[:-1]
    highest = np.log(min(solver.largest_ratio for solver in evidence.solvers))
    return np.concatenate([quiet, _even(faint, max(highest, faint + 4), _RATIO_STEP)])


def _plan(posterior: TablePosterior, limits: tuple[float, float], tolerance: float) -> _Plan:
    table, prior = posterior.table, posterior.priors[0]
    log_a, width = table.log_a, np.diff(table.log_a)
    inside = np.clip(log_a, limits[0] + 1e-9, limits[1] - 1e-9) if not prior.fixed else log_a
    ratios, _, log_masses = posterior.over_ratio(inside)
    log_masses = log_sum(log_masses)
    marginal = log_sum(log_masses)
    if marginal.max() < -1e250:
        raise InputError("priors give no weight to any plausible fit; check their units")
    conditional = np.exp(np.maximum(log_masses - marginal[:, None], -100.0))
    marginal = np.maximum(marginal - marginal.max(), -1e12)

    # Each node's error is averaged over the ratios that it makes likely.
    a_errors, ratio_errors = table.errors()
    rows = np.arange(len(log_a))[:, None]
    cells = interval_of(table.log_ratio, table.scaling.split(ratios / 2, np.float64(0.0))[0])
    ratio_error = ratio_errors[rows, cells]
    doubt = np.sum(conditional * ratio_error, axis=1)
    a_errors = np.maximum(a_errors[:, 1:], a_errors[:, :-1])
    a_error = np.maximum(
        np.sum(conditional[:-1] * a_errors[rows[:-1], cells[:-1]], axis=1),
        np.sum(conditional[1:] * a_errors[rows[:-1], cells[1:]], axis=1),
    )

    depth = log_masses - log_masses.max() + doubt[:, None]
    relevance = _importance(depth, tolerance)
    urgency = np.zeros(len(table.log_ratio) - 1)
    np.maximum.at(urgency, cells.ravel(), (relevance * ratio_error).ravel())
    new_ratio = _split(table.log_ratio, urgency / tolerance)
    if prior.fixed:
        return _Plan(np.empty(0), new_ratio, slice(None), slice(None), np.empty((0, 2)))

    # Between two nodes the marginal can rise above both, by an amount that its curvature bounds.
    slopes = np.diff(marginal) / width
    curvature = np.pad(-2 * np.diff(slopes) / (width[1:] + width[:-1]), 1, "edge")
    bend = np.maximum(np.maximum(curvature[1:], curvature[:-1]), 0.0) * width**2
    hope = np.maximum(marginal[1:] + doubt[1:], marginal[:-1] + doubt[:-1]) + _rise(slopes, width)
    inexact = _importance(hope + 2 * a_error, tolerance) * a_error / tolerance
    coarse = np.exp(np.clip(hope, -100.0, 0.0)) * np.minimum(bend / 3, 100.0) ** 2
    new_a = np.concatenate(
        [_split(log_a, np.maximum(inexact, coarse)), _extensions(log_a, marginal, prior, limits)]
    )
    # The final quadrature wants no interval to hold much of the mass.
    mass = width * np.exp(np.maximum(np.maximum(marginal[1:], marginal[:-1]), -100.0))
    parts = np.ceil(_PARTS * mass / mass.sum()).astype(int) * (hope > -NEGLIGIBLE)
    cuts = [np.linspace(log_a[i], log_a[i + 1], parts[i] + 1) for i in np.flatnonzero(parts)]
    intervals = np.concatenate([np.column_stack([cut[:-1], cut[1:]]) for cut in cuts])
    # What is shed never returns, so it must be hopeless even if the errors are ten times larger.
    margin = 10 * (a_error + np.maximum(doubt[1:], doubt[:-1]))
    near = np.flatnonzero(hope + margin > np.max(marginal - 10 * doubt) - _HOPELESS)
    near_cells = cells[near[0] : near[-1] + 2]
    return _Plan(new_a, new_ratio, _hull(near), _hull(near_cells), intervals)


def _hull(intervals: np.ndarray) -> slice:
    """The nodes of these intervals, and three more on either side."""
    return slice(max(intervals.min() - 3, 0), intervals.max() + 5)


def _importance(log_mass: np.ndarray, tolerance: float) -> np.ndarray:
    """The weight of an error at a point that could have this log mass, relative to the peak.

    Wherever NUTS might stray the error must stay under a nat, or it could make a false mode.
    """
    return np.maximum(np.exp(np.clip(log_mass, -100.0, 0.0)), tolerance * (log_mass > -_STRAY))


def _rise(slopes: np.ndarray, width: np.ndarray) -> np.ndarray:
    """How far a concave function could rise above both ends of each interval."""
    from_left = np.concatenate([[np.inf], slopes[:-1]]) - np.maximum(slopes, 0.0)
    from_right = -np.concatenate([slopes[1:], [-np.inf]]) + np.minimum(slopes, 0.0)
    return np.maximum(np.minimum(from_left, from_right), 0.0) * width


def _split(nodes: np.ndarray, excess: np.ndarray) -> np.ndarray:
    """Cut each interval into enough parts to remove an `excess` that falls as the fourth power."""
    parts = np.ceil(np.minimum(excess, 4.0**4) ** 0.25).astype(int)
    worst_first = np.argsort(-excess)[: np.count_nonzero(parts > 1)]
    cuts = [
        nodes[i] + (nodes[i + 1] - nodes[i]) * np.arange(1, parts[i]) / parts[i]
        for i in worst_first
        if nodes[i + 1] - nodes[i] > 1e-7
    ]
    return np.concatenate([np.empty(0), *cuts])


def _extensions(
    log_a: np.ndarray, marginal: np.ndarray, prior: Prior, limits: tuple[float, float]
) -> np.ndarray:
    """Nodes beyond either end, if the evidence there and the prior further out allow mass."""
    added = [np.empty(0)]
    for end, limit in zip((0, -1), limits, strict=True):
        distance = limit - log_a[end]
        if abs(distance) < 1e-6:
            continue
        outward = log_a[end] + distance * np.linspace(0, 1, 400, endpoint=False)
        density = np.maximum(prior.log_density(outward), -1e12)
        worth = outward[marginal[end] + density - density[0] > -_STRAY]
        if len(worth):
            span = min(abs(worth[-1] - log_a[end]) + _A_STEP, abs(distance))
            steps = min(int(np.ceil(span / (1.5 * _A_STEP))), 8)
            added.append(log_a[end] + np.sign(distance) * span * np.arange(1, steps + 1) / steps)
    return np.concatenate(added)
