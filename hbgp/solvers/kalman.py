"""The recursions behind the Markov solver, each over one block of steps.

Matrices have shape (state, state, *lanes), with one lane for each set of hyperparameters, so that
every operation is elementwise over the lanes. Variances are in units of the noise variance.
"""

from math import factorial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from hbgp.compilation import compiled, fused
from hbgp.kernels import Kernel

#: The gap that marks the first step, which draws the state at x = 0 from its initial law.
START = -1.0


@compiled
@fused
def filter_block(kernel: Kernel, carry: Any, steps: Any, a: Any, ratio: Any) -> Any:
    """Kalman-filter the two columns (y, 1), adding to the log determinant and their Gram matrix."""
    gap, weight, columns = _unpack(steps)

    def step(carry: Any, inputs: Any) -> Any:
        mean, covariance, log_determinant, gram = carry
        move, noise, weight, columns = inputs
        mean = _product(move, mean)
        covariance = _product(_product(move, covariance), _transpose(move)) + ratio * noise
        spread = weight * covariance[0, 0]
        precision = weight / (1 + spread)
        surprise = columns[:, None, None] - mean[0]
        gain = covariance[:, :1] * precision
        # Scaling the first row and column avoids a subtraction that precise data would ruin.
        covariance = jnp.where(
            edge, covariance / (1 + spread), covariance - gain * _transpose(covariance[:, :1])
        )
        gram = gram + precision * surprise[:, None] * surprise
        return (mean + gain * surprise, covariance, log_determinant + jnp.log1p(spread), gram), None

    moves, noises = _transitions(kernel, gap[:, None, None], a)
    index = np.arange(moves.shape[1])
    edge = (np.outer(index, index) == 0)[:, :, None, None]
    return jax.lax.scan(step, carry, (moves, noises, weight, columns))[0]


@compiled
@fused
def backward_block(kernel: Kernel, carry: Any, steps: Any, a: Any, ratio: Any) -> Any:
    """Pass the data's information leftward, and give each step's transition given all data.

    This is the square-root information filter, which stays accurate on noise-free data. It
    carries the rows ``[R, z]`` of a least-squares problem in the state, with a column of z each
    for y and 1. Given the state s before a step, the state after it is
    ``move @ s + pull + root @ normals``.
    """
    gap, weight, columns = _unpack(steps)

    def step(rows: Any, inputs: Any) -> Any:
        move, root, weight, columns = inputs
        both = jnp.concatenate([root, move], axis=1)
        observed = jnp.broadcast_to(columns[None, :, None], (1, 2, len(a)))
        system = jnp.concatenate(
            [
                jnp.broadcast_to(
                    np.eye(size, 2 * size + 2)[:, :, None], (size, 2 * size + 2, len(a))
                ),
                jnp.concatenate([_product(rows[:, :size], both), rows[:, size:]], axis=1),
                weight * jnp.concatenate([both[:1], observed], axis=1),
            ]
        )
        triangle = _triangularise(system, 2 * size)
        return triangle[size:, size:], triangle[:size]

    def transition(move: Any, root: Any, triangle: Any) -> Any:
        root = _divide(root, triangle[:, :size])
        rest = _product(root, triangle[:, size:])
        return move - rest[:, :size], rest[:, size:], root

    moves, noises = _transitions(kernel, gap[:, None], a)
    size, roots = moves.shape[1], jax.vmap(_cholesky)(noises) * jnp.sqrt(ratio)
    inputs = (moves, roots, jnp.sqrt(weight), columns)
    carry, triangles = jax.lax.scan(step, carry, inputs, reverse=True)
    return carry, jax.vmap(transition)(moves, roots, triangles)


@compiled
@fused
def forward_block(_: None, carry: Any, transitions: Any, normals: Any) -> Any:
    """Run the transitions rightward, for f's means given y and 1, centred draws, and its variance.

    Also returns the state after the first step, if that step is the start.
    """
    moves, pulls, roots = transitions

    def step(carry: Any, inputs: Any) -> Any:
        mean, covariance = carry
        move, pull, spread = inputs
        mean = _product(move, mean) + pull
        covariance = _product(_product(move, covariance), _transpose(move)) + spread
        return (mean, covariance), jnp.concatenate([mean[0], covariance[0, :1]])

    spreads = jax.vmap(lambda root: _product(root, _transpose(root)))(roots)
    pulls = jnp.concatenate([pulls, jax.vmap(_product)(roots, normals)], axis=2)
    return *jax.lax.scan(step, carry, (moves, pulls, spreads)), (pulls[0], spreads[0])


