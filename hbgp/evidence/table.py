"""The evidence as a bicubic interpolant, so that evaluating it never touches the data."""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from hbgp.solvers.base import Scaling

STENCIL = 5


class Table(NamedTuple):
    """`Evidence.terms` on an uneven grid, continued beyond the grid as a constant.

    Call it with a, amplitude and noise_sd for the log evidence, in JAX.
    """

    log_a: Any
    log_ratio: Any
    #: Shape (A, 2, R, 2, 2): node and derivative in log a, the same in log ratio, and the term.
    values: Any
    scaling: Scaling

    @classmethod
    def interpolating(
        cls, log_a: np.ndarray, log_ratio: np.ndarray, terms: np.ndarray, scaling: Scaling
    ) -> "Table":
        """From terms of shape (A, R, 2). Slopes are local, so that a cliff does not ring."""
        along_ratio = np.stack([terms, _stencil(log_ratio, terms, 1, axis=1)], axis=2)
        values = np.stack([along_ratio, _stencil(log_a, along_ratio, 1, axis=0)], axis=1)
        return cls(log_a, log_ratio, values, scaling)

    def __call__(self, a: Any, amplitude: Any, noise_sd: Any) -> Any:
        log_ratio, log_variance = self.scaling.split(jnp.log(amplitude), jnp.log(noise_sd))
        return self.scaling.log_evidence(self.terms(jnp.log(a), log_ratio), log_variance)

    def terms(self, log_a: Any, log_ratio: Any) -> Any:
        """Both terms at one point, in JAX."""
        i, by_a = _hermite(self.log_a, log_a)
        j, by_ratio = _hermite(self.log_ratio, log_ratio)
        cell = jax.lax.dynamic_slice(self.values, (i, 0, j, 0, 0), (2, 2, 2, 2, 2))
        weights = jnp.stack(by_a)[:, None, None] * jnp.stack(by_ratio)[:, None]
        return jnp.sum(weights * cell.reshape(4, 4, 2), axis=(0, 1))

    def columns(self, log_a: np.ndarray) -> np.ndarray:
        """The table at each a, in NumPy, to be passed to `along`."""
        i, weights = _hermite(self.log_a, log_a)
        flat = self.values.reshape(2 * len(self.log_a), -1)
        columns = sum(weight[:, None] * flat[2 * i + k] for k, weight in enumerate(weights))
        return np.reshape(columns, (len(log_a), -1, 2))

    def along(self, columns: np.ndarray, log_ratio: np.ndarray, row: np.ndarray) -> np.ndarray:
        """Both terms, as (2, N), at N log ratios, each in its own `row` of `columns`."""
        j, weights = _hermite(self.log_ratio, log_ratio)
        first = 2 * j + columns.shape[1] * row
        flat = columns.reshape(-1, 2).T
        return np.asarray(sum(w * flat.take(first + k, axis=1) for k, w in enumerate(weights)))

    def log_evidence(self, points: np.ndarray) -> np.ndarray:
        """The log evidence at rows of (log a, log amplitude, log noise_sd), in NumPy."""
        log_ratio, log_variance = self.scaling.split(points[:, 1], points[:, 2])
        terms = self.along(self.columns(points[:, 0]), log_ratio, np.arange(len(points)))
        return self.scaling.log_evidence(terms, log_variance)

    def errors(self) -> tuple[np.ndarray, np.ndarray]:
        """Estimated interpolation errors in nats, along a as (A - 1, R) and ratio as (A, R - 1)."""
        terms = self.values[:, 0, :, 0]
        profile = 0.5 * (terms[..., 0] + self.scaling.freedom * terms[..., 1])

        def bound(nodes: np.ndarray, values: np.ndarray) -> np.ndarray:
            quartic = np.abs(_stencil(nodes, values, 4, axis=0))
            return (quartic[1:] + quartic[:-1]) * np.diff(nodes)[:, None] ** 4 / 16

        return bound(self.log_a, profile), bound(self.log_ratio, profile.T).T

    def padded(self) -> "Table":
        """The same table in one of a few shapes, so that programs that take it are reused."""
        size = 128 << ((max(len(self.log_a), len(self.log_ratio)) - 1) // 128).bit_length()
        extra_a, extra_ratio = size - len(self.log_a), size - len(self.log_ratio)
        return Table(
            np.pad(self.log_a, (0, extra_a), "edge"),
            np.pad(self.log_ratio, (0, extra_ratio), "edge"),
            np.pad(self.values, [(0, extra_a), (0, 0), (0, extra_ratio), (0, 0), (0, 0)]),
            self.scaling,
        )


def interval_of(nodes: Any, x: Any) -> Any:
    """The index of the interval between `nodes` that holds x, or of the nearest one."""
    if isinstance(nodes, np.ndarray):
        return np.searchsorted(nodes[1:-1], x)
    return jnp.sum(nodes[1:] < jnp.minimum(x, nodes[-1]))


def _hermite(nodes: Any, x: Any) -> tuple[Any, list[Any]]:
    """The interval, and the weights of the value and the slope at its left and right ends."""
    xp = nodes.__array_namespace__()
    i = interval_of(nodes, x)
    left = nodes[i]
    width = nodes[i + 1] - left
    t = xp.minimum(xp.maximum((x - left) / width, 0.0), 1.0)
    rise, bend = t * t * (3 - 2 * t), width * t * (1 - t)
    return i, [1 - rise, bend * (1 - t), rise, -bend * t]


def _stencil(nodes: np.ndarray, values: np.ndarray, power: int, axis: int) -> np.ndarray:
    """At each node, one Taylor coefficient of the quartic through the five nodes around it."""
    count = len(nodes)
    rows = np.arange(count)[:, None]
    around = np.minimum(np.maximum(rows - 2, 0), count - STENCIL) + np.arange(STENCIL)
    offsets = nodes[around] - nodes[:, None]
    span = offsets[:, -1:] - offsets[:, :1]
    vandermonde = np.vander((offsets / span).ravel(), STENCIL, True).reshape(count, STENCIL, -1)
    matrix = np.zeros((count, count))
    matrix[rows, around] = np.linalg.inv(vandermonde)[:, power] / span**power
    moved = values.swapaxes(0, axis)
    return (matrix @ moved.reshape(count, -1)).reshape(moved.shape).swapaxes(0, axis)
