"""Rules whose draw is ``Σ u_k mean_k + v_k (f_k - mean_k)``, with weights u that sum to 1."""

from abc import abstractmethod
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import ClassVar, NamedTuple

import numpy as np

from hbgp.aggregation.base import Joined, Local, LocalStage, Rule, noise_variances
from hbgp.credible import Mixture
from hbgp.errors import require_positive
from hbgp.partitions import Partition, first_coordinate

_NEEDS_CELLS = "it weights each expert by the position of its cell"
NEEDS_WHOLE_RANGE = "it averages experts that must each have seen the whole range of x"
_MOST_COMPONENTS = 256
#: A tree's experts share their rows, so their errors are large or small together. Each path's
#: distance from the mean is multiplied by one of these, whose mean square is 1.
_COMMON_SCALES = np.array([1.0, 1.6]) / np.sqrt((1 + 1.6**2) / 2)


class _Share(NamedTuple):
    """One expert's part in the points from `start` to `stop`."""

    expert: Local
    start: int
    stop: int
    marginal: Mixture
    mean: np.ndarray
    u: np.ndarray
    #: In a tree, how far the mean is from the joined one. Their spread counts as uncertainty.
    dissent: np.ndarray


@dataclass(frozen=True)
class Weighted(Rule):
    """A rule that needs only to say what u is, and v if that is not u."""

    @abstractmethod
    def log_weight(
        self, partition: Partition, k: int, x: np.ndarray, variance: np.ndarray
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
            ends = np.array([(share.start, share.stop) for share in shares])
            for start, stop in pairwise(np.unique(ends)):
                active = np.flatnonzero((ends[:, 0] <= start) & (stop <= ends[:, 1])).tolist()
                yield self._convolve([shares[i] for i in active], start, stop, noise, scales)

        def sample(count: int, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
            paths, noise = np.zeros((2, count, len(x)))
            scale = rng.choice(scales, (count, 1))
            for expert, start, stop, _, mean, u, dissent in shares:
                local, local_noise = expert.paths(x[start:stop], count, rng)
                if dissent.any():
                    local = local + rng.standard_normal((count, 1)) * dissent
                paths[:, start:stop] += u * mean + scale * self.spread(u) * (local - mean)
                noise[:, start:stop] += u * local_noise
            return paths, noise

        return Joined(marginals, sample)

    def _shares(
        self, partition: Partition, experts: Sequence[Local], x: np.ndarray
    ) -> list[_Share]:
        shares, log_total = [], np.full(len(x), -np.inf)
        along = first_coordinate(x)
        ends = np.searchsorted(along, self.reach(partition))
        for k in np.flatnonzero(ends[:, 0] < ends[:, 1]).tolist():
            start, stop = ends[k]
            marginal = experts[k].marginal(x[start:stop])
            mean, variance = marginal.moments()
            log_u = self.log_weight(partition, k, along[start:stop], variance)
            log_total[start:stop] = np.logaddexp(log_total[start:stop], log_u)
            shares.append(_Share(experts[k], start, stop, marginal, mean, log_u, 0 * mean))
        shares = [s._replace(u=np.exp(s.u - log_total[s.start : s.stop])) for s in shares]
        if partition.shares is None:
            return shares
        joined = np.zeros(len(x))
        for share in shares:
            joined[share.start : share.stop] += share.u * share.mean
        return [s._replace(dissent=s.mean - joined[s.start : s.stop]) for s in shares]

    def _convolve(
        self, shares: list[_Share], start: int, stop: int, noise: np.ndarray, scales: np.ndarray
    ) -> Mixture:
        """The law of the weighted sum of independent mixtures.

        All combinations of components would be too many. The experts' components, which come in
        random order, are laid side by side instead, and the result is scaled to the exact mean
        and variance. For one expert, or for plug-in experts, that is exact.
        """
        steps = [np.cumsum(share.marginal.weights)[:-1] for share in shares]
        edges = np.unique(np.round(np.concatenate([[0.0, 1.0], *steps]), 12))
        most = max(_MOST_COMPONENTS, *(len(step) + 1 for step in steps))
        if len(edges) > most + 1:
            edges = np.linspace(0, 1, most + 1)
        weights, middles = np.diff(edges), (edges[1:] + edges[:-1]) / 2
        offsets, variances, noises = np.zeros((3, len(weights), stop - start))
        mean, variance = np.zeros((2, stop - start))
        for share, step in zip(shares, steps, strict=True):
            part = slice(start - share.start, stop - share.start)
            u, v = share.u[part], self.spread(share.u[part])
            offset = v * (share.marginal.means[:, part] - share.mean[part])
            within = v**2 * (share.marginal.variances[:, part] + share.dissent[part] ** 2)
            chosen = np.searchsorted(step, middles)
            offsets += offset[chosen]
            variances += within[chosen]
            mean += u * share.mean[part]
            variance += share.marginal.weights @ (within + offset**2)
            if noise.any():
                own = u * noise[start:stop] * noise_variances(share.expert.condensed)
                noises += own[chosen]
                variance += share.marginal.weights @ own
        offsets -= weights @ offsets
        correction = variance / (weights @ (variances + noises + offsets**2))
        return Mixture(
            np.tile(weights / len(scales), len(scales)),
            mean + np.sqrt(correction) * np.vstack([scale * offsets for scale in scales]),
            correction * np.vstack([scale**2 * variances + noises for scale in scales]),
        )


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

    def log_weight(
        self, partition: Partition, k: int, x: np.ndarray, variance: np.ndarray
    ) -> np.ndarray:
        knots = np.insert(partition.windows(overlap=True)[k], 1, partition.centers[k])
        inner = np.isfinite(knots)
        t = np.interp(x, knots[inner], np.array([0.0, 1.0, 0.0])[inner])
        log_share = 0.0 if partition.shares is None else np.log(partition.shares[k])
        return np.asarray(log_share + 2 * np.log(np.sin(np.pi / 2 * t * t * (3 - 2 * t)) + 1e-100))

    def spread(self, u: np.ndarray) -> np.ndarray:
        return np.sqrt(u)


@dataclass(frozen=True)
class Glue(Weighted):
    """Each expert on its own cell. Paths jump at the borders."""

    partitions: ClassVar[tuple[str, ...]] = ("equal_width", "equal_count")
    partition_reason: ClassVar[str] = _NEEDS_CELLS

    def reach(self, partition: Partition) -> np.ndarray:
        return partition.windows(overlap=False)

    def log_weight(
        self, partition: Partition, k: int, x: np.ndarray, variance: np.ndarray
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
        self, partition: Partition, k: int, x: np.ndarray, variance: np.ndarray
    ) -> np.ndarray:
        offset = (x - partition.centers[k]) / np.diff(partition.cells[k])
        return np.asarray(-self.rho * offset**2 - np.log(variance))


@dataclass(frozen=True)
class InverseVariance(Weighted):
    """Weights ``1 / variance``. An expert that is wrongly sure of itself far away dominates."""

    partitions: ClassVar[tuple[str, ...]] = ("equal_width", "equal_count", "random")

    def log_weight(
        self, partition: Partition, k: int, x: np.ndarray, variance: np.ndarray
    ) -> np.ndarray:
        return -np.log(variance)


@dataclass(frozen=True)
class Naive(Weighted):
    """The plain average of one draw from each expert. It counts the prior m times."""

    partitions: ClassVar[tuple[str, ...]] = ("random",)
    partition_reason: ClassVar[str] = NEEDS_WHOLE_RANGE

    def log_weight(
        self, partition: Partition, k: int, x: np.ndarray, variance: np.ndarray
    ) -> np.ndarray:
        return np.zeros(len(x))


@dataclass(frozen=True)
class Consensus(Naive):
    """The average of draws from experts whose kernel is multiplied by m."""

    local_stage: ClassVar[LocalStage] = LocalStage(widened=True)
