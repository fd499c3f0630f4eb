"""Learning the kernel's regularity: a table for each of a few values, weighted by its evidence."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from itertools import pairwise

import numpy as np

from hbgp.adaptation.resolution import Resolved, resolve
from hbgp.errors import InputError
from hbgp.hyperpriors import ModelWeights
from hbgp.priors import Prior, PriorBinder, regularity_prior
from hbgp.solvers.ladder import Ladder

_FIRST_CELLS = 5
_MOST_VALUES = 25
#: A cell of the hyperprior is cut in three while it has more of the posterior than this.
_HEAVY = 0.25
_LIGHT = 2e-3
#: In nats below the best so far: a value this poor needs no accurate evidence.
_HOPELESS = 9.0

_Cell = tuple[float, float]
#: Takes a log regularity, and a log evidence below which accuracy does not matter.
Tabulator = Callable[[float, float], Resolved]


@dataclass(frozen=True)
class Member:
    """One value of the regularity, which is NaN if the kernel's own is kept."""

    log_regularity: float
    weight: float
    resolved: Resolved


def members(
    ladders: tuple[Ladder, ...],
    bound: tuple[Prior, ...],
    scale: float,
    priors: PriorBinder,
    rows: int,
) -> list[Member]:
    """One expert's tables."""
    given = priors.given.get("regularity")
    if given is None:
        return [Member(math.nan, 1.0, resolve(ladders, bound, scale))]

    def tabulate(log_regularity: float, rival: float) -> Resolved:
        return resolve(
            tuple(one.at_regularity(log_regularity) for one in ladders), bound, scale, rival
        )

    if isinstance(given, ModelWeights):
        log_weights = given.log_weights(
            priors.n * sum(one.sites.rows for one in ladders) / rows
        ) * (not priors.flat)
        found = over_values(np.array(given.values), log_weights, tabulate)
        return [replace(found[0], weight=1.0)] if priors.flat else found
    learn = best_value if priors.flat else over_prior
    return learn(regularity_prior(given, priors.kernel), tabulate)


def over_places(
    ladders: tuple[Ladder, ...],
    bound: dict[int, tuple[Prior, ...]],
    scale: float,
    light: float,
    flat: bool,
) -> list[Member]:
    """Tables for the automatic kernels whose priors are `bound` by place; if `flat`, the best."""

    def tabulate(log_place: float, rival: float) -> Resolved:
        own = tuple(one.at_regularity(log_place) for one in ladders)
        priors = bound[round(math.exp(log_place))]
        return resolve(own, priors, scale, rival if len(bound) > 1 else None)

    found = over_values(np.array(list(bound)), np.zeros(len(bound)), tabulate, light)
    return [replace(found[0], weight=1.0)] if flat else found


def over_values(
    values: np.ndarray, log_prior: np.ndarray, tabulate: Tabulator, light: float = _LIGHT
) -> list[Member]:
    """The posterior over a few values, heaviest first, without those lighter than `light`."""
    found: dict[float, Resolved] = {}
    for value in sorted(np.log(values), reverse=True):
        found[value] = tabulate(value, _bar(found) - np.ptp(log_prior))
    return _weighed(found, dict(zip(np.log(values), log_prior, strict=True)), light)


def over_prior(prior: Prior, tabulate: Tabulator) -> list[Member]:
    """The posterior under a hyperprior, heaviest first, by a midpoint rule that refines itself."""
    grid = np.linspace(prior.low, prior.high, 4001)
    density = prior.log_density((grid[1:] + grid[:-1]) / 2)
    if not np.isfinite(density.max()):
        raise InputError("priors['regularity'] has no mass on values that the kernel allows")
    cdf = np.r_[0, np.cumsum(np.exp(np.maximum(density - density.max(), -100.0)))]
    ends = np.interp(np.array([1e-3, 1 - 1e-3]) * cdf[-1], cdf, grid)
    cells = list(pairwise(np.linspace(ends[0], ends[1], _FIRST_CELLS + 1)))
    found: dict[float, Resolved] = {}
    while True:
        middles = {round((low + high) / 2, 9): (low, high) for low, high in cells}
        for value in sorted(middles.keys() - found.keys(), reverse=True):  # smooth is cheap
            found[value] = tabulate(value, _bar(found))
        masses = {value: np.ptp(np.interp(cell, grid, cdf)) for value, cell in middles.items()}
        weighed = _weighed(
            found, {value: math.log(mass + 1e-300) for value, mass in masses.items()}
        )
        improved = _improve(
            cells, cells.index(middles[weighed[0].log_regularity]), weighed[0].weight, prior
        )
        if improved == cells or len(found) >= _MOST_VALUES:
            return weighed
        cells = improved


def _improve(cells: list[_Cell], k: int, weight: float, prior: Prior) -> list[_Cell]:
    """One step round the heaviest cell, k: reach further out, or cut a neighbour, or cut it."""
    low, high = cells[k]
    if k == 0 and low > prior.low:
        return [(max(low - 2 * (high - low), prior.low), low), *cells]
    if k == len(cells) - 1 and high < prior.high:
        return [*cells, (high, min(high + 2 * (high - low), prior.high))]
    near = [i for i in (k - 1, k + 1) if 0 <= i < len(cells)]
    # A much wider neighbour is judged by a distant midpoint, and can hide half of the peak.
    wide = [i for i in near if cells[i][1] - cells[i][0] > 2.5 * (high - low)]
    if not wide and weight <= _HEAVY:
        return cells
    i = wide[0] if wide else k
    return [*cells[:i], *pairwise(np.linspace(cells[i][0], cells[i][1], 4)), *cells[i + 1 :]]


def best_value(prior: Prior, tabulate: Tabulator) -> list[Member]:
    """The value of greatest evidence within the prior's bounds: a scan, and then bisection."""
    found: dict[float, Resolved] = {}
    pending = np.linspace(prior.high, prior.low, _FIRST_CELLS).tolist()
    while pending and len(found) < _MOST_VALUES:
        for value in pending:
            found[value] = tabulate(value, _bar(found))
        values = sorted(found)
        heights = [found[value].log_evidence for value in values]
        best = int(np.argmax(heights))
        near = [i for i in (best - 1, best + 1) if 0 <= i < len(values)]
        # Two equal neighbours can hide a peak between them, unless they are close.
        pending = [
            (values[i] + values[best]) / 2
            for i in near
            if heights[best] - heights[i] > 0.1 or abs(values[i] - values[best]) > 0.2
        ]
    value = max(found, key=lambda value: found[value].log_evidence)
    return [Member(value, 1.0, found[value])]


def _bar(found: dict[float, Resolved]) -> float:
    return max((part.log_evidence for part in found.values()), default=-math.inf) - _HOPELESS


def _weighed(
    found: dict[float, Resolved], log_prior: dict[float, float], light: float = _LIGHT
) -> list[Member]:
    values = list(log_prior)
    weights = np.array([log_prior[value] + found[value].log_evidence for value in values])
    weights = np.exp(np.maximum(weights - weights.max(), -100.0))
    weights[weights < light * weights.sum()] = 0
    order = np.argsort(-weights)[: np.count_nonzero(weights)].tolist()
    return [Member(values[i], weights[i] / weights.sum(), found[values[i]]) for i in order]