def _unpack(steps: Any) -> tuple[Any, Any, Any]:
    gap, weight, y = steps
    return gap, weight, jnp.stack([y, jnp.ones_like(y)], axis=1)


def _transitions(kernel: Kernel, gap: Any, a: Any) -> tuple[Any, Any]:
    """The transition matrix and its noise covariance, as (step, state, state, *lanes)."""
    form = kernel.state_space()
    assert form is not None
    size = len(form.shift)
    time = form.rate * a * jnp.maximum(gap, 0.0)
    powers = [np.linalg.matrix_power(form.shift, k) / factorial(k) for k in range(size)]
    weights = np.zeros((2 * size - 1, size, size))
    for i, j in np.ndindex(size, size):
        weights[i + j] += form.diffusion * np.outer(powers[i][:, -1], powers[j][:, -1])
    if form.decay:
        time = jnp.minimum(time, 100.0)
    integrals = _power_integrals(time, 2 * form.decay, len(weights))

    def combine(matrices: Any, factors: Any) -> Any:
        return sum(
            matrix.reshape(size, size, *[1] * a.ndim) * factor[:, None, None]
            for matrix, factor in zip(matrices, factors, strict=True)
        )

    start = gap == START
    damping = jnp.where(start, 0.0, jnp.exp(-form.decay * time))
    return (
        combine(powers, [damping * time**k for k in range(size)]),
        combine([*weights, form.initial], [*integrals, start]),
    )


def _power_integrals(time: Any, decay: float, count: int) -> list[Any]:
    """The integrals of ``s^k exp(-decay s)`` from 0 to `time`, to full relative precision."""
    if not decay:
        return [time ** (k + 1) / (k + 1) for k in range(count)]
    z = decay * time
    damping = jnp.exp(-z)
    terms = [damping * z**k / factorial(k) for k in range(count + 1)]
    series = 1.0
    for k in range(count + 12, count, -1):
        series = 1 + series * z * (1 / k)
    tails = [jnp.where(z < 0.7, terms[count] * series, 1 - sum(terms[:count]))]
    for k in range(count - 1, 0, -1):
        tails.insert(0, tails[0] + terms[k])
    return [factorial(k) / decay ** (k + 1) * tail for k, tail in enumerate(tails)]


def _transpose(matrix: Any) -> Any:
    return matrix.swapaxes(0, 1)


def _product(left: Any, right: Any) -> Any:
    return sum(left[:, k : k + 1] * right[k : k + 1] for k in range(right.shape[0]))


def _triangularise(matrix: Any, count: int) -> Any:
    """The first `count` rows of R in a QR factorisation, by modified Gram-Schmidt."""
    rows = []
    for k in range(count):
        products = _product(_transpose(matrix[:, :1]), matrix)
        scale = jax.lax.rsqrt(products[:, :1] + 1e-290)
        rows.append(jnp.pad(products * scale, [(0, 0), (k, 0), (0, 0)]))
        matrix = matrix[:, 1:] - (matrix[:, :1] * scale) * (products[:, 1:] * scale)
    return jnp.concatenate(rows)


def _divide(matrix: Any, upper: Any) -> Any:
    """``matrix @ inverse(upper)``, for an upper triangular matrix."""
    columns = []
    for k in range(len(upper)):
        columns.append(matrix[:, k : k + 1] / upper[k, k])
        matrix = matrix - columns[k] * upper[k : k + 1]
    return jnp.concatenate(columns, axis=1)


def _cholesky(covariance: Any) -> Any:
    """The lower factor of a covariance that may be zero."""
    columns = []
    for k in range(len(covariance)):
        pivot = covariance[k, k]
        below = (np.arange(len(covariance)) >= k)[:, None, None] & (pivot > 0)
        columns.append(jnp.where(below, covariance[:, k : k + 1] * jax.lax.rsqrt(pivot), 0.0))
        covariance = covariance - columns[k] * _transpose(columns[k])
    return jnp.concatenate(columns, axis=1)
