"""Making the table and the compression fine enough, judged by the exact evidence."""

import math
from dataclasses import dataclass

import numpy as np

from hbgp.adaptation.maximisation import maximise
from hbgp.adaptation.tabulation import Tabulated, tabulate
from hbgp.evidence.exact import Evidence
from hbgp.nodes import Nodes
from hbgp.priors import Prior
from hbgp.solvers import DenseSolver
from hbgp.solvers.ladder import Ladder, TooFineError

#: In nats. The total variation between the true and the tabulated posterior is about 0.4 of it.
_TOLERANCE = 0.02
#: What a constant error counts for, when it counts. Most of it is then corrected.
_OFFSET = 0.05
_CHECKS, _FEW_CHECKS = 16, 4
_CHECKS_AT_THE_TOP = 5
_TIGHTENINGS = 3


@dataclass(frozen=True)
class Resolved:
    """The checked posterior of the hyperparameters of one expert, or of several that share them."""

    ladders: tuple[Ladder, ...]
    priors: tuple[Prior, ...]
    kernel_scale: float
    level: int
    #: None when every hyperparameter is fixed.
    tabulated: Tabulated | None
    quadrature: Nodes
    evidence_error: float
    #: Integrated over the priors, or maximised if they are flat. Accurate only given a `rival`.
    log_evidence: float


def resolve(
    ladders: tuple[Ladder, ...],
    priors: tuple[Prior, ...],
    kernel_scale: float,
    rival: float | None = None,
) -> Resolved:
    """Refine until, at draws from the table's posterior, the evidence is right.

    Right means that it differs from the exact evidence at the next finer level by little more
    than a constant, which is all that the posterior depends on. To be weighed against a `rival`
    log evidence, the constant must be small too, unless this one is plainly below it.
    """
    first = level = max(ladder.first_level() for ladder in ladders)
    fixed = all(prior.fixed for prior in priors)
    point = Nodes.equal(np.array([[prior.low for prior in priors]]))
    if fixed and rival is None:
        return Resolved(ladders, priors, kernel_scale, level, None, point, 0.0, math.nan)

    def evidence(level: int) -> Evidence:
        solvers = tuple(ladder.solver(level) for ladder in ladders)
        return Evidence(solvers, ladders[0].noise_floor, kernel_scale)

    def following(level: int) -> int:
        """The next level, or this one if it is exact, or is a refinement that none can follow."""
        try:
            if all(ladder.is_exact(level) for ladder in ladders):
                return level
            evidence(level + 1)
        except TooFineError:
            if level == first or ladders[0].hurried:
                raise
            return level
        return level + 1

    def size(errors: np.ndarray) -> float:
        return float(max(errors.std(), 0.0 if rival is None else _OFFSET * abs(errors.mean())))

    # A search for the maximum needs the evidence only near the top, but its slope there too.
    searching = all(prior.distribution is None for prior in priors)
    tolerance = _TOLERANCE / (10 if searching else 2)
    # Binned rows converge more slowly than compressed ones.
    allowed = _TOLERANCE * (1 if ladders[0].sites.members is None else 2.4)
    tightenings, unchecked, rng = 0, 0.0, np.random.default_rng(0)
    while True:
        if fixed:
            tabulated, quadrature, points = None, point, point.points
            tabled = evidence(level)(points)
            log_evidence = tabled[0]
        else:
            thrifty = not tightenings and ladders[0].solver(level).costly_entries
            tabulated = tabulate(evidence(level), priors, tolerance / 16**tightenings, thrifty)
            quadrature, log_evidence = tabulated.posterior.nodes(tabulated.intervals)
            table = tabulated.posterior.table
            checks = _FEW_CHECKS if ladders[0].solver(level).costly_scales else _CHECKS
            points = quadrature.resample(3 * _CHECKS if searching else checks, rng)
            if searching:
                points = points[np.argsort(table.log_evidence(points))[-_CHECKS_AT_THE_TOP:]]
                if rival is not None:
                    log_evidence = table.log_evidence(maximise(tabulated)[None])[0]
            tabled = table.log_evidence(points)
        finer = evidence(following(level))(points)
        error, log_evidence = size(finer - tabled), float(log_evidence + np.mean(finer - tabled))
        if error <= allowed or (rival is not None and log_evidence + error / _OFFSET < rival):
            break
        start, current = level, evidence(level)(points)
        while (change := size(finer - current)) > allowed / 2:
            level += 1
            capped = following(level) == level and not all(one.is_exact(level) for one in ladders)
            unchecked = change / 2 if capped else 0.0  # errors at least halve with each level
            if ladders[0].kind is DenseSolver:
                break  # a table here costs less than a check above, and may rule these points out
            current, finer = finer, evidence(following(level))(points)
        if level == start:
            tightenings += 1
            if tightenings == _TIGHTENINGS:
                break
    return Resolved(
        ladders,
        priors,
        kernel_scale,
        level,
        tabulated,
        quadrature,
        max(error, unchecked),
        log_evidence,
    )
