"""Rules that join the experts' posteriors into one."""

from hbgp.aggregation.barycenter import Barycenter
from hbgp.aggregation.base import Rule
from hbgp.aggregation.products import (
    CommitteeMachine,
    GeneralizedProduct,
    Product,
    RobustCommitteeMachine,
)
from hbgp.aggregation.weighted import Blend, Consensus, Exponential, Glue, InverseVariance, Naive

__all__ = [
    "SHORTHANDS",
    "Barycenter",
    "Blend",
    "CommitteeMachine",
    "Consensus",
    "Exponential",
    "GeneralizedProduct",
    "Glue",
    "InverseVariance",
    "Naive",
    "Product",
    "RobustCommitteeMachine",
    "Rule",
]

SHORTHANDS: dict[str, Rule] = {
    "blend": Blend(),
    "glue": Glue(),
    "exponential": Exponential(),
    "inverse_variance": InverseVariance(),
    "naive": Naive(),
    "consensus": Consensus(),
    "barycenter": Barycenter(),
    "poe": Product(),
    "gpoe": GeneralizedProduct(),
    "bcm": CommitteeMachine(),
    "rbcm": RobustCommitteeMachine(),
}
