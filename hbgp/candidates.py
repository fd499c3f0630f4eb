"""Tabulating the experts of one partition, and choosing how many experts to have."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from itertools import count

import numpy as np

from hbgp import partitions
from hbgp.adaptation import regularity
from hbgp.adaptation.regularity import Member
from hbgp.aggregation import Blend, Glue
from hbgp.errors import InputError
from hbgp.kernels import Automatic
from hbgp.layout import Layout
from hbgp.leave_one_out import leave_one_out
from hbgp.options import MOST_EXPERTS
from hbgp.parallel import Executor
from hbgp.partitions import Partition
from hbgp.priors import Prior, PriorBinder
from hbgp.solvers.ladder import Ladder, TooFineError
from hbgp.survey.screening import LEAST_WEIGHT, affordable, screen

_FEWEST_SITES = 16
_PATIENCE = 2
#: Leaving a row out at hyperparameters that saw it flatters each expert by about this many nats.
_OPTIMISM = 1.0


@dataclass(frozen=True)
class Candidate:
    """A partition, with tables for each expert, or for them all: one for each regularity."""

    partition: Partition
    tables: list[list[Member]]


def choose(
    layout: Layout, priors: PriorBinder, tree: Partition | None, run: Executor
) -> tuple[Candidate, dict[int, float]]:
    """The candidate that the settings ask for, and the score of each count that was compared."""
    if tree is not None:
        return _candidate(layout, tree, priors, run, hurried=False), {}
    settings = layout.settings
    m = settings.experts
    if isinstance(m, str):
        if settings.partition != "random" and not settings.rule.local_stage.shared:
            return _search(layout, priors, run)
        m = round(len(layout.x) ** (1 / 3))
    try:
        return _candidate(layout, _partition(layout, m), priors, run, hurried=False), {}
    except TooFineError as error:
        linear = (
            "" if settings.latent else ", or Matern(0.5), (1.5) or (2.5), which have no such limit"
        )
        raise InputError(
            f"experts={m} is too few for {settings.kernel} on these data: an expert would need "
            f"more than {error.args[0]:,} points to follow their detail. "
            f"Use more experts{linear}"
        ) from None


def _search(
    layout: Layout, priors: PriorBinder, run: Executor
) -> tuple[Candidate, dict[int, float]]:
    """Double the experts until the leave-one-out score has twice failed to improve.

    A count whose experts would be slow is passed over, since twice as many will do. Once a smaller
    count has been fitted, that is a failure too: among many experts, one is slow by chance.
    """
    sites = 1 + int(np.count_nonzero(np.diff(layout.x)))
    most = min(max(sites // _FEWEST_SITES, 1), MOST_EXPERTS)
    scores: dict[int, float] = {}
    best, failures = None, 0
    for m in (2**depth for depth in count()):
        if failures == _PATIENCE or m > most:
            break
        try:
            candidate = _candidate(layout, _partition(layout, m), priors, run, hurried=True)
        except TooFineError:
            failures += best is not None
            continue
        size = len(candidate.partition)
        score = _score(layout, candidate, run) if most > 1 else 0.0
        improved = not scores or score > max(scores.values())
        best, failures = (candidate, 0) if improved else (best, failures + 1)
        scores.setdefault(size, score)
    if best is None:
        raise InputError(
            f"x has detail too fine for {layout.settings.kernel} on "
            f"{layout.settings.partition} cells; give experts=, or partition='equal_count'"
        )
    return best, scores


def _partition(layout: Layout, m: int) -> Partition:
    return partitions.SHORTHANDS[layout.settings.partition](layout.x, m, layout.rng("partition"))


def _candidate(
    layout: Layout, partition: Partition, priors: PriorBinder, run: Executor, hurried: bool
) -> Candidate:
    ladders = [replace(ladder, hurried=hurried) for ladder in layout.ladders(partition)]
    automatic, shares = isinstance(layout.settings.kernel, Automatic), partition.shares
    if hurried and not automatic:  # refuse early, before any expert is tabulated
        run(lambda ladder: ladder.first_level(), ladders)

    def table(group: range) -> list[Member]:
        own = tuple(ladders[k] for k in group)
        width = float(np.ptp([one.sites.positions[[0, -1]] for one in own]))
        finest, scale = max(one.sites.finest_scale() for one in own), layout.kernel_scale(partition)
        bind = partial(priors, len(partition), width, finest)
        if automatic:
            return _automatic(
                own[0], bind, scale, priors, 1.0 if shares is None else shares[group[0]]
            )
        return regularity.members(own, bind(), scale, priors, len(layout.x))

    everyone = range(len(partition))
    shared = layout.settings.rule.local_stage.shared
    groups = [everyone] if shared else [everyone[k : k + 1] for k in everyone]
    return Candidate(partition, run(table, groups, label=f"tabulating {len(partition)} experts"))


def _automatic(
    ladder: Ladder,
    bind: Callable[[int], tuple[Prior, ...]],
    scale: float,
    priors: PriorBinder,
    share: float,
) -> list[Member]:
    """One expert's tables for those of the automatic kernels that have a say in the result."""
    least = LEAST_WEIGHT / share
    if priors.flat or priors.given or scale != 1:  # screening knows only the default priors
        free = not (priors.flat or priors.given.keys() & {"a", "amplitude"})
        places = [place for place in affordable(ladder) if free or place < len(Automatic.CHOICES)]
    else:
        places = [one.place for one in screen(ladder, bind, least)]
    bound = {place: bind(place) for place in places}
    return regularity.over_places(
        (replace(ladder, hurried=False),), bound, scale, least, priors.flat
    )


def _score(layout: Layout, candidate: Candidate, run: Executor) -> float:
    """The log density of each row given the others, summed, less the experts' optimism."""
    rule = Blend() if layout.settings.rule.local_stage.overlap else Glue()
    tables = [members[0].resolved for members in candidate.tables]
    densities = leave_one_out(layout, rule, candidate.partition, tables, run)
    return float(densities.sum()) - _OPTIMISM * len(candidate.partition)
