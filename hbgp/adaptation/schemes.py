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
    #: Whether NUTS samples a latent f too. If not, f is integrated out by Laplace's method.
    sample_f: bool = True


class Run(NamedTuple):
    """A target, the quadrature that guides its sampler, and its posterior probability."""

    target: Target
    quadrature: Nodes
    weight: float = 1.0


def adapt(members: list[Member], job: Job) -> Adapted:
    """Apply a scheme to one expert's tables, one for each value of the regularity."""
    tables = [member.resolved for member in members]
    if job.scheme == "nuts" and tables[0].ladders[0].latent and job.sample_f:
        adapted, source = _sample_latent(members, job)
    elif job.scheme == "nuts" and tables[0].tabulated:
        runs = [
            Run(Target(table.priors, table.tabulated.posterior.table), table.quadrature, one.weight)
            for one, table in zip(members, tables, strict=True)
            if table.tabulated
        ]
        adapted, source, _ = sample_until_clean(runs, job)
    else:
        parts = [_nodes(table, job) for table in tables]
        source = np.repeat(np.arange(len(parts)), [len(part) for part in parts])
        weights = [one.weight * part.weights for one, part in zip(members, parts, strict=True)]
        nodes = Nodes(np.vstack([part.points for part in parts]), np.concatenate(weights))
        adapted = Adapted(nodes, Diagnostics())
    checks = [Diagnostics(t.evidence_error, coarse=t.ladders[0].is_coarse()) for t in tables]
    nodes, values = adapted.nodes, np.array([member.log_regularity for member in members])
    if not math.isnan(values[0]):
        nodes = replace(nodes, points=np.column_stack([nodes.points, values[source]]))
    return replace(adapted, nodes=nodes, diagnostics=adapted.diagnostics.worst(*checks))


def sample_until_clean(runs: list[Run], job: Job) -> tuple[Adapted, np.ndarray, np.ndarray]:
    """Run NUTS, and again with smaller steps and thinning while it fails a check.

    First chains that lack only length are run on instead, which needs no new warm-up.
    Each draw comes from one of `runs`, chosen by its weight. Also returns that choice, and f at
    the sites if the targets have a latent f, each with a row for each draw.
    """
    sampling, target = job.sampling, runs[0].target
    free = [i for i, prior in enumerate(target.priors) if not prior.fixed]
    sites = sorted({3 + k * target.sites // _WATCHED_SITES for k in range(_WATCHED_SITES)})
    source = np.zeros((sampling.chains, sampling.draws), int)
    if len(runs) > 1:
        weights = np.array([run.weight for run in runs])
        source.flat[:] = Nodes(np.arange(len(runs)), weights).resample(source.size, job.rng)
    retries = [replace(sampling, target_acceptance=rate, thinning=k) for rate, k in _RETRIES]
    chains: dict[int, nuts.Chains] = {}
    for attempt, settings in enumerate([sampling, *retries]):
        earlier, chains = chains, {}
        table = np.empty((*source.shape, len(nuts.STATISTICS) + 3 + target.sites))
        columns, draws = np.split(table, [len(nuts.STATISTICS)], axis=2)
        standard = np.empty((*source.shape, 3))
        for k in np.unique(source):
            run, own, how = runs[k], source == k, sampling if earlier else settings
            chains[k] = nuts.sample(*run[:2], how, job.rng, job.map_chains, own, earlier.get(k))
            table[own] = chains[k].rows[own]
            standard[own] = diagnostics.standardise(draws[own, :3], run.quadrature)
        statistics = {name: columns[..., i].copy() for i, name in enumerate(nuts.STATISTICS)}
        # The gaps between the runs would hide a fault within one, so both forms are checked.
        raw = free * (len(runs) > 1) + sites * bool(target.sites)
        r_hat, ess = diagnostics.convergence(np.dstack([standard[..., free], draws[..., raw]]))
        checks = Diagnostics(
            r_hat=float(r_hat.max()),
            ess=float(ess.min()),
            ess_needed=sampling.chains * min(diagnostics.LEAST_ESS, sampling.draws / 4),
            divergences=int(statistics["diverging"].sum()),
            retries=attempt,
        )
        if not target.sites:  # with a latent f the quadrature is only Laplace's approximation
            gap = diagnostics.mismatch(standard[..., free], ess[: len(free)])
            checks = replace(checks, mismatch=gap)
        if not checks.sampler_problems:
            break
        if attempt or checks.divergences or checks.mismatch > diagnostics.MOST_MISMATCH:
            chains = {}
    rows = draws.reshape(-1, draws.shape[2])
    return Adapted(Nodes.equal(rows[:, :3].copy()), checks, statistics), source.ravel(), rows[:, 3:]


def _nodes(resolved: Resolved, job: Job) -> Nodes:
    """What a scheme that does not sample makes of one table."""
    tabulated, nodes = resolved.tabulated, resolved.quadrature
    if tabulated is not None and job.scheme in PLUG_IN:
        nodes = Nodes.equal(maximise(tabulated)[None])
    if job.scheme == "modified_mmle":
        nodes = Nodes.equal(nodes.points + np.array([math.log(math.log(job.n)), 0, 0]))
    return nodes


def _sample_latent(members: list[Member], job: Job) -> tuple[Adapted, np.ndarray]:
    """Sample f with the hyperparameters, for every table on the same sites."""
    tables = [member.resolved for member in members]
    best, scale = tables[0], tables[0].kernel_scale
    level = max(table.level for table in tables)
    ladder = replace(best.ladders[0], hurried=False)
    solver = predictive_solver(ladder, level, best.quadrature, scale)
    assert isinstance(solver, LaplaceSolver)
    a, amplitude, _ = np.exp(best.quadrature.typical())
    working = solver.gaussian(a, scale * amplitude**2).sites
    precision = _SHARPNESS * (working.weight + 0.1 / amplitude**2)

    runs, errors = [], []
    for member, table in zip(members, tables, strict=True):
        whitening, error = whiten(solver, table.ladders[0].kernel, working, table.quadrature, scale)
        target = Target(table.priors, whitening, solver.likelihood.log_density, len(working))
        runs.append(Run(target, table.quadrature, member.weight))
        errors.append(Diagnostics(error))
    adapted, source, f = sample_until_clean(runs, job)
    values = f - solver.center + job.rng.standard_normal(f.shape) / np.sqrt(precision)
    latent = LatentDraws(working.x, precision, np.array([solver.center]), values)
    return replace(adapted, diagnostics=adapted.diagnostics.worst(*errors), latent=latent), source
