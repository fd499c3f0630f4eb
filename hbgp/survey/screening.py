"""A rough posterior over the automatic kernels of one expert, at a tenth of a table's cost."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from hbgp.adaptation.brackets import bracket, log_sum
from hbgp.kernels.automatic import Automatic
from hbgp.nodes import Nodes
from hbgp.priors import Prior
from hbgp.solvers import DenseSolver, Solver
from hbgp.solvers.interpolation import interpolate, thin
from hbgp.solvers.ladder import Ladder, TooFineError

_SCALES, _RATIOS = 8, 16
#: A smooth kernel that needs more sites than this is left to narrower experts.
_MOST_DENSE_SITES = 256
#: A kernel with less of the posterior than this is dropped.
LEAST_WEIGHT = 0.04
#: Compression flatters smooth kernels, so the roughest is judged on this many levels more.
_ROUGH_LEVELS = 2


@dataclass(frozen=True)
class Screened:
    """One kernel's posterior. The nodes are log a, log ratio and the log noise variance."""

    place: int
    solver: Solver
    nodes: Nodes
    log_evidence: float


class Sketch(NamedTuple):
    """What an expert says at some points."""

    mean: np.ndarray
    #: The variance of f given the hyperparameters, over the noise variance.
    leverage: np.ndarray
    #: The variance of the mean over the hyperparameters and kernels.
    wobble: np.ndarray
    noise: np.ndarray


def screen(
    ladder: Ladder, priors: Callable[[int], tuple[Prior, ...]], least: float = LEAST_WEIGHT
) -> list[Screened]:
    """The kernels that have weight, given the priors for each place in `Automatic.CHOICES`."""
    found = []
    for place, solver in affordable(ladder).items():
        found.append(
            Screened(place, solver, *_integrate(solver, priors(place), ladder.noise_floor))
        )
    return [one for one, weight in zip(found, weights(found), strict=True) if weight > least]


def affordable(ladder: Ladder) -> dict[int, Solver]:
    """By its place, the solver of each kernel that can follow the rows' detail quickly."""
    solvers = {}
    for place in range(1, len(Automatic.CHOICES) + 1):
        own = ladder.at_regularity(math.log(place))
        dense = own.kind is DenseSolver
        try:
            level = replace(own, hurried=dense or own.hurried).first_level()
        except TooFineError:
            if dense:
                continue
            raise
        solver = replace(own, hurried=False).solver(level + _ROUGH_LEVELS * (place == 1))
        if not dense or len(solver.sites) <= _MOST_DENSE_SITES:
            solvers[place] = solver
    return solvers


def weights(found: list[Screened]) -> np.ndarray:
    """Each kernel's posterior probability."""
    log_evidence = np.array([one.log_evidence for one in found])
    return np.asarray(np.exp(np.maximum(log_evidence - log_sum(log_evidence), -100.0)))


def sketch(found: list[Screened], x: np.ndarray) -> Sketch:
    """The average over kernels and a few of their nodes, at the sorted `x`."""
    grid = thin(x, max((one.solver.sites.x for one in found), key=len))
    shares, means, leverages, noises = [], [], [], []
    for one, weight in zip(found, weights(found), strict=True):
        count = 16 if one.solver.cheap_paths else 4
        a, ratio, noise = np.exp(one.nodes.spread(count)).T
        mean, leverage = one.solver.moments(a, ratio, grid)
        shares.append(np.full(count, weight / count))
        means.append(mean)
        leverages.append(leverage)
        noises.append(noise)
    share, each = np.concatenate(shares), np.vstack(means)
    mean = share @ each
    return Sketch(
        interpolate(x, grid, mean),
        np.interp(x, grid, share @ np.vstack(leverages)),
        np.interp(x, grid, share @ (each - mean) ** 2),
        np.full(len(x), share @ np.concatenate(noises)),
    )


def _integrate(
    solver: Solver, priors: tuple[Prior, ...], noise_floor: float
) -> tuple[Nodes, float]:
    """Integrate over a and the ratio, with the noise at its best value for each."""
    sites, freedom = solver.sites, solver.freedom
    log_ratio, log_variance, inner = np.empty((3, _SCALES, _RATIOS))
    faint, loud = -math.log(solver.information) - 10, math.log(solver.largest_ratio)
    ratios = np.tile([[faint], [loud]], _SCALES)
    start = np.minimum(ratios + np.array([[5.0], [0.0]]), faint + 30)

    def marginal(_: np.ndarray, log_a: np.ndarray) -> np.ndarray:
        def joint(rows: np.ndarray, log_ratio: np.ndarray) -> np.ndarray:
            log_determinant, quadratic = solver.terms(np.exp(log_a[0, rows]), np.exp(log_ratio))
            log_variance[rows] = noise = np.log(quadratic / freedom + noise_floor**2)
            prior = priors[1].log_density((noise + log_ratio) / 2) + priors[2].log_density(
                noise / 2
            )
            return np.asarray(prior - 0.5 * (log_determinant + freedom * noise) - math.log(2))

        log_ratio[:], masses = bracket(joint, start, ratios, _RATIOS, rounds=3)
        total = log_sum(masses)
        inner[:] = masses - total[:, None]
        return np.asarray(total + priors[0].log_density(log_a))

    median, sd = priors[0].log_moments
    high = max(math.log(sites.finest_scale()), median + sd) if sd > 1 else median + 3 * sd
    scales = np.array([[median - 2.5 * sd], [high]])
    (log_a,), (masses,) = bracket(marginal, scales, scales, _SCALES, rounds=4)
    log_evidence = float(log_sum(masses))
    points = np.column_stack([np.repeat(log_a, _RATIOS), log_ratio.ravel(), log_variance.ravel()])
    shares = np.exp(np.maximum(masses[:, None] + inner - log_evidence, -100.0))
    return Nodes(points, shares.ravel()), log_evidence
