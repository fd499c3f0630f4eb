"""What a rule asks of the experts, and what it gives back."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar, NamedTuple, Protocol

import numpy as np

from hbgp.boxes import Boxes
from hbgp.credible import Mixture
from hbgp.nodes import Nodes
from hbgp.partitions import Partition, first_coordinate


class Joined(NamedTuple):
    """The joined posterior at some points."""

    #: The law of f plus noise, for consecutive runs of the points. It takes the multiple of the
    #: experts' noise variance to add at each point.
    marginals: Callable[[np.ndarray], Iterable[Mixture]]
    #: Draws a number of joint paths of f, with the noise variances that go with them.
    sample: Callable[[int, np.random.Generator], tuple[np.ndarray, np.ndarray]] | None = None


class LocalStage(NamedTuple):
    """How the experts are fitted. Rules with equal stages can use the same experts."""

    #: Each sees half of either neighbouring cell too.
    overlap: bool = False
    #: Each has its kernel multiplied by m.
    widened: bool = False
    #: All have the same hyperparameters, and the same plug-in mean.
    shared: bool = False


class Local(Protocol):
    """One expert's posterior. Every x is sorted."""

    @property
    def condensed(self) -> Nodes:
        """A few nodes that stand for the posterior of the hyperparameters."""

    @property
    def knots(self) -> np.ndarray:
        """The x between which the posterior is smooth."""

    def marginal(self, x: np.ndarray) -> Mixture:
        """f at each x, with a component for each condensed node."""

    def paths(
        self, x: np.ndarray, count: int, rng: np.random.Generator
    ) -> tuple[np.ndarray, np.ndarray]:
        """Joint draws of f, and each one's noise variance as a column."""


class GaussianLocal(Local, Protocol):
    """An expert with one kernel, whose f is Gaussian given the hyperparameters."""

    def marginal(self, x: np.ndarray, nodes: Nodes | None = None) -> Mixture:
        """f at each x, with a component for each of `nodes`, by default the condensed ones."""

    def prior(self, x: np.ndarray, nodes: Nodes) -> Mixture:
        """The same before seeing the data."""

    def gaussian(self, x: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """For a single node: the mean, and a matrix R with covariance ``R.T @ R``."""


@dataclass(frozen=True)
class Rule(ABC):
    """A way to join the experts. Subclass it as a frozen dataclass."""

    local_stage: ClassVar[LocalStage] = LocalStage()
    #: The partitions that the rule has a meaning for, the usual one first, and why no other.
    partitions: ClassVar[tuple[str, ...]]
    partition_reason: ClassVar[str] = ""
    #: Whether the result at one x is the same whatever other x are asked for with it.
    pointwise: ClassVar[bool] = True
    has_paths: ClassVar[bool] = True
    needs_gaussian_experts: ClassVar[bool] = False

    def reach(self, partition: Partition) -> np.ndarray:
        """The half-open interval outside which each expert has no say, as (m, 2)."""
        return np.tile([-np.inf, np.inf], (len(partition), 1))

    def margin(self, boxes: Boxes) -> np.ndarray:
        """With several inputs, how far beyond its cell each expert has a say."""
        return np.full(len(boxes), np.inf)

    def members(self, partition: Partition | Boxes, x: np.ndarray) -> dict[int, Any]:
        """By each expert that has a say, where in `x`: a slice, or for boxes the indices."""
        if isinstance(partition, Boxes):
            return partition.near(x, self.margin(partition))
        ends = np.searchsorted(first_coordinate(x), self.reach(partition))
        return {k: slice(*ends[k]) for k in np.flatnonzero(ends[:, 0] < ends[:, 1]).tolist()}

    @abstractmethod
    def join(self, partition: Partition, experts: Sequence[Local], x: np.ndarray) -> Joined:
        """The joined posterior at the sorted `x`."""


def noise_variances(nodes: Nodes) -> np.ndarray:
    """The noise variance at each node, as a column."""
    return np.exp(2 * nodes.points[:, 2:])
