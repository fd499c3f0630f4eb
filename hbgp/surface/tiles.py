"""Experts that predict tile by tile, each tile from a window of its own."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from hbgp.credible import Mixture
from hbgp.kernels.lifted import Radial
from hbgp.nodes import Nodes
from hbgp.parallel import lazy
from hbgp.solvers import DenseSolver
from hbgp.solvers.accuracy import conditional, gaps
from hbgp.solvers.base import Scaling
from hbgp.solvers.batched import BatchedSolver, Points
from hbgp.surface.windows import Windows

#: How far more nodes may move the mean or sd of f, as a share of that sd, in root mean square.
_TOLERANCE = 0.1
_DEEPEST = 3
_PROBES, _REGULARITIES = 16, 3
#: In squared standard errors: the most that a site counts, what it may have, and their excess.
_OUTLIER, _TOLERATED, _ALARM = 16.0, 3.0, 50.0


@dataclass(frozen=True)
class TiledExpert:
    """An expert's posterior of the hyperparameters, condensed once for all its tiles."""

    windows: Windows
    nodes: Nodes
    #: The node of the tile on which the condensation is checked.
    sample: int

    @lazy
    def parts(self) -> list[tuple[float | None, Nodes]]:
        """For each log regularity, a few nodes, whose weights sum to its probability."""
        points, weights = self.nodes.points, self.nodes.weights
        if points.shape[1] == 3:
            return [(None, self._condensed(None, self.nodes, 1.0))]
        parts: list[tuple[float | None, Nodes]] = []
        # Each value needs windows of its own, so a few quantiles stand for them all.
        order = np.argsort(points[:, 3], kind="stable")
        typical = Nodes(points[order, 3], weights[order]).spread(_REGULARITIES)
        for value, count in zip(*np.unique(typical, return_counts=True), strict=True):
            own, say = points[:, 3] == value, count / _REGULARITIES
            given = Nodes(points[own, :3], weights[own] / weights[own].sum())
            few = self._condensed(value, given, say)
            parts.append((value, Nodes(few.points, say * few.weights)))
        return parts

    def solver(self, node: int, regularity: float | None, nodes: Nodes) -> DenseSolver:
        """For one tile's window, whose coarse level suits the mean of `nodes`."""
        cloud, latent = self.windows.cloud, self.windows.cloud.rows.settings.latent
        kernel = cloud.kernel
        kernel = kernel if regularity is None else kernel.with_regularity(np.exp(regularity))
        averaged = isinstance(kernel, Radial) and not (latent and latent.linear_range is None)
        a, amplitude, noise = np.exp(nodes.mean() / nodes.weights.sum())
        ratio = (amplitude / noise) ** 2 * (self._information if latent else 1.0)
        profile = kernel.profile if isinstance(kernel, Radial) and averaged else None
        window = self.windows.with_coarse(node, profile, a, min(ratio, 1e14))
        solver = replace(cloud.ladder(window), kernel=kernel).solver(0)
        assert isinstance(solver, DenseSolver)
        own = int(np.ptp(cloud.tree.spans[node]))
        return _trimmed(solver, nodes, own) if isinstance(solver, BatchedSolver) else solver

    @lazy
    def _information(self) -> float:
        """Of a latent f, in a unit of weight."""
        points = self._own_points
        return self.windows.cloud.ladder(points).solver(0).information / points.weight.sum()

    @property
    def _own_points(self) -> Points:
        cloud = self.windows.cloud
        return cloud.points(np.arange(*cloud.tree.spans[self.sample]))

    def _condensed(self, regularity: float | None, nodes: Nodes, say: float) -> Nodes:
        """The fewest nodes whose predictions more do not change. With many rows, one will do."""
        if len(nodes) == 1:
            return nodes
        x, few = self._own_points.probes(_PROBES), Nodes.equal(nodes.mean()[None])
        solver = self.solver(self.sample, regularity, few)
        before = conditional(solver, x, few, 1.0)
        for depth in range(_DEEPEST + 1):
            more = nodes.condense(depth)
            current = conditional(solver, x, more, 1.0)
            if say * np.mean(gaps(before, current) ** 2) <= _TOLERANCE**2:
                break
            few, before = more, current
        return few


def _trimmed(solver: BatchedSolver, nodes: Nodes, own: int) -> BatchedSolver:
    """End the window where its sites begin to surprise the expert: there f is of another kind.

    The test is a cumulative sum, and no single outlier can trip it.
    """
    a, ratio, variance = Scaling.of([solver]).arguments(nodes.points)
    k, sites = ratio.argmax(), solver.sites
    squares = solver.surprises(a[k], ratio[k], own) ** 2 / variance[k]
    walk = np.r_[0.0, np.cumsum(np.minimum(squares, _OUTLIER) - _TOLERATED)]
    alarms = walk - np.minimum.accumulate(walk) > _ALARM
    if not alarms.any():
        return solver
    kept = slice(own + walk[: alarms.argmax()].argmin())
    window = replace(sites, x=sites.x[kept], y=sites.y[kept], weight=sites.weight[kept])
    return replace(solver, sites=window)


@dataclass(frozen=True)
class Tile:
    """An `aggregation.base.Local`. Its window is factorised afresh each time, to bound memory."""

    expert: TiledExpert
    node: int

    @property
    def condensed(self) -> Nodes:
        parts = [nodes for _, nodes in self.expert.parts]
        return Nodes(np.vstack([p.points for p in parts]), np.hstack([p.weights for p in parts]))

    def marginal(self, x: np.ndarray) -> Mixture:
        parts = [conditional(solver, x, nodes, 1.0) for solver, nodes in self._solvers()]
        means, variances = (np.vstack([vars(p)[k] for p in parts]) for k in ("means", "variances"))
        return Mixture(self.condensed.weights, means, variances)

    def roots(self, x: np.ndarray, anchors: np.ndarray) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        """For each condensed node, the mean and the root of `DenseSolver.mean_and_root`."""
        for solver, nodes in self._solvers():
            for a, ratio, variance in Scaling.of([solver]).arguments(nodes.points).T:
                mean, root = solver.mean_and_root(a, ratio, x, anchors)
                yield mean, np.sqrt(variance) * root

    def _solvers(self) -> Iterator[tuple[DenseSolver, Nodes]]:
        for regularity, nodes in self.expert.parts:
            yield self.expert.solver(self.node, regularity, nodes), nodes
