"""A latent f at the sites, as a function of the hyperparameters and of nearly standard normals.

Take the Gaussian that approximates the likelihood at a typical mode, and a basis in which it has
unit noise and a typical prior is diagonal. In that basis the prior's Cholesky factor is tabulated
in log a, and each coordinate is centred as far as the data determine it. The map is a change of
variables, so the posterior stays exact, and its geometry does not worsen as the rows grow.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import scipy.linalg
from jax.scipy.linalg import solve_triangular

from hbgp.kernels import Kernel
from hbgp.nodes import Nodes
from hbgp.solvers.compression import Sites
from hbgp.solvers.laplace import LEVEL_SD, LaplaceSolver

#: In nats: about how far interpolating the factor may move the evidence.
_TOLERANCE = 0.02
_COUNTS = (32, 128)


class Whitening(NamedTuple):
    """Padded to one of a few sizes. The padding is standard normal, and no row sees it."""

    first_log_a: Any
    step: Any
    #: The factors, as their diagonals and what lies below them.
    diagonals: Any
    below: Any
    log_kernel_scale: Any
    #: The prior variance that the constant adds to each coordinate; only one has any.
    level_variance: Any
    working: Any
    to_f: Any
    center: Any
    y: Any
    weight: Any
    site: Any
    offset: Any

    @property
    def size(self) -> int:
        return len(self.working)

    def evaluate(
        self, log_density: Callable[[Any, Any], Any], log_a: Any, log_amplitude: Any, z: Any
    ) -> tuple[Any, Any]:
        """f at the sites, and the joint log density of z and the data, in JAX."""
        i, shares = _lagrange((log_a - self.first_log_a) / self.step, len(self.below))
        amplitude = jnp.exp(log_amplitude + self.log_kernel_scale / 2)
        weights = amplitude * jnp.stack(shares)
        below = jax.lax.dynamic_slice_in_dim(self.below, i, 4)
        variance = (weights @ jax.lax.dynamic_slice_in_dim(self.diagonals, i, 4)) ** 2
        variance += self.level_variance + 1e-300
        diagonal, shrink = jnp.sqrt(variance), 1 / (1 + variance)
        gain = shrink * diagonal
        white, earlier = _substitute(
            below, weights, gain, jnp.sqrt(shrink) * z + gain * self.working
        )
        f = self.center + self.to_f @ (earlier + diagonal * white)
        at_rows = f if self.site is None else f[self.site] + self.offset
        fit = jnp.sum(self.weight * log_density(self.y, at_rows))
        return f, fit + 0.5 * jnp.sum(jnp.log(shrink) - white**2)


def whiten(
    solver: LaplaceSolver, kernel: Kernel, working: Sites, nodes: Nodes, kernel_scale: float
) -> tuple[Whitening, float]:
    """The map for `kernel` wherever `nodes` have mass, and its error in nats.

    `working` is a Gaussian approximation to the likelihood at the solver's sites.
    """
    x, count = working.x, len(working)
    root = np.sqrt(np.maximum(working.weight, 1e-4 * working.weight.mean()))

    def weighted(log_a: float) -> np.ndarray:
        return np.asarray(kernel.cov(x[:, None], x, np.exp(log_a)) * np.outer(root, root))

    # The constant's direction comes last, where its variance changes a single entry of the factor.
    basis = np.linalg.qr(root[:, None], mode="complete")[0]
    rest = (
        basis[:, 1:] @ np.linalg.eigh(basis[:, 1:].T @ weighted(nodes.mean()[0]) @ basis[:, 1:])[1]
    )
    basis = np.column_stack([rest[:, ::-1], basis[:, 0]])

    def factor(log_a: float) -> np.ndarray:
        matrix = basis.T @ weighted(log_a) @ basis
        matrix.flat[:: count + 1] += 1e-13 * matrix.trace()
        return np.linalg.cholesky(matrix)

    low, high = nodes.points[:, 0].min() - 0.5, nodes.points[:, 0].max() + 0.5
    checks = nodes.resample(6, np.random.default_rng(0))
    for length in _COUNTS:
        grid, step = np.linspace(low, high, length, retstep=True)
        fixed = np.ptp(nodes.points[:, 0]) == 0
        factors = np.array([factor(checks[0, 0])] * length if fixed else [*map(factor, grid)])
        errors = []
        for log_a, log_amplitude, _ in checks:
            i, weights = _lagrange((log_a - low) / step, length)
            pair = np.array([factor(log_a), np.tensordot(weights, factors[i : i + 4], 1)])
            exact, near = kernel_scale * np.exp(2 * log_amplitude) * pair @ pair.swapaxes(1, 2)
            relative = scipy.linalg.eigvalsh(near - exact, exact + np.eye(count))
            errors.append(np.sqrt(np.sum(relative**2) / 2))
        if np.mean(errors) <= _TOLERANCE:
            break

    extra = _padding(count)
    level_variance = np.zeros(count + extra)
    level_variance[count - 1] = solver.constant * LEVEL_SD**2 * (root @ root)
    y, weight, site = solver.sites.terms()
    more = extra if site is None else _padding(len(y))
    whitening = Whitening(
        low,
        step,
        np.pad(factors.diagonal(0, 1, 2), [(0, 0), (0, extra)]),
        np.pad(np.tril(factors, -1), [(0, 0), (0, extra), (0, extra)]),
        np.log(kernel_scale),
        level_variance,
        np.pad(basis.T @ (working.y * working.weight / root), (0, extra)),
        np.pad(basis / root[:, None], (0, extra)),
        solver.center,
        np.pad(y, (0, more), "edge"),
        np.pad(weight, (0, more)),
        None if site is None else np.pad(site, (0, more), "edge"),
        np.pad(np.broadcast_to(solver.sites.offset, y.shape), (0, more)),
    )
    return whitening, float(np.mean(errors))


@jax.custom_vjp
def _substitute(below: Any, weights: Any, gain: Any, right: Any) -> tuple[Any, Any]:
    """w and S w, where S is the weighted sum of `below`, and ``w + gain * (S w) = right``.

    Its gradient takes only products with vectors; JAX's own would build several matrices.
    """
    return _forward(below, weights, gain, right)[0]


def _forward(below: Any, weights: Any, gain: Any, right: Any) -> Any:
    lower = jnp.tensordot(weights, below, 1)
    system = gain[:, None] * lower
    white = solve_triangular(system.T, right, trans=1, unit_diagonal=True)
    parts = below @ white
    earlier = weights @ parts
    return (white, earlier), (lower, system, gain, parts, earlier)


def _backward(saved: Any, cotangents: Any) -> Any:
    (lower, system, gain, parts, earlier), (by_white, by_earlier) = saved, cotangents
    by_right = solve_triangular(system.T, by_white + by_earlier @ lower, unit_diagonal=True)
    return None, parts @ (by_earlier - gain * by_right), -by_right * earlier, by_right


_substitute.defvjp(_forward, _backward)


def _padding(count: int) -> int:
    return max(1 << (count - 1).bit_length(), 32) - count


def _lagrange(position: Any, length: int) -> tuple[Any, list[Any]]:
    """The first of four nodes round `position`, and their weights for cubic interpolation."""
    xp = position.__array_namespace__()
    position = xp.clip(position, 0.0, length - 1.0)
    i = xp.clip(xp.floor(position) - 1, 0, length - 4).astype(int)
    t = position - i
    return i, [
        -(t - 1) * (t - 2) * (t - 3) / 6,
        t * (t - 2) * (t - 3) / 2,
        -t * (t - 1) * (t - 3) / 2,
        t * (t - 1) * (t - 2) / 6,
    ]
