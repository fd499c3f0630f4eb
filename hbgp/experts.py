"""One expert's posterior of f, given what it learned of its hyperparameters."""

import warnings
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from hbgp.adaptation.schemes import Adapted
from hbgp.aggregation.base import noise_variances
from hbgp.credible import Mixture
from hbgp.errors import ConvergenceWarning, InputError
from hbgp.evidence.exact import Scaling
from hbgp.nodes import Nodes
from hbgp.solvers import DenseSolver, Solver
from hbgp.solvers.ladder import Ladder, TooFineError

#: How far more sites, or more nodes, may move the mean or the sd of f, as a share of that sd.
_SITE_TOLERANCE = 0.02
_NODE_TOLERANCE = 0.025
_DEPTHS = range(1, 7)
_PROBES = 24
#: Beyond this many paths, each draw of the hyperparameters serves for several.
_MOST_DISTINCT = 255
_REPEATS = 8


@dataclass(frozen=True)
class Expert:
    """A local GP. It takes x measured from the smallest observed x, and gives centred y."""

    ladder: Ladder
    #: The level at which the evidence was accurate; predictions may need a finer one.
    level: int
    kernel_scale: float
    adapted: Adapted

    @cached_property
    def solver(self) -> Solver:
        """The solver at the first level whose predictions a finer level does not change."""
        ladder, level = self.ladder, self.level
        typical = self.adapted.nodes.condense(0)
        if not ladder.is_exact(level):
            current = self.conditional(ladder.solver(level), self._probes, typical)
        while not ladder.is_exact(level):
            try:
                finer = self.conditional(ladder.solver(level + 1), self._probes, typical)
            except TooFineError:
                message = "predictions are coarser than the data call for; use more experts"
                warnings.warn(message, ConvergenceWarning, 2)
                break
            if _gap(current, finer) <= _SITE_TOLERANCE:
                break
            level, current = level + 1, finer
        return ladder.solver(level)

    @cached_property
    def condensed(self) -> Nodes:
        """The first condensed nodes whose predictions agree with those from half as many."""
        nodes, before = self.adapted.nodes, None
        for depth in _DEPTHS:
            few = nodes.condense(depth)
            if few is nodes:
                break
            current = self.conditional(self.solver, self._probes, few)
            # Among few nodes, two depths can agree and both be off, so they must agree better.
            if before is not None and _gap(before, current) <= _NODE_TOLERANCE * min(
                2**depth / 16, 1
            ):
                break
            before = current
        # Aggregation lays different experts' nodes side by side, so their order must be unrelated.
        order = np.random.default_rng(nodes.points[0].view(np.uint64)).permutation(len(few))
        return Nodes(few.points[order], few.weights[order])

    def marginal(self, x: np.ndarray, nodes: Nodes | None = None) -> Mixture:
        return self.conditional(self.solver, x, self.condensed if nodes is None else nodes)

    def prior(self, x: np.ndarray, nodes: Nodes) -> Mixture:
        a, amplitude, _ = np.exp(nodes.points.T[:, :, None])
        variances = self.kernel_scale * amplitude**2 * self.ladder.kernel.cov(x, x, a)
        return Mixture(nodes.weights, np.zeros(variances.shape), variances)

    def paths(
        self, x: np.ndarray, count: int, rng: np.random.Generator
    ) -> tuple[np.ndarray, np.ndarray]:
        source = self.adapted.nodes if self.solver.cheap_paths else self.condensed
        repeats = 1 if count <= _MOST_DISTINCT else _REPEATS
        nodes = Nodes.equal(source.resample(-(-count // repeats), rng))
        a, ratio, variance = self._arguments(self.solver, nodes)
        paths = self.solver.paths(a, ratio, np.sqrt(variance), x, repeats, rng)
        return paths.reshape(-1, len(x))[:count], np.resize(noise_variances(nodes), (count, 1))

    def gaussian(self, x: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        solver = DenseSolver(self.solver.kernel, self.solver.sites, self.solver.constant)
        if len(solver.sites) > solver.capacity:
            raise InputError("an expert is too large for a full covariance; use more experts")
        (a,), (ratio,), (variance,) = self._arguments(solver, self.condensed)
        mean, root = solver.mean_and_root(a, ratio, x)
        return mean, np.sqrt(variance) * root

    def conditional(self, solver: Solver, x: np.ndarray, nodes: Nodes) -> Mixture:
        """f at each x and node, from a solver of any level."""
        a, ratio, variance = self._arguments(solver, nodes)
        means, variances = solver.moments(a, ratio, x)
        return Mixture(nodes.weights, means, variance[:, None] * variances)

    def _arguments(self, solver: Solver, nodes: Nodes) -> np.ndarray:
        return Scaling.of([solver], self.kernel_scale).arguments(nodes.points)

    @cached_property
    def _probes(self) -> np.ndarray:
        """Points spread by rank and by position, and a little beyond the data."""
        x = self.ladder.sites.x
        by_rank = x[np.linspace(0, len(x) - 1, _PROBES).astype(int)]
        by_position = x[0] + (x[-1] - x[0]) * np.linspace(0, 1.15, _PROBES)
        return np.unique(np.concatenate([by_rank, by_position]))


def _gap(coarse: Mixture, fine: Mixture) -> float:
    (mean, variance), (fine_mean, fine_variance) = coarse.moments(), fine.moments()
    sd, fine_sd = np.sqrt(variance), np.sqrt(fine_variance)
    gap = np.maximum(np.abs(mean - fine_mean), np.abs(sd - fine_sd))
    return float(np.max(gap / fine_sd))
