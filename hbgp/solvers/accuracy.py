"""How many sites, and how few nodes, predictions can rest on."""

import warnings

import numpy as np

from hbgp.credible import Mixture
from hbgp.errors import ConvergenceWarning
from hbgp.nodes import Nodes
from hbgp.solvers.base import Scaling, Solver
from hbgp.solvers.batched import Points
from hbgp.solvers.compression import Sites
from hbgp.solvers.ladder import Ladder, TooFineError

#: How far more sites, or more nodes, may move the mean or the sd of f, as a share of that sd.
_SITE_TOLERANCE = 0.02
#: Binned rows converge more slowly than compressed ones.
_BIN_TOLERANCE = 0.07
_NODE_TOLERANCE = 0.025
_DEPTHS = range(1, 7)
_DENSE_DEPTHS, _DENSE_TOLERANCE = 4, 0.03
_PROBES = 24


def conditional(solver: Solver, x: np.ndarray, nodes: Nodes, kernel_scale: float) -> Mixture:
    """f at each sorted x, with a component for each node."""
    a, ratio, variance = Scaling.of([solver], kernel_scale).arguments(nodes.points)
    means, variances = solver.moments(a, ratio, x)
    return Mixture(nodes.weights, means, variance[:, None] * variances)


def predictive_solver(
    ladder: Ladder, level: int, nodes: Nodes, kernel_scale: float, say: float = 1.0
) -> Solver:
    """The solver at the first level from `level` whose predictions the next does not change.

    Errors count by the root of the model's `say` in an average, where they partly cancel.
    """
    if ladder.is_exact(level):
        return ladder.solver(level)
    tolerance = _SITE_TOLERANCE if ladder.sites.members is None else _BIN_TOLERANCE
    arguments = _probes(ladder.sites), nodes.condense(0), kernel_scale
    current = conditional(ladder.solver(level), *arguments)
    while not ladder.is_exact(level):
        try:
            finer = conditional(ladder.solver(level + 1), *arguments)
        except TooFineError:
            message = "predictions are coarser than the data call for; use more experts"
            warnings.warn(message, ConvergenceWarning, 2)
            break
        if say**0.5 * _gap(current, finer) <= tolerance:
            break
        level, current = level + 1, finer
    return ladder.solver(level)


def predictive_nodes(solver: Solver, nodes: Nodes, kernel_scale: float, say: float) -> Nodes:
    """The first condensed nodes whose predictions agree with those from half as many."""
    probes, before = _probes(solver.sites), None
    # With several inputs each node costs a dense factorisation, so the bar is lower.
    dense = isinstance(solver.sites, Points)
    for depth in _DEPTHS[: _DENSE_DEPTHS if dense else None]:
        few = nodes.condense(depth)
        if few is nodes:
            break
        current = conditional(solver, probes, few, kernel_scale)
        # Among few nodes, two depths can agree and both be off, so they must agree better.
        tolerance = _NODE_TOLERANCE * min(2**depth / 16 / say, 1) / say**0.5
        if before is not None:
            changes = gaps(before, current)
            typical = np.sqrt(say * np.mean(changes**2))
            if typical <= _DENSE_TOLERANCE if dense else changes.max() <= tolerance:
                break
        before = current
    return few


def _probes(sites: Sites) -> np.ndarray:
    """Points spread by rank and by position, and a little beyond the data."""
    x = sites.x
    if isinstance(sites, Points):
        return sites.probes(_PROBES)
    if x.ndim == 2:
        return np.asarray(x[np.linspace(0, len(x) - 1, 2 * _PROBES).astype(int)])
    by_rank = x[np.linspace(0, len(x) - 1, _PROBES).astype(int)]
    by_position = x[0] + (x[-1] - x[0]) * np.linspace(0, 1.15, _PROBES)
    return np.unique(np.concatenate([by_rank, by_position]))


def _gap(coarse: Mixture, fine: Mixture) -> float:
    return float(gaps(coarse, fine).max())


def gaps(coarse: Mixture, fine: Mixture) -> np.ndarray:
    """At each point, the larger change in the mean or the sd, as a share of the sd."""
    (mean, variance), (fine_mean, fine_variance) = coarse.moments(), fine.moments()
    sd, fine_sd = np.sqrt(variance), np.sqrt(fine_variance)
    return np.asarray(np.maximum(np.abs(mean - fine_mean), np.abs(sd - fine_sd)) / fine_sd)
