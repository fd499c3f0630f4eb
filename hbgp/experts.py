"""One expert's posterior of f, given what it learned. Each kind is an `aggregation.base.Local`.

They take x measured from the smallest observed x, and give f less the centre of y.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from hbgp.adaptation.schemes import Adapted, LatentDraws
from hbgp.aggregation.base import Local, noise_variances
from hbgp.credible import Mixture
from hbgp.errors import InputError
from hbgp.kernels import Automatic
from hbgp.nodes import Nodes
from hbgp.parallel import lazy
from hbgp.solvers import DenseSolver, Solver
from hbgp.solvers.accuracy import conditional, predictive_nodes, predictive_solver
from hbgp.solvers.base import Scaling
from hbgp.solvers.compression import Sites
from hbgp.solvers.ladder import Ladder
from hbgp.solvers.laplace import LEVEL_SD

#: Beyond this many paths, each draw of the hyperparameters serves for several.
_MOST_DISTINCT = 255
_REPEATS = 8
#: Sampled curves are conditioned on in groups of similar hyperparameters, at most this many.
_GROUPS = 64


def expert_for(
    ladder: Ladder, level: int, kernel_scale: float, adapted: Adapted, say: float
) -> Local:
    """The kind of expert that suits what was learned. `say` is its weight in any average."""
    nodes, latent = adapted.nodes, adapted.latent
    if nodes.points.shape[1] == 3:
        if latent is None:
            return Expert(ladder, level, kernel_scale, nodes, say)
        return SampledExpert(ladder, kernel_scale, nodes, latent)
    members, weights = [], []
    for value in np.unique(nodes.points[:, 3]):
        rows = nodes.points[:, 3] == value
        weights.append(nodes.weights[rows].sum())
        part = replace(
            adapted,
            nodes=Nodes(nodes.points[rows, :3], nodes.weights[rows] / weights[-1]),
            latent=latent and latent._replace(values=latent.values[rows]),
        )
        own = ladder.at_regularity(value)
        # The automatic kernels have different solvers, whose levels do not compare.
        start = own.first_level() if isinstance(ladder.kernel, Automatic) else level
        members.append(expert_for(own, start, kernel_scale, part, say * weights[-1]))
    return members[0] if len(members) == 1 else AveragedExpert(members, np.array(weights))


@dataclass(frozen=True)
class Expert:
    """f is Gaussian given the hyperparameters: exactly, or by Laplace's approximation."""

    ladder: Ladder
    #: The level at which the evidence was accurate; predictions may need a finer one.
    level: int
    kernel_scale: float
    nodes: Nodes
    say: float

    @lazy
    def solver(self) -> Solver:
        return predictive_solver(self.ladder, self.level, self.nodes, self.kernel_scale, self.say)

    @lazy
    def condensed(self) -> Nodes:
        few = predictive_nodes(self.solver, self.nodes, self.kernel_scale, self.say)
        order = _shuffle(few)
        return Nodes(few.points[order], few.weights[order])

    @property
    def knots(self) -> np.ndarray:
        return self.solver.sites.x

    def marginal(self, x: np.ndarray, nodes: Nodes | None = None) -> Mixture:
        nodes = self.condensed if nodes is None else nodes
        return conditional(self.solver, x, nodes, self.kernel_scale)

    def prior(self, x: np.ndarray, nodes: Nodes) -> Mixture:
        cov, pairs = self.ladder.kernel.cov, np.exp(nodes.points[:, :2])
        variances = self.kernel_scale * np.array([sd**2 * cov(x, x, a) for a, sd in pairs])
        return Mixture(nodes.weights, np.zeros(variances.shape), variances)

    def paths(
        self, x: np.ndarray, count: int, rng: np.random.Generator
    ) -> tuple[np.ndarray, np.ndarray]:
        source = self.nodes if self.solver.cheap_paths else self.condensed
        repeats = 1 if count <= _MOST_DISTINCT else _REPEATS
        nodes = Nodes.equal(source.resample(-(-count // repeats), rng))
        a, ratio, variance = Scaling.of([self.solver], self.kernel_scale).arguments(nodes.points)
        paths = self.solver.paths(a, ratio, np.sqrt(variance), x, repeats, rng)
        return paths.reshape(-1, len(x))[:count], np.resize(noise_variances(nodes), (count, 1))

    def gaussian(self, x: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        solver = self.solver
        if not isinstance(solver, DenseSolver):
            solver = DenseSolver(solver.kernel, solver.sites, solver.constant)
        if len(solver.sites) > solver.capacity:
            raise InputError("an expert is too large for a full covariance; use more experts")
        scaling = Scaling.of([solver], self.kernel_scale)
        (a,), (ratio,), (variance,) = scaling.arguments(self.condensed.points)
        mean, root = solver.mean_and_root(a, ratio, x)
        return mean, np.sqrt(variance) * root


@dataclass(frozen=True)
class SampledExpert:
    """NUTS sampled f at the sites. Elsewhere it is Gaussian given each draw."""

    ladder: Ladder
    kernel_scale: float
    condensed: Nodes
    draws: LatentDraws

    @property
    def knots(self) -> np.ndarray:
        return self.draws.x

    def marginal(self, x: np.ndarray) -> Mixture:
        means, variances = np.empty((2, len(self.condensed), len(x)))
        for rows, solver, a, ratio in self._groups(np.arange(len(means))):
            means[rows], variances[rows], _ = solver.conditioner(a, ratio)(x)
        return Mixture(self.condensed.weights, means + self.draws.center, variances)

    def paths(
        self, x: np.ndarray, count: int, rng: np.random.Generator
    ) -> tuple[np.ndarray, np.ndarray]:
        paths = np.empty((count, len(x)))
        chosen = np.resize(rng.permutation(len(self.condensed)), count)
        for rows, solver, a, ratio in self._groups(chosen):
            means, root = solver.mean_and_root(a, ratio, x)
            paths[rows] = means + rng.standard_normal((len(rows), len(root))) @ root
        return paths + self.draws.center, np.zeros((count, 1))

    @lazy
    def _labels(self) -> np.ndarray:
        depth = min(len(self.condensed) // 30, _GROUPS).bit_length() - 1
        return self.condensed.labels(max(depth, 2), tilt=1.0)

    def _groups(self, chosen: np.ndarray) -> Iterator[tuple[np.ndarray, DenseSolver, float, float]]:
        """For each group: its places in `chosen`, a solver for those draws, and its a and ratio."""
        ladder, draws = self.ladder, self.draws
        for label in np.unique(self._labels[chosen]):
            rows = np.flatnonzero(self._labels[chosen] == label)
            a, amplitude, _ = np.exp(self.condensed.points[self._labels == label].mean(axis=0))
            sites = Sites(draws.x, draws.precision, draws.values[chosen[rows]], 0.0, len(draws.x))
            solver = DenseSolver(ladder.kernel, sites, ladder.constant, LEVEL_SD**-2)
            yield rows, solver, a, self.kernel_scale * amplitude**2


@dataclass(frozen=True)
class AveragedExpert:
    """A mixture of experts on the same rows, one for each value of the regularity."""

    members: list[Local]
    weights: np.ndarray

    @lazy
    def condensed(self) -> Nodes:
        return Nodes(self._nodes.points[self._order], self._nodes.weights[self._order])

    @property
    def knots(self) -> np.ndarray:
        return np.concatenate([member.knots for member in self.members])

    def marginal(self, x: np.ndarray) -> Mixture:
        parts = [member.marginal(x) for member in self.members]
        means = np.vstack([part.means for part in parts])[self._order]
        variances = np.vstack([part.variances for part in parts])[self._order]
        return Mixture(self.condensed.weights, means, variances)

    def paths(
        self, x: np.ndarray, count: int, rng: np.random.Generator
    ) -> tuple[np.ndarray, np.ndarray]:
        paths, noise = np.empty((count, len(x))), np.empty((count, 1))
        source = Nodes(np.arange(len(self.members)), self.weights).resample(count, rng)
        for k in np.unique(source):
            paths[source == k], noise[source == k] = self.members[k].paths(x, sum(source == k), rng)
        return paths, noise

    @lazy
    def _nodes(self) -> Nodes:
        parts = [member.condensed for member in self.members]
        weights = [weight * part.weights for weight, part in zip(self.weights, parts, strict=True)]
        return Nodes(np.vstack([part.points for part in parts]), np.concatenate(weights))

    @lazy
    def _order(self) -> np.ndarray:
        return _shuffle(self._nodes)


def _shuffle(nodes: Nodes) -> np.ndarray:
    # Aggregation lays different experts' nodes side by side, so their order must be unrelated.
    return np.random.default_rng(nodes.points[0].copy().view(np.uint64)).permutation(len(nodes))
