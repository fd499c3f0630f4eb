"""Experts of many widths, and how much say each has.

Each cell may be halved. A cell's score is the leave-one-out log density of its rows under the
blend at its depth, and a tree's probability is proportional to the exponential of its leaves'
scores. An expert's share is the probability that its cell is a leaf.
"""

import math
from dataclasses import dataclass, replace
from functools import partial
from typing import NamedTuple

import numpy as np

from hbgp.aggregation import Blend
from hbgp.kernels.automatic import Automatic
from hbgp.layout import Layout
from hbgp.options import MOST_EXPERTS
from hbgp.parallel import Executor
from hbgp.partitions import Partition, distinct, equal_sites
from hbgp.priors import PriorBinder
from hbgp.solvers.ladder import TooFineError
from hbgp.survey.screening import screen, sketch

_FEWEST_SITES = 6
#: Halvings that may fail to improve the score by `_GAIN` nats: at first, and after one that did.
_FIRST_PATIENCE, _PATIENCE, _GAIN = 3, 2, 1.0
#: What a degree of freedom costs. Leave-one-out alone charges 1, and follows chance wiggles.
_COST = 2.0
#: A cell with fewer degrees of freedom has nothing for narrower experts to adapt to.
_PLAIN = 2.5
_LEAST_SHARE = 0.2
#: The level of a ladder at which about 8,000 sites stand for the rows.
_LEVEL = 6


class Survey(NamedTuple):
    """The experts, and at sorted `x` the squares of residuals that are scaled like the noise."""

    partition: Partition
    x: np.ndarray
    squares: np.ndarray


@dataclass(frozen=True)
class _Depth:
    """The blend at one depth. Where a cell was not fitted, the depth above stands in."""

    fitted: np.ndarray
    #: The first row of each cell.
    starts: np.ndarray
    #: For each row: the error and the variance of f when it is left out, its degrees of freedom,
    #: and the noise variance. They are NaN where no expert so far was quick enough.
    parts: np.ndarray

    def scores(self, weight: np.ndarray, noise: np.ndarray | float) -> np.ndarray:
        error, variance, freedom, _ = self.parts
        total = variance + noise / weight
        scores = self.by_cell(-0.5 * (np.log(total) + error**2 / total) - (_COST - 1) * freedom)
        return np.where(np.isnan(scores), -np.inf, scores)

    def residuals(self, weight: np.ndarray) -> np.ndarray:
        error, variance, _, noise = self.parts
        return np.asarray(error / np.sqrt(1 / weight + variance / noise))

    def by_cell(self, values: np.ndarray) -> np.ndarray:
        sums = np.add.reduceat(np.r_[values, 0.0], self.starts)
        return np.where(np.diff(self.starts, append=len(values)) > 0, sums, 0.0)


