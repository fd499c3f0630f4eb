"""Rules whose draw is ``Σ u_k mean_k + v_k (f_k - mean_k)``, with weights u that sum to 1."""

from abc import abstractmethod
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import Any, ClassVar, NamedTuple

import numpy as np

from hbgp.aggregation.base import Joined, Local, LocalStage, Rule, noise_variances
from hbgp.boxes import Boxes
from hbgp.credible import Mixture
from hbgp.errors import require_positive
from hbgp.partitions import Partition, first_coordinate

_NEEDS_CELLS = "it weights each expert by the position of its cell"
NEEDS_WHOLE_RANGE = "it averages experts that must each have seen the whole range of x"
_MOST_COMPONENTS, _FEW_COMPONENTS = 256, 32
#: With several inputs, a blended expert fades out across its halo, but within these shares of
#: its cell's width.
_LEAST_FADE, _FADE = 0.01, 0.25
#: A tree's experts share their rows, so their errors are large or small together. Each path's
#: distance from the mean is multiplied by one of these, whose mean square is 1.
_COMMON_SCALES = np.array([1.0, 1.6]) / np.sqrt((1 + 1.6**2) / 2)


class _Share(NamedTuple):
    """One expert's part in some of the points."""

    expert: Local
    #: A slice along one input, or indices.
    where: Any
    marginal: Mixture
    mean: np.ndarray
    u: np.ndarray
    #: In a tree, how far the mean is from the joined one. Their spread counts as uncertainty.
    dissent: np.ndarray

    def within(self, run: slice) -> tuple[Any, Any]:
        """Which of its own points lie in a run of all points, and where in that run."""
        if not isinstance(self.where, slice):
            return slice(None), self.where
        return slice(run.start - self.where.start, run.stop - self.where.start), slice(None)


