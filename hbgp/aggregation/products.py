"""Products of experts and committee machines: baselines that add precisions point by point."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import ClassVar, cast

import numpy as np

from hbgp.aggregation.base import GaussianLocal, Joined, Local, LocalStage, Rule, noise_variances
from hbgp.credible import Mixture
from hbgp.partitions import Partition


@dataclass(frozen=True)
class Product(Rule):
    """The product of experts (PoE): the precisions of f add."""

    local_stage: ClassVar[LocalStage] = LocalStage(shared=True)
    partitions: ClassVar[tuple[str, ...]] = ("random", "equal_width", "equal_count")
    has_paths: ClassVar[bool] = False
    #: Whether to divide out the prior wherever the product has counted it more than once.
    corrected: ClassVar[bool] = False

    def power(self, variance: np.ndarray, prior_variance: np.ndarray, m: int) -> np.ndarray | float:
        """What an expert's density is raised to."""
        return 1.0

    def join(self, partition: Partition, experts: Sequence[Local], x: np.ndarray) -> Joined:
        members = cast(Sequence[GaussianLocal], experts)
        nodes = max((expert.condensed for expert in members), key=len)
        prior = members[0].prior(x, nodes)
        base = self.corrected / prior.variances
        precision, pull = base.copy(), np.zeros(base.shape)
        for expert in members:
            local = expert.marginal(x, nodes)
            power = self.power(local.variances, prior.variances, len(experts))
            precision += power * (1 / local.variances - base)
            pull += power * (local.means - prior.means) / local.variances
        means, noise = prior.means + pull / precision, noise_variances(nodes)
        return Joined(
            lambda multiple: [Mixture(nodes.weights, means, 1 / precision + multiple * noise)]
        )


@dataclass(frozen=True)
class GeneralizedProduct(Product):
    """The generalised product (gPoE), with each expert raised to the power 1 / m."""

    def power(self, variance: np.ndarray, prior_variance: np.ndarray, m: int) -> np.ndarray | float:
        return 1 / m


@dataclass(frozen=True)
class CommitteeMachine(Product):
    """The Bayesian committee machine (BCM): the product, with the prior counted once."""

    corrected: ClassVar[bool] = True


@dataclass(frozen=True)
class RobustCommitteeMachine(CommitteeMachine):
    """The robust BCM, with each expert raised to the entropy that its data removed."""

    def power(self, variance: np.ndarray, prior_variance: np.ndarray, m: int) -> np.ndarray | float:
        return np.asarray(0.5 * np.log(prior_variance / variance))