def survey(layout: Layout, priors: PriorBinder, run: Executor) -> Survey:
    """Grow the tree wherever halving has lately helped, or the residuals still have a pattern."""
    sites = distinct(layout.x)
    layout, priors = _coarse(layout), replace(priors, given={}, flat=False, kernel=Automatic())
    x, _, weight = layout.take(slice(None))
    most = max(min(len(distinct(x)) // _FEWEST_SITES, MOST_EXPERTS // 2), 1)
    depths: list[_Depth] = []
    credit, best, best_total = np.array([_FIRST_PATIENCE + 1]), 0, -np.inf
    while credit.any() and len(credit) <= most:
        partition, final = equal_sites(sites, len(credit)), 2 * len(credit) > most
        depth = _fit(layout, priors, partition, credit > 0, depths[-1:], not final, run)
        depths.append(depth)
        total = depth.scores(weight, depth.parts[3]).sum()
        if total >= best_total:
            best, best_total = len(depths) - 1, total
        variances = depths[best].parts[3]
        noise = float(np.nanmean(variances)) if np.isfinite(variances).any() else math.nan
        credit = np.repeat(_credit(depths, credit, weight, noise), 2)
    shares = _shares([np.where(d.fitted, d.scores(weight, noise), -np.inf) for d in depths])
    layers = [equal_sites(sites, len(share)).subset(share) for share in shares]
    return Survey(Partition.joined(layers), x, depths[best].residuals(weight) ** 2)


def _coarse(layout: Layout) -> Layout:
    """The same curve on fewer rows, if leaving the others out loses nothing but noise."""
    whole = layout.ladder(slice(None), Automatic.SINGLE)
    level = _LEVEL if whole.is_exact(_LEVEL) else whole.first_level(_LEVEL)
    sites = whole.solver(level).sites
    if sites is whole.sites:
        return layout
    return replace(layout, x=sites.x, y=sites.y, weight=sites.weight)


def _fit(
    layout: Layout,
    priors: PriorBinder,
    partition: Partition,
    wanted: np.ndarray,
    above: list[_Depth],
    hurried: bool,
    run: Executor,
) -> _Depth:
    windows, cells = partition.rows(layout.x, overlap=True), np.flatnonzero(wanted).tolist()

    def local(k: int) -> np.ndarray | None:
        x, y, weight = layout.take(windows[k])
        if len(partition) > 1 and len(distinct(x)) < _FEWEST_SITES:
            return None
        ladder = replace(layout.ladder(windows[k], Automatic()), hurried=hurried)
        try:  # an expert that would be slow is passed over, since narrower ones will do
            found = sketch(screen(ladder, partial(priors, 1, x[-1] - x[0], 0.0)), x)
        except TooFineError:
            return None
        spared = np.maximum(1 - weight * found.leverage, 1e-9)
        wobble = np.minimum(weight * found.wobble / found.noise, 1.0) * _COST / (_COST - 1)
        parts = [(y - found.mean) / spared, found.noise * found.leverage / spared]
        parts += [1 - spared + wobble, found.noise, np.ones(len(x))]
        return np.asarray(parts * np.exp(Blend().log_weight(partition, k, x, x)))

    totals, fitted = np.zeros((5, len(layout.x))), np.zeros(len(partition), bool)
    for k, part in zip(cells, run(local, cells, label="surveying"), strict=True):
        if part is not None:
            totals[:, windows[k]] += part
            fitted[k] = True
    parts = totals[:4] / np.where(totals[4] > 0.4, totals[4], np.nan)
    if above:
        filled = totals[:4] + np.maximum(1 - totals[4], 0.0) * above[0].parts
        parts = np.where(np.isnan(filled), parts, filled)
    return _Depth(fitted, np.searchsorted(layout.x, partition.windows(overlap=False)[:, 0]), parts)


def _credit(
    depths: list[_Depth], credit: np.ndarray, weight: np.ndarray, noise: float
) -> np.ndarray:
    """How many more times each cell of the last depth may be halved in vain."""
    last, left = depths[-1], np.maximum(credit - 1, 0)
    if len(depths) > 1:
        pairs = replace(last, starts=last.starts[::2])
        rivals = [replace(pairs, parts=one.parts).scores(weight, noise) for one in depths[:-1]]
        gained = pairs.scores(weight, noise) > np.max(rivals, axis=0) + _GAIN
        left = np.maximum(left, _PATIENCE * np.repeat(gained, 2))
        left *= last.by_cell(last.parts[2]) > _PLAIN
    standard = np.nan_to_num(last.residuals(weight) / np.sqrt(last.parts[3]))
    left = np.maximum(left, last.by_cell(_lumps(standard)) > 0)
    return np.where(last.fitted, left, np.minimum(credit, _PATIENCE))


def _lumps(standard: np.ndarray) -> np.ndarray:
    """Whether each row begins a run of residuals whose sum is too large for chance."""
    sums, found = np.r_[0.0, np.cumsum(np.clip(standard, -3, 3))], np.zeros(len(standard), bool)
    for length in 4 << np.arange(max(len(standard).bit_length() - 4, 0)):
        limit = math.sqrt(length) * (math.sqrt(2 * math.log(len(standard) / length)) + 1.5)
        found[: 1 - length] |= np.abs(sums[length:] - sums[:-length]) > limit
    return found


def _shares(scores: list[np.ndarray]) -> list[np.ndarray]:
    """For each depth, each cell's probability of being a leaf. A cell not fitted scores -inf."""
    below, stops = scores[-1], [np.ones(len(scores[-1]))]
    for score in scores[-2::-1]:
        split = below[::2] + below[1::2]
        both = np.logaddexp(score, split)
        possible = np.isfinite(both)
        stops.insert(0, np.exp(np.where(possible, score, 0.0) - np.where(possible, both, 0.0)))
        below = both - math.log(2) * (np.isfinite(split) & np.isfinite(score))
    shares, reach = [], np.ones(1)
    for stop in stops:
        # The lesser side of a lopsided choice goes to the other, so each x keeps a total of 1.
        slight = reach * np.minimum(stop, 1 - stop) < _LEAST_SHARE
        stop = np.where(slight, stop >= 0.5, stop)
        shares.append(reach * stop)
        reach = np.repeat(reach * (1 - stop), 2)
    return shares
