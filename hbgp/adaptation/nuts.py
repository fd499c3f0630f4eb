"""NumPyro's NUTS on the local model, started from and preconditioned by the quadrature.

NUTS cannot cross a deep valley, so each transition is preceded by an independent Metropolis
proposal from a Gaussian mixture fitted to the quadrature. Both moves leave the model's posterior
invariant, and together they give every mode its own mass.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from numpyro.infer.hmc import hmc
from numpyro.infer.util import log_density

from hbgp.compilation import compiled
from hbgp.evidence.table import Table
from hbgp.model import local_model
from hbgp.nodes import NAMES, Nodes
from hbgp.priors import Prior

STATISTICS = ("lp", "energy", "acceptance_rate", "step_size", "n_steps", "diverging")

_DIVERGING = STATISTICS.index("diverging")
_FIRST_STEP = 0.5
_MIXTURE_DEPTH = 4
_WIDENING = 1.7
_LEAST_WARMUP = 100


@dataclass(frozen=True)
class Sampling:
    """The settings of a run of NUTS."""

    chains: int
    warmup: int
    draws: int
    target_acceptance: float = 0.85
    #: Transitions for each draw that is kept.
    thinning: int = 1


@dataclass(frozen=True)
class Target:
    """What is sampled: the hyperparameters on a table, or together with a whitened f."""

    priors: tuple[Prior, ...]
    #: A `Table` or a `Whitening`.
    source: Any
    #: For a latent f: the likelihood, and at how many sites f is wanted.
    log_density: Callable[[Any, Any], Any] | None = None
    sites: int = 0


class Chains(NamedTuple):
    """What a run of NUTS gives."""

    #: As (chain, draw, k): `STATISTICS`, the three log hyperparameters, and any f.
    rows: np.ndarray
    #: Each chain's last position, its step size and its inverse mass.
    ends: tuple[Any, ...]


class _Layout(NamedTuple):
    """What shapes the compiled program."""

    free: tuple[int, ...]
    bounded: tuple[bool, ...]
    warmup: int
    log_density: Callable[[Any, Any], Any] | None

    @property
    def sheared(self) -> bool:
        """Whether to sample the ratio, and the noise as an offset from its best value.

        That straightens the thin, curved sheet on which the evidence holds the noise.
        """
        return not (self.bounded[1] or self.bounded[2])


class _Mixture(NamedTuple):
    """The proposal, in whitened coordinates."""

    log_weights: Any
    means: Any
    roots: Any
    inverse_roots: Any


def sample(
    target: Target,
    quadrature: Nodes,
    sampling: Sampling,
    rng: np.random.Generator,
    map_chains: Callable[..., Any],
    wanted: np.ndarray,
    earlier: Chains | None = None,
) -> Chains:
    """Run the chains, or run `earlier` ones on and keep every second draw of the whole.

    A chain moves only for the draws that are `wanted`, as (chain, draw), and warms up in
    proportion if it has just a step size to learn.
    """
    priors = target.priors
    layout = _Layout(
        tuple(i for i, prior in enumerate(priors) if not prior.fixed),
        tuple(prior.bounded for prior in priors),
        sampling.warmup,
        target.log_density,
    )
    free = _unconstrain(layout, target.source, priors, quadrature)
    center = free.mean()
    root = np.linalg.cholesky(free.covariance() + 1e-14 * np.eye(len(center)))
    white = Nodes((free.points - center) @ np.linalg.inv(root).T, free.weights)
    arrays = (
        target.source if target.sites else target.source.padded(),
        [prior.distribution for prior in priors],
        np.array([prior.bounds for prior in priors]),
        center,
        root,
    )
    mixture = _fit_mixture(white) if layout.free else None
    starts = white.resample(sampling.chains, rng)
    if target.sites:
        starts = np.hstack([starts, rng.normal(0, 0.5, (sampling.chains, target.source.size))])
    keys = rng.integers(2**32, size=(sampling.chains, 2), dtype=np.uint32)
    share = 1.0 if target.sites else wanted.mean()
    warmup = min(max(round(share * sampling.warmup), _LEAST_WARMUP), sampling.warmup)
    states = earlier.ends if earlier else [(z, _FIRST_STEP, np.ones(len(z))) for z in starts]

    def run(state: Any, key: np.ndarray, wanted: np.ndarray) -> Any:
        repeats = np.r_[0 if earlier else warmup, sampling.thinning * wanted]
        return _chain(layout, arrays, mixture, state, key, sampling.target_acceptance, repeats)

    chains, ends = zip(*map_chains(run, states, keys, wanted), strict=True)
    rows = np.stack(chains)[..., : len(STATISTICS) + 3 + target.sites]
    if earlier:
        for old, new, own in zip(earlier.rows, rows, wanted, strict=True):
            whole = np.concatenate([old[own], new[own]])
            whole[1::2, _DIVERGING] = np.maximum(whole[::2], whole[1::2])[:, _DIVERGING]
            new[own] = whole[1::2]
    return Chains(rows, ends)


def _unconstrain(layout: _Layout, table: Table, priors: tuple[Prior, ...], nodes: Nodes) -> Nodes:
    """The inverse of `_constrain`, in NumPy."""
    z = nodes.points.copy()
    if layout.sheared:
        scales, row = np.unique(z[:, 0], return_inverse=True)
        z[:, 1] -= z[:, 2]
        log_ratio, excess = table.scaling.split(z[:, 1], np.float64(0.0))
        log_quadratic = table.along(table.columns(scales), log_ratio, row)[1]
        z[:, 2] -= 0.5 * (log_quadratic - excess)
    for i in layout.free:
        if layout.bounded[i]:
            room = np.maximum([z[:, i] - priors[i].low, priors[i].high - z[:, i]], 1e-12)
            z[:, i] += np.log(np.expm1(-room[0]) / np.expm1(-room[1]))
    return Nodes(z[:, layout.free], nodes.weights)


def _constrain(layout: _Layout, table: Table, bounds: Any, free: Any) -> tuple[list[Any], Any]:
    """The three log hyperparameters, and the log Jacobian of the map to the free ones."""
    values, log_jacobian = [low for low, _ in bounds], jnp.zeros(())
    for i, z in zip(layout.free, free, strict=True):
        values[i] = z
        if layout.bounded[i]:  # the identity, bent softly at each bound
            low, high = bounds[i]
            below, above = jax.nn.softplus(low - z), jax.nn.softplus(z - high)
            values[i] = jnp.clip(z + below - above, low + 1e-13, high - 1e-13)
            log_jacobian += jnp.log(-jnp.expm1(low - high)) - below - above
    if layout.sheared:
        log_ratio, excess = table.scaling.split(values[1], 0.0)
        values[2] += 0.5 * (table.terms(values[0], log_ratio)[1] - excess)
        values[1] += values[2]
    return values, log_jacobian


def _fit_mixture(white: Nodes) -> _Mixture:
    weights, means, covariances = white.clusters(white.labels(_MIXTURE_DEPTH))
    size, count = means.shape[1], 2**_MIXTURE_DEPTH
    # The last component is wide, to bound the Metropolis ratio in the tails.
    kept = np.resize(np.arange(len(weights)), count)
    weights = np.append(0.95 * (weights / np.bincount(kept))[kept], 0.05)
    means = np.vstack([means[kept], np.zeros(size)])
    covariances = np.concatenate([_WIDENING * covariances[kept], 4 * np.eye(size)[None]])
    roots = np.linalg.cholesky(covariances + 1e-6 * np.eye(size))
    return _Mixture(np.log(weights), means, roots, np.linalg.inv(roots))


def _times(matrix: Any, vector: Any) -> Any:
    return jnp.sum(matrix * vector[..., None, :], axis=-1)


def _log_proposal(mixture: _Mixture, white: Any) -> Any:
    log_heights = mixture.log_weights + jnp.log(mixture.inverse_roots.diagonal(0, 1, 2)).sum(1)
    standard = _times(mixture.inverse_roots, white - mixture.means)
    return jax.nn.logsumexp(log_heights - 0.5 * jnp.sum(standard**2, axis=1))


def _jump(potential: Callable[[Any], Any], mixture: _Mixture, state: Any, key: Any) -> Any:
    """The Metropolis move. It proposes new hyperparameters, and keeps any whitened f."""
    size = mixture.means.shape[1]
    uniforms = jax.random.uniform(key, (2 + size,), minval=1e-16)
    k = jnp.sum(jnp.cumsum(jnp.exp(mixture.log_weights))[:-1] < uniforms[0])
    normals = jnp.sqrt(2) * jax.lax.erf_inv(2 * uniforms[2:] - 1)
    z = jnp.concatenate([mixture.means[k] + _times(mixture.roots[k], normals), state.z[size:]])
    energy, gradient = jax.value_and_grad(potential)(z)
    log_odds = state.potential_energy - energy
    log_odds += _log_proposal(mixture, state.z[:size]) - _log_proposal(mixture, z[:size])
    accept = (jnp.log(uniforms[1]) < log_odds) & jnp.isfinite(gradient).all()
    return state._replace(
        z=jnp.where(accept, z, state.z),
        z_grad=jnp.where(accept, gradient, state.z_grad),
        potential_energy=jnp.where(accept, energy, state.potential_energy),
    )


@compiled
def _chain(
    layout: _Layout,
    arrays: Any,
    mixture: _Mixture | None,
    start: Any,
    key: Any,
    target_acceptance: Any,
    repeats: Any,
) -> Any:
    """One chain: its rows and its end, as in `Chains`. `start` has the form of an end.

    `repeats` counts the transitions of the warm-up, and then those before each draw.
    """
    source, distributions, bounds, center, root = arrays
    priors = {
        name: jnp.exp(bound[0]) if distribution is None else distribution
        for name, distribution, bound in zip(NAMES, distributions, bounds, strict=True)
    }

    def constrain(white: Any) -> tuple[list[Any], Any]:
        return _constrain(layout, source, bounds, center + _times(root, white[: len(center)]))

    def latent(values: list[Any], white: Any) -> tuple[Any, Any]:
        return source.evaluate(layout.log_density, *values[:2], white[len(center) :])

    @jax.jit  # traced and differentiated once, though it is called in several places
    def potential(white: Any) -> Any:
        values, log_jacobian = constrain(white)
        named = {NAMES[i]: jnp.exp(values[i]) for i in layout.free}
        evidence = (lambda **_: latent(values, white)[1]) if layout.log_density else source
        log_joint, _ = log_density(local_model, (evidence, priors), {}, named)
        return -(log_joint + log_jacobian + sum(values[i] for i in layout.free))

    initialise, transition = hmc(potential, algo="NUTS")
    chain_key, jump_key = jax.random.split(jax.random.wrap_key_data(key, impl="threefry2x32"))
    state = initialise(
        start[0],
        layout.warmup,
        step_size=start[1],
        inverse_mass_matrix=start[2],
        adapt_mass_matrix=layout.log_density is not None,
        target_accept_prob=target_acceptance,
        trajectory_length=None,
        max_tree_depth=8,
        rng_key=chain_key,
    )
    state = state._replace(i=layout.warmup - repeats[0])  # adaptation ends at a fixed count

    def advance(i: Any, carry: Any) -> Any:
        state, diverged = carry
        if mixture is not None:
            state = _jump(potential, mixture, state, jax.random.fold_in(jump_key, state.i))
        state = transition(state)
        return state, diverged | state.diverging

    def draw(state: Any, repeats: Any) -> tuple[Any, Any]:
        # A divergence in a transition that thinning skips is still reported.
        state, diverged = jax.lax.fori_loop(0, repeats, advance, (state, False))
        statistics = [
            -state.potential_energy,
            state.energy,
            state.accept_prob,
            state.adapt_state.step_size,
            state.num_steps,
            diverged,
        ]
        values = constrain(state.z)[0]
        f = [latent(values, state.z)[0]] if layout.log_density else []
        return state, jnp.hstack([*statistics, *values, *f])

    state, rows = jax.lax.scan(draw, state, repeats)
    return rows[1:], (state.z, state.adapt_state.step_size, state.adapt_state.inverse_mass_matrix)
