"""The adaptation schemes. Each gives weighted nodes, so all later code is shared among them."""

import math
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from hbgp.adaptation import diagnostics, nuts
from hbgp.adaptation.diagnostics import Diagnostics
from hbgp.adaptation.maximisation import maximise
from hbgp.adaptation.nuts import Sampling
from hbgp.adaptation.quadrature import TablePosterior
from hbgp.adaptation.resolution import Resolved
from hbgp.nodes import Nodes

SCHEMES = ("nuts", "quadrature", "mmle", "modified_mmle", "fixed")
PLUG_IN = ("mmle", "modified_mmle", "fixed")

#: The target acceptance rate and the thinning of each further attempt.
_RETRIES = ((0.95, 2), (0.99, 4), (0.998, 8))


@dataclass(frozen=True)
class Adapted:
    """What a scheme learned. After NUTS the nodes are the draws, chain after chain."""

    nodes: Nodes
    diagnostics: Diagnostics
    statistics: dict[str, np.ndarray] = field(default_factory=dict)


def adapt(
    scheme: str,
    resolved: Resolved,
    n: int,
    sampling: Sampling,
    rng: np.random.Generator,
    map_chains: Callable[..., Any] = map,
) -> Adapted:
    """Apply `scheme` to one table; `n` counts the rows of all experts."""
    checks, tabulated = Diagnostics(resolved.evidence_error), resolved.tabulated
    nodes = resolved.quadrature
    if tabulated is not None and scheme == "nuts":
        sampled = sample_until_clean(tabulated.posterior, nodes, sampling, rng, map_chains)
        checks = replace(sampled.diagnostics, evidence_error=resolved.evidence_error)
        return replace(sampled, diagnostics=checks)
    if tabulated is not None and scheme in PLUG_IN:
        nodes = Nodes.equal(maximise(tabulated)[None])
    if scheme == "modified_mmle":
        nodes = Nodes.equal(nodes.points + np.array([math.log(math.log(n)), 0, 0]))
    return Adapted(nodes, checks)


def sample_until_clean(
    posterior: TablePosterior,
    quadrature: Nodes,
    sampling: Sampling,
    rng: np.random.Generator,
    map_chains: Callable[..., Any] = map,
) -> Adapted:
    """Run NUTS, and again with smaller steps and thinning while it fails a check."""
    free = [not prior.fixed for prior in posterior.priors]
    reference = Nodes(quadrature.points[:, free], quadrature.weights)
    retries = [replace(sampling, target_acceptance=rate, thinning=k) for rate, k in _RETRIES]
    for attempt, settings in enumerate([sampling, *retries]):
        draws, statistics = nuts.sample(posterior, quadrature, settings, rng, map_chains)
        r_hat, ess = diagnostics.convergence(draws[..., free])
        checks = Diagnostics(
            r_hat=float(r_hat.max()),
            ess=float(ess.min()),
            ess_needed=sampling.chains * min(diagnostics.LEAST_ESS, sampling.draws / 4),
            divergences=int(statistics["diverging"].sum()),
            mismatch=diagnostics.mismatch(draws[..., free], ess, reference),
            retries=attempt,
        )
        if not checks.sampler_problems:
            break
    return Adapted(Nodes.equal(draws.reshape(-1, 3).copy()), checks, statistics)
