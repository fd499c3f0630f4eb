"""Tabulating the experts of one partition, and choosing how many experts to have."""

from dataclasses import dataclass, replace
from itertools import count

import numpy as np

from hbgp import partitions
from hbgp.adaptation.resolution import Resolved, resolve
from hbgp.aggregation import Blend, Glue
from hbgp.errors import InputError
from hbgp.layout import Layout
from hbgp.leave_one_out import leave_one_out
from hbgp.options import MOST_EXPERTS
from hbgp.parallel import Executor
from hbgp.partitions import Partition
from hbgp.priors import PriorBinder
from hbgp.solvers import solver_for
from hbgp.solvers.ladder import Ladder, TooFineError

_FEWEST_SITES = 16
_PATIENCE = 2
#: Leaving a row out at hyperparameters that saw it flatters each expert by about this many nats.
_OPTIMISM = 1.0


@dataclass(frozen=True)
class Candidate:
    """A partition, with one table for each expert or one for them all."""

    partition: Partition
    tables: list[Resolved]


def choose(
    layout: Layout, priors: PriorBinder, run: Executor
) -> tuple[Candidate, dict[int, float]]:
    """The candidate that the settings ask for, and the score of each count that was compared."""
    settings = layout.settings
    m = settings.experts
    if isinstance(m, str):
        if settings.partition != "random" and not settings.rule.local_stage.shared:
            return _search(layout, priors, run)
        m = round(len(layout.x) ** (1 / 3))
    try:
        return _candidate(layout, _partition(layout, m), priors, run, limit=len(layout.x)), {}
    except TooFineError:
        raise InputError(
            f"experts={m} is too few for {settings.kernel} on these data: an expert would need "
            f"more than {solver_for(settings.kernel).capacity:,} points to follow their detail. "
            "Use more experts, experts='auto', or a Matern kernel, which has no such limit"
        ) from None


def _search(
    layout: Layout, priors: PriorBinder, run: Executor
) -> tuple[Candidate, dict[int, float]]:
    """Double the experts until the leave-one-out score has twice failed to improve.

    A count whose experts would be slow is passed over, since twice as many will do.
    """
    sites = 1 + int(np.count_nonzero(np.diff(layout.x)))
    most = min(max(sites // _FEWEST_SITES, 1), MOST_EXPERTS)
    limit = solver_for(layout.settings.kernel).comfortable
    scores: dict[int, float] = {}
    best, failures = None, 0
    for m in (2**depth for depth in count()):
        if failures == _PATIENCE or m > most:
            break
        try:
            candidate = _candidate(layout, _partition(layout, m), priors, run, limit)
        except TooFineError:
            continue
        size = len(candidate.partition)
        score = _score(layout, candidate, run) if most > 1 else 0.0
        improved = not scores or score > max(scores.values())
        best, failures = (candidate, 0) if improved else (best, failures + 1)
        scores.setdefault(size, score)
    if best is None:
        raise InputError(
            f"x has detail too fine for {layout.settings.kernel} on "
            f"{layout.settings.partition} cells; use a Matern kernel or partition='equal_count'"
        )
    return best, scores


def _partition(layout: Layout, m: int) -> Partition:
    return partitions.SHORTHANDS[layout.settings.partition](layout.x, m, layout.rng("partition"))


def _candidate(
    layout: Layout, partition: Partition, priors: PriorBinder, run: Executor, limit: int
) -> Candidate:
    ladders = [replace(ladder, limit=limit) for ladder in layout.ladders(partition)]
    levels = run(Ladder.first_level, ladders)

    def table(group: range) -> Resolved:
        members = tuple(ladders[k] for k in group)
        width = max(ladder.sites.x[-1] for ladder in members)
        width -= min(ladder.sites.x[0] for ladder in members)
        bound = priors(len(partition), width, max(one.sites.finest_scale() for one in members))
        level = max(levels[k] for k in group)
        return resolve(members, bound, layout.kernel_scale(partition), level)

    everyone = range(len(partition))
    shared = layout.settings.rule.local_stage.shared
    groups = [everyone] if shared else [everyone[k : k + 1] for k in everyone]
    return Candidate(partition, run(table, groups, label=f"tabulating {len(partition)} experts"))


def _score(layout: Layout, candidate: Candidate, run: Executor) -> float:
    """The log density of each row given the others, summed, less the experts' optimism."""
    rule = Blend() if layout.settings.rule.local_stage.overlap else Glue()
    densities = leave_one_out(layout, rule, candidate.partition, candidate.tables, run)
    return float(densities.sum()) - _OPTIMISM * len(candidate.partition)