@dataclass(frozen=True)
class Weighted(Rule):
    """A rule that needs only to say what u is, and v if that is not u."""

    @abstractmethod
    def log_weight(
        self, partition: Partition | Boxes, k: int, x: np.ndarray, variance: np.ndarray
    ) -> np.ndarray:
        """The log of expert k's u within its reach, up to a factor common to all experts."""

    def spread(self, u: np.ndarray) -> np.ndarray:
        """v, given u."""
        return u

    def join(self, partition: Partition, experts: Sequence[Local], x: np.ndarray) -> Joined:
        shares = self._shares(partition, experts, x)
        tree = partition.shares is not None and len(partition) > 1
        scales = _COMMON_SCALES if tree else np.ones(1)

        def marginals(noise: np.ndarray) -> Iterator[Mixture]:
            if isinstance(partition, Boxes):
                yield self._convolve(shares, slice(0, len(x)), noise, scales, _FEW_COMPONENTS)
                return
            ends = np.array([(share.where.start, share.where.stop) for share in shares])
            for start, stop in pairwise(np.unique(ends)):
                active = [
                    shares[i] for i in np.flatnonzero((ends[:, 0] <= start) & (stop <= ends[:, 1]))
                ]
                yield self._convolve(active, slice(start, stop), noise, scales, _MOST_COMPONENTS)

        def sample(count: int, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
            paths, noise = np.zeros((2, count, len(x)))
            scale = rng.choice(scales, (count, 1))
            for expert, where, _, mean, u, dissent in shares:
                local, local_noise = expert.paths(x[where], count, rng)
                if dissent.any():
                    local = local + rng.standard_normal((count, 1)) * dissent
                paths[:, where] += u * mean + scale * self.spread(u) * (local - mean)
                noise[:, where] += u * local_noise
            return paths, noise

        return Joined(marginals, sample)

    def _shares(
        self, partition: Partition | Boxes, experts: Sequence[Local], x: np.ndarray
    ) -> list[_Share]:
        boxed, members = isinstance(partition, Boxes), self.members(partition, x)

        def share(k: int, where: Any) -> _Share:
            marginal = experts[k].marginal(x[where])
            mean, variance = marginal.moments()
            own = x[where] if boxed else first_coordinate(x[where])
            log_u = self.log_weight(partition, k, own, variance)
            return _Share(experts[k], where, marginal, mean, log_u, 0 * mean)

        spread = partition.map if isinstance(partition, Boxes) else map
        shares, log_total = [*spread(share, members, members.values())], np.full(len(x), -np.inf)
        for one in shares:
            log_total[one.where] = np.logaddexp(log_total[one.where], one.u)
        shares = [one._replace(u=np.exp(one.u - log_total[one.where])) for one in shares]
        if partition.shares is None:
            return shares
        joined = np.zeros(len(x))
        for one in shares:
            joined[one.where] += one.u * one.mean
        return [one._replace(dissent=one.mean - joined[one.where]) for one in shares]

    def _convolve(
        self, shares: list[_Share], run: slice, noise: np.ndarray, scales: np.ndarray, most: int
    ) -> Mixture:
        """The law of the weighted sum of independent mixtures, on a run of the points.

        All combinations of components would be too many. The experts' components, which come in
        random order, are laid side by side instead, and the result is scaled to the exact mean
        and variance. For one expert, or for plug-in experts, that is exact.
        """
        steps = [np.cumsum(share.marginal.weights)[:-1] for share in shares]
        edges = np.unique(np.round(np.concatenate([[0.0, 1.0], *steps]), 12))
        most = max(most, *(len(step) + 1 for step in steps))
        if len(edges) > most + 1:
            edges = np.linspace(0, 1, most + 1)
        weights, middles = np.diff(edges), (edges[1:] + edges[:-1]) / 2
        offsets, variances, noises = np.zeros((3, len(weights), run.stop - run.start))
        (mean, variance), noisy = np.zeros((2, run.stop - run.start)), noise.any()
        for share, step in zip(shares, steps, strict=True):
            part, into = share.within(run)
            u, v = share.u[part], self.spread(share.u[part])
            offset = v * (share.marginal.means[:, part] - share.mean[part])
            within = v**2 * (share.marginal.variances[:, part] + share.dissent[part] ** 2)
            chosen = np.searchsorted(step, middles)
            offsets[:, into] += offset[chosen]
            variances[:, into] += within[chosen]
            mean[into] += u * share.mean[part]
            variance[into] += share.marginal.weights @ (within + offset**2)
            if noisy:
                own = u * noise[run][into] * noise_variances(share.expert.condensed)
                noises[:, into] += own[chosen]
                variance[into] += share.marginal.weights @ own
        offsets -= weights @ offsets
        correction = variance / (weights @ (variances + noises + offsets**2))
        return Mixture(
            np.tile(weights / len(scales), len(scales)),
            mean + np.sqrt(correction) * np.vstack([scale * offsets for scale in scales]),
            correction * np.vstack([scale**2 * variances + noises for scale in scales]),
        )


def _fade(boxes: Boxes, k: int) -> float:
    """A wide cell beside dense ones sees only their edge, and must have no say beyond it."""
    return float(np.clip(boxes.halo(k), _LEAST_FADE * boxes.widths[k], _FADE * boxes.widths[k]))


def _log_fade(t: np.ndarray) -> np.ndarray:
    """A weight that rises from 0 to 1 as t does, with a smooth root."""
    return np.asarray(2 * np.log(np.sin(np.pi / 2 * t * t * (3 - 2 * t)) + 1e-100))


@dataclass(frozen=True)
class Blend(Weighted):
    """Overlapping experts, faded smoothly into one another between their centres.

    With ``v = sqrt(u)``, the variance is the weighted mean of the experts' and does not dip at
    the seams.
    """

    local_stage: ClassVar[LocalStage] = LocalStage(overlap=True)
    partitions: ClassVar[tuple[str, ...]] = ("equal_count", "equal_width")
    partition_reason: ClassVar[str] = _NEEDS_CELLS

    def reach(self, partition: Partition) -> np.ndarray:
        return partition.windows(overlap=True)

    def margin(self, boxes: Boxes) -> np.ndarray:
        return _FADE * boxes.widths

    def members(self, partition: Partition | Boxes, x: np.ndarray) -> dict[int, Any]:
        found = super().members(partition, x)
        if not isinstance(partition, Boxes):
            return found
        near = {k: at[partition.outside(k, x[at]) < _fade(partition, k)] for k, at in found.items()}
        return {k: points for k, points in near.items() if len(points)}

    def log_weight(
        self, partition: Partition | Boxes, k: int, x: np.ndarray, variance: np.ndarray
    ) -> np.ndarray:
        if isinstance(partition, Boxes):
            return _log_fade(np.maximum(1 - partition.outside(k, x) / _fade(partition, k), 0.0))
        knots = np.insert(partition.windows(overlap=True)[k], 1, partition.centers[k])
        inner = np.isfinite(knots)
        t = np.interp(x, knots[inner], np.array([0.0, 1.0, 0.0])[inner])
        log_share = 0.0 if partition.shares is None else np.log(partition.shares[k])
        return np.asarray(log_share + _log_fade(t))

    def spread(self, u: np.ndarray) -> np.ndarray:
        return np.sqrt(u)


@dataclass(frozen=True)
class Glue(Weighted):
    """Each expert on its own cell. Paths jump at the borders."""

    partitions: ClassVar[tuple[str, ...]] = ("equal_width", "equal_count")
    partition_reason: ClassVar[str] = _NEEDS_CELLS

    def reach(self, partition: Partition) -> np.ndarray:
        return partition.windows(overlap=False)

    def margin(self, boxes: Boxes) -> np.ndarray:
        return np.zeros(len(boxes))

    def log_weight(
        self, partition: Partition | Boxes, k: int, x: np.ndarray, variance: np.ndarray
    ) -> np.ndarray:
        return np.zeros(len(x))


@dataclass(frozen=True)
class Exponential(Weighted):
    """Weights ``exp(-rho d²) / variance``, at d cell widths from the expert's centre."""

    rho: float = 1.0
    partitions: ClassVar[tuple[str, ...]] = ("equal_width", "equal_count")
    partition_reason: ClassVar[str] = _NEEDS_CELLS

    def __post_init__(self) -> None:
        require_positive("Exponential: rho", self.rho)

    def reach(self, partition: Partition) -> np.ndarray:
        # This far out the weight is down by exp(-60), more than any variance can make up.
        cells = partition.cells
        reach = cells + np.diff(cells) * np.sqrt(60 / self.rho) * [-1, 1]
        reach[reach[:, 0] <= cells[0, 0], 0] = -np.inf
        reach[reach[:, 1] >= cells[-1, 1], 1] = np.inf
        return np.asarray(reach)

    def log_weight(
        self, partition: Partition | Boxes, k: int, x: np.ndarray, variance: np.ndarray
    ) -> np.ndarray:
        if isinstance(partition, Boxes):
            return np.asarray(-self.rho * partition.squared_offset(k, x) - np.log(variance))
        offset = (x - partition.centers[k]) / np.diff(partition.cells[k])
        return np.asarray(-self.rho * offset**2 - np.log(variance))


@dataclass(frozen=True)
class InverseVariance(Weighted):
    """Weights ``1 / variance``. An expert that is wrongly sure of itself far away dominates."""

    partitions: ClassVar[tuple[str, ...]] = ("equal_width", "equal_count", "random")

    def log_weight(
        self, partition: Partition | Boxes, k: int, x: np.ndarray, variance: np.ndarray
    ) -> np.ndarray:
        return -np.log(variance)


@dataclass(frozen=True)
class Naive(Weighted):
    """The plain average of one draw from each expert. It counts the prior m times."""

    partitions: ClassVar[tuple[str, ...]] = ("random",)
    partition_reason: ClassVar[str] = NEEDS_WHOLE_RANGE

    def log_weight(
        self, partition: Partition | Boxes, k: int, x: np.ndarray, variance: np.ndarray
    ) -> np.ndarray:
        return np.zeros(len(x))


@dataclass(frozen=True)
class Consensus(Naive):
    """The average of draws from experts whose kernel is multiplied by m."""

    local_stage: ClassVar[LocalStage] = LocalStage(widened=True)
