"""Making the table and the compression fine enough, judged by the exact evidence."""

from dataclasses import dataclass

import numpy as np

from hbgp.adaptation.tabulation import Tabulated, tabulate
from hbgp.evidence.exact import Evidence
from hbgp.nodes import Nodes
from hbgp.priors import Prior
from hbgp.solvers.ladder import Ladder

#: In nats. The total variation between the true and the tabulated posterior is about 0.4 of it.
_TOLERANCE = 0.02
_CHECKS = 16
_CHECKS_AT_THE_TOP = 5
_TIGHTENINGS = 3


@dataclass(frozen=True)
class Resolved:
    """The checked posterior of the hyperparameters of one expert, or of several that share them."""

    ladders: tuple[Ladder, ...]
    level: int
    #: None when every hyperparameter is fixed.
    tabulated: Tabulated | None
    quadrature: Nodes
    evidence_error: float


def resolve(
    ladders: tuple[Ladder, ...], priors: tuple[Prior, ...], kernel_scale: float, level: int
) -> Resolved:
    """Refine from `level` until, at draws from the table's posterior, the evidence is right.

    Right means that it differs from the exact evidence at the next finer level by little more
    than a constant, which is all that the posterior depends on.
    """
    if all(prior.fixed for prior in priors):
        point = np.array([[prior.low for prior in priors]])
        return Resolved(ladders, level, None, Nodes.equal(point), 0.0)

    def evidence(level: int) -> Evidence:
        solvers = tuple(ladder.solver(level) for ladder in ladders)
        return Evidence(solvers, ladders[0].noise_floor, kernel_scale)

    def is_exact(level: int) -> bool:
        return all(ladder.is_exact(level) for ladder in ladders)

    # A search for the maximum needs the evidence only near the top, but its slope there too.
    searching = all(prior.distribution is None for prior in priors)
    tolerance = _TOLERANCE / (10 if searching else 2)
    tightenings, rng = 0, np.random.default_rng(0)
    while True:
        tabulated = tabulate(evidence(level), priors, tolerance / 16**tightenings)
        quadrature = tabulated.posterior.nodes(tabulated.intervals)
        table = tabulated.posterior.table
        points = quadrature.resample(_CHECKS * (3 if searching else 1), rng)
        if searching:
            points = points[np.argsort(table.log_evidence(points))[-_CHECKS_AT_THE_TOP:]]
        finer = evidence(level + (not is_exact(level)))(points)
        error = float(np.std(table.log_evidence(points) - finer))
        if error <= _TOLERANCE:
            break
        start, current = level, evidence(level)(points)
        while not is_exact(level) and np.std(current - finer) > _TOLERANCE / 2:
            level += 1
            current, finer = finer, evidence(level + (not is_exact(level)))(points)
        if level == start:
            tightenings += 1
            if tightenings == _TIGHTENINGS:
                break
    return Resolved(ladders, level, tabulated, quadrature, error)
