"""The adaptation schemes. Each gives weighted nodes, so all later code is shared among them."""

import math
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

import numpy as np

from hbgp.adaptation import diagnostics, nuts
from hbgp.adaptation.diagnostics import Diagnostics
from hbgp.adaptation.maximisation import maximise
from hbgp.adaptation.nuts import Sampling, Target
from hbgp.adaptation.regularity import Member
from hbgp.adaptation.resolution import Resolved
from hbgp.nodes import Nodes
from hbgp.solvers import LaplaceSolver
from hbgp.solvers.accuracy import predictive_solver
from hbgp.solvers.whitening import whiten

SCHEMES = ("nuts", "quadrature", "mmle", "modified_mmle", "fixed")
PLUG_IN = ("mmle", "modified_mmle", "fixed")

#: The target acceptance rate and the thinning of each further attempt.
_RETRIES = ((0.95, 2), (0.99, 4), (0.998, 8))
_WATCHED_SITES = 8
#: How many times more precise than the data the record of a sampled f is.
_SHARPNESS = 1000.0


class LatentDraws(NamedTuple):
    """Sampled values of ``f - center`` at some sites, a row a draw, with a trace of noise added.

    The noise has the given precision. It keeps conditioning on them well posed for any kernel.
    """

    x: np.ndarray
    precision: np.ndarray
    center: np.ndarray
    values: np.ndarray


@dataclass(frozen=True)
class Adapted:
    """What a scheme learned. After NUTS the nodes are the draws, chain after chain.

    If the regularity was learned, its logarithm is the nodes' fourth column.
    """

    nodes: Nodes
    diagnostics: Diagnostics
    statistics: dict[str, np.ndarray] = field(default_factory=dict)
    latent: LatentDraws | None = None


@dataclass(frozen=True)
class Job:
    """What a scheme needs besides the tables; `n` counts the rows of all experts."""

    scheme: str
    n: int
    sampling: Sampling
    rng: np.random.Generator
    map_chains: Callable[..., Any] = map


def adapt(members: list[Member], job: Job) -> Adapted:
    """Apply a scheme to one expert's tables, one for each value of the regularity."""
    tables = [member.resolved for member in members]
    if job.scheme == "nuts" and tables[0].ladders[0].latent:
        parts = _sample_latent(tables, job)
    else:
        parts = [_adapt_one(table, job) for table in tables]
    checks = [Diagnostics(t.evidence_error, coarse=t.ladders[0].is_coarse()) for t in tables]
    parts = [
        replace(part, diagnostics=part.diagnostics.worst(check))
        for part, check in zip(parts, checks, strict=True)
    ]
    return parts[0] if math.isnan(members[0].log_regularity) else _pool(members, parts, job.rng)


def sample_until_clean(target: Target, quadrature: Nodes, job: Job) -> tuple[Adapted, np.ndarray]:
    """Run NUTS, and again with smaller steps and thinning while it fails a check.

    Also returns f at the sites, with a row for each draw, if the target has a latent f.
    """
    sampling, free = job.sampling, [i for i, prior in enumerate(target.priors) if not prior.fixed]
    reference = Nodes(quadrature.points[:, free], quadrature.weights)
    watched = free + sorted({3 + k * target.sites // _WATCHED_SITES for k in range(_WATCHED_SITES)})
    retries = [replace(sampling, target_acceptance=rate, thinning=k) for rate, k in _RETRIES]
    for attempt, settings in enumerate([sampling, *retries]):
        draws, statistics = nuts.sample(target, quadrature, settings, job.rng, job.map_chains)
        r_hat, ess = diagnostics.convergence(draws[..., watched if target.sites else free])
        checks = Diagnostics(
            r_hat=float(r_hat.max()),
            ess=float(ess.min()),
            ess_needed=sampling.chains * min(diagnostics.LEAST_ESS, sampling.draws / 4),
            divergences=int(statistics["diverging"].sum()),
            retries=attempt,
        )
        if not target.sites:  # with a latent f the quadrature is only Laplace's approximation
            checks = replace(
                checks, mismatch=diagnostics.mismatch(draws[..., free], ess, reference)
            )
        if not checks.sampler_problems:
            break
    rows = draws.reshape(-1, draws.shape[2])
    return Adapted(Nodes.equal(rows[:, :3].copy()), checks, statistics), rows[:, 3:]


def _adapt_one(resolved: Resolved, job: Job) -> Adapted:
    tabulated, nodes = resolved.tabulated, resolved.quadrature
    if tabulated is not None and job.scheme == "nuts":
        target = Target(resolved.priors, tabulated.posterior.table)
        return sample_until_clean(target, nodes, job)[0]
    if tabulated is not None and job.scheme in PLUG_IN:
        nodes = Nodes.equal(maximise(tabulated)[None])
    if job.scheme == "modified_mmle":
        nodes = Nodes.equal(nodes.points + np.array([math.log(math.log(job.n)), 0, 0]))
    return Adapted(nodes, Diagnostics())


def _sample_latent(tables: list[Resolved], job: Job) -> list[Adapted]:
    """Sample f with the hyperparameters, for every table on the same sites."""
    best, scale = tables[0], tables[0].kernel_scale
    level = max(table.level for table in tables)
    ladder = replace(best.ladders[0], hurried=False)
    solver = predictive_solver(ladder, level, best.quadrature, scale)
    assert isinstance(solver, LaplaceSolver)
    a, amplitude, _ = np.exp(best.quadrature.typical())
    working = solver.gaussian(a, scale * amplitude**2).sites
    precision = _SHARPNESS * (working.weight + 0.1 / amplitude**2)

    def sample(table: Resolved) -> Adapted:
        whitening, error = whiten(solver, table.ladders[0].kernel, working, table.quadrature, scale)
        target = Target(table.priors, whitening, solver.likelihood.log_density, len(working))
        adapted, f = sample_until_clean(target, table.quadrature, job)
        values = f - solver.center + job.rng.standard_normal(f.shape) / np.sqrt(precision)
        return replace(
            adapted,
            diagnostics=replace(adapted.diagnostics, evidence_error=error),
            latent=LatentDraws(working.x, precision, np.array([solver.center]), values),
        )

    return [sample(table) for table in tables]


def _pool(members: list[Member], parts: list[Adapted], rng: np.random.Generator) -> Adapted:
    """Mix the members. After NUTS, each draw comes from one member, chosen by its weight."""
    weights = np.array([member.weight for member in members])
    points = [
        np.column_stack([part.nodes.points, np.full(len(part.nodes), member.log_regularity)])
        for member, part in zip(members, parts, strict=True)
    ]
    checks = parts[0].diagnostics.worst(*(part.diagnostics for part in parts[1:]))
    if not parts[0].statistics:
        shares = [weight * part.nodes.weights for weight, part in zip(weights, parts, strict=True)]
        return Adapted(Nodes(np.vstack(points), np.concatenate(shares)), checks)
    count, latent = len(points[0]), parts[0].latent
    source = Nodes(np.arange(len(parts)), weights).resample(count, rng), np.arange(count)
    statistics = {
        name: np.array([part.statistics[name].ravel() for part in parts])[source].reshape(
            like.shape
        )
        for name, like in parts[0].statistics.items()
    }
    if latent:
        values = np.array([part.latent.values for part in parts if part.latent])
        latent = latent._replace(values=values[source])
    return Adapted(Nodes.equal(np.array(points)[source]), checks, statistics, latent)
