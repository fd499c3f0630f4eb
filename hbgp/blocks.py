"""A Gaussian-process prior, with its hyperpriors, for use inside any NumPyro model."""

import math
import warnings
from collections.abc import Mapping
from dataclasses import dataclass
from numbers import Real
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import numpyro
import numpyro.distributions as dist
import scipy.linalg
from jax.scipy.linalg import solve_triangular

from hbgp.errors import (
    ConvergenceWarning,
    InputError,
    require_choice,
    require_count,
    require_positive,
)
from hbgp.hyperpriors import Oracle, RateAdaptive
from hbgp.inputs import Axis, read_sample
from hbgp.kernels import SHORTHANDS, Kernel
from hbgp.priors import as_prior

__all__ = ["GaussianProcess", "gaussian_process"]

#: Relative to the variance at each point.
_JITTER = 1e-10
#: Leaving out this share of an sd makes the sd 3% too small.
_TOLERANCE = 0.25
_MOST_POINTS = 2000
_STENCIL = 4


@dataclass(frozen=True, eq=False)
class GaussianProcess:
    """``f = constant + amplitude * G(a x)`` at some rows. `gaussian_process` makes one.

    f is sampled at knots, and is a cubic between them. Its sites are `name` followed by "_a",
    "_amplitude", "_white" and, for the values at the knots, "_knots".
    """

    name: str
    kernel: Kernel
    priors: Mapping[str, Any]
    constant_sd: float
    axis: Axis
    #: The smallest x, from which the two arrays below are measured.
    origin: float
    x: np.ndarray
    knots: np.ndarray
    #: Each row's neighbouring knots, and their weights.
    neighbours: np.ndarray
    weights: np.ndarray
    #: Maps f at the knots to coordinates that the prior and the data both leave nearly independent.
    basis: np.ndarray
    #: The data's precision for each of those coordinates.
    precision: float

    def sample(self) -> Any:
        """Add the hyperparameters and f to the enclosing model, and return f at the rows."""
        a, amplitude = (self._hyperparameter(name) for name in ("a", "amplitude"))
        factor = self._factor(a, amplitude)
        # Whitening suits a coordinate that the prior determines, and centring one that the data
        # do. Each is centred as far as its signal-to-noise ratio says; the law of f is the same.
        ratio = self.precision * jnp.diagonal(factor) ** 2
        pull = self.precision * jnp.diagonal(factor) / jnp.sqrt(1 + ratio)
        mixing = jnp.diag(jnp.sqrt(1 + ratio)) + pull[:, None] * jnp.tril(factor, -1)
        white = numpyro.sample(f"{self.name}_white", dist.MultivariateNormal(scale_tril=mixing))
        f = np.linalg.inv(self.basis) @ (factor @ solve_triangular(mixing, white, lower=True))
        return self._interpolate(numpyro.deterministic(f"{self.name}_knots", f))

    def features(self) -> Any:
        """Add the hyperparameters to the enclosing model, and return a (rows, knots) matrix.

        Times standard normals it is f. With one for each input, ``left @ normals @ right.T`` is a
        GP on a grid, whose kernel is the product of the two.
        """
        a, amplitude = (self._hyperparameter(name) for name in ("a", "amplitude"))
        return self._interpolate((np.linalg.inv(self.basis) @ self._factor(a, amplitude)).T).T

    def predict(self, samples: Mapping[str, Any], x_new: Any, seed: int = 0) -> np.ndarray:
        """Draw f jointly at `x_new`, once for each draw in ``mcmc.get_samples()``.

        Returns
        -------
        ndarray
            Shape (draws, len(x_new)).

        Warns
        -----
        ConvergenceWarning
            If `interpolation_error` is above 0.25.
        """
        points, position = np.unique(self.axis.encode(x_new) - self.origin, return_inverse=True)
        require_count("the number of distinct points in x_new", len(points), 0, _MOST_POINTS)
        rng = np.random.default_rng(require_count("seed", seed, 0, 2**128))
        if (error := self.interpolation_error(samples)) > _TOLERANCE:
            message = (
                f"{len(self.knots)} knots are too few for {self.name}: what lies between them is "
                f"{error:.2f} of its posterior sd. Use more knots or a smoother kernel."
            )
            warnings.warn(message, ConvergenceWarning, stacklevel=2)
        count, paths = len(self.knots), []
        for a, amplitude, f in zip(*self._draws(samples), strict=True):
            factor = np.linalg.cholesky(self._covariance(np.r_[self.knots, points], a, amplitude))
            white = scipy.linalg.solve_triangular(factor[:count, :count], f, lower=True)
            paths.append(factor[count:] @ np.r_[white, rng.standard_normal(len(points))])
        return np.array(paths)[:, position]

    def interpolation_error(self, samples: Mapping[str, Any]) -> float:
        """The sd of the GP about the cubic between knots, over the posterior sd of f.

        Both are root mean squares over the rows. It is 0 when every distinct x is a knot.
        """
        a, amplitude, f = self._draws(samples)
        rows = slice(None, None, len(self.x) // _MOST_POINTS + 1)
        points = np.c_[self.x[rows], self.knots[self.neighbours[rows]]]
        contrast = np.c_[-np.ones(len(points)), self.weights[rows]]
        missed = [
            amplitude[i] ** 2 * np.einsum("ni,nij,nj", contrast, cov, contrast) / len(points)
            for i in range(0, len(a), len(a) // 50 + 1)
            for cov in [self.kernel.cov(points[:, :, None], points[:, None], a[i])]
        ]
        variance = self._interpolate(f, rows).var(axis=0).mean()
        return math.sqrt(max(np.mean(missed), 0.0) / variance)

    def _hyperparameter(self, name: str) -> Any:
        if not jax.config.read("jax_enable_x64"):
            raise InputError("hbgp.blocks needs 64-bit JAX: call numpyro.enable_x64() first")
        prior = self.priors[name]
        free = isinstance(prior, dist.Distribution)
        return numpyro.sample(f"{self.name}_{name}", prior) if free else jnp.asarray(prior, float)

    def _covariance(self, x: np.ndarray, a: Any, amplitude: Any) -> Any:
        covariance = amplitude**2 * self.kernel.cov(x[:, None], x, a) + self.constant_sd**2
        return covariance * (1 + _JITTER * np.eye(len(x)))

    def _factor(self, a: Any, amplitude: Any) -> Any:
        covariance = self._covariance(self.knots, a, amplitude)
        return jnp.linalg.cholesky(self.basis @ covariance @ self.basis.T)

    def _interpolate(self, f: Any, rows: slice = slice(None)) -> Any:
        return (f[..., self.neighbours[rows]] * self.weights[rows]).sum(axis=-1)

    def _draws(self, samples: Mapping[str, Any]) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """a, the amplitude and f at the knots, with all chains in one axis."""

        def site(name: str) -> np.ndarray:
            if f"{self.name}_{name}" not in samples:
                raise InputError(f"samples lacks '{self.name}_{name}'; pass mcmc.get_samples()")
            return np.asarray(samples[f"{self.name}_{name}"], float)

        f = site("knots").reshape(-1, len(self.knots))
        if len(f) < 2:
            raise InputError("samples must hold at least two draws")
        a, amplitude = (
            site(name).ravel() if isinstance(prior, dist.Distribution) else np.full(len(f), prior)
            for name, prior in self.priors.items()
        )
        return a, amplitude, f


def gaussian_process(
    x: Any,
    kernel: str | Kernel = "matern52",
    *,
    a: Any = None,
    amplitude: Any = None,
    constant_sd: float = 0.0,
    knots: int = 32,
    precision: Any = 0.0,
    name: str = "f",
) -> GaussianProcess:
    """Prepare a GP prior on the rows `x`. Call this once, and its `sample` inside the model.

    Parameters
    ----------
    x
        Numbers or datetimes, in any order and with any ties. Time is measured in days.
    kernel
        A kernel from `hbgp.kernels`, or its shorthand.
    a, amplitude
        A NumPyro distribution on positive numbers, or a number that fixes the value; for a, also
        `RateAdaptive` or `Oracle`. The defaults are log-normal, with medians 2 / range and 1, and
        logarithms of sd 1. The amplitude of a self-similar kernel is fixed at 1 by default.
    constant_sd
        If positive, f includes a constant with a normal prior of this sd.
    knots
        How many evenly spaced values of f to sample. If x has no more distinct values than this,
        those are the knots, and the prior is exact.
    precision
        Roughly how much each row says about f there: ``1 / noise_sd²``, or the count for a Poisson
        row. A number, or one for each row. It leaves the model as it is, and keeps NUTS efficient
        when the data are strong. With 0 the sampled coordinates are standard normal.
    name
        Starts the name of every site, so that a model can hold several GPs.
    """
    x, axis, missing = read_sample(x, drop_missing=True)
    if missing:
        raise InputError(f"x is missing or infinite in {missing} of its rows; remove them")
    distinct = np.unique(x)
    origin, width = distinct[0], distinct[-1] - distinct[0]
    if not isinstance(kernel, Kernel):
        kernel = SHORTHANDS[require_choice("kernel", kernel, SHORTHANDS)]
    kernel = kernel.bind(width)
    if not (isinstance(constant_sd, Real) and constant_sd == 0):
        require_positive("constant_sd, unless 0,", constant_sd)

    x = x - origin
    if len(distinct) <= require_count("knots", knots, _STENCIL, _MOST_POINTS):
        points = distinct - origin
        neighbours, weights = np.searchsorted(points, x)[:, None], np.ones((len(x), 1))
    else:
        points = np.linspace(0, width, knots)
        neighbours, weights = _cubic_weights(x * ((knots - 1) / width), knots)

    shares = abs(weights) / abs(weights).sum(axis=1, keepdims=True)
    at_knots = np.bincount(neighbours.ravel(), (_per_row(precision, len(x)) * shares).ravel())
    typical = at_knots.mean()
    root = np.sqrt(0.01 + at_knots / (typical or 1.0))
    # At this scale even a smooth kernel's eigenvalues stand above rounding, so they have an order.
    covariance = kernel.cov(points[:, None], points, len(points) / (4 * width)) + constant_sd**2
    basis = np.linalg.eigh(covariance * np.outer(root, root))[1].T[::-1] * root
    priors = _priors(a, amplitude, kernel, len(x), width)
    geometry = (axis, origin, x, points, neighbours, weights, basis, typical)
    return GaussianProcess(name, kernel, priors, constant_sd, *geometry)


def _priors(a: Any, amplitude: Any, kernel: Kernel, n: int, width: float) -> dict[str, Any]:
    if not kernel.has_scale and a is not None:
        raise InputError(f"{kernel} has no scale a; leave it out")
    if a is None:
        a = dist.LogNormal(math.log(2 / width), 1.0) if kernel.has_scale else 1.0
    if isinstance(a, RateAdaptive | Oracle):
        a = a.bind(kernel, n, 1, width)
    if amplitude is None:
        amplitude = 1.0 if kernel.self_similar else dist.LogNormal(0.0, 1.0)
    priors = {"a": a, "amplitude": amplitude}
    for name, prior in priors.items():
        as_prior(name, prior)
        if isinstance(prior, dist.Distribution) and getattr(prior.support, "lower_bound", -1) < 0:
            raise InputError(f"the prior of {name} allows negative values; truncate it at 0")
    return priors


def _per_row(precision: Any, n: int) -> np.ndarray:
    values = np.asarray(precision)
    valid = values.dtype.kind in "fiu" and values.shape in ((), (n,))
    if not (valid and np.all(np.isfinite(values) & (values >= 0))):
        raise InputError(f"precision must be one number, or {n}, each finite and at least 0")
    return values.reshape(-1, 1)


def _cubic_weights(position: np.ndarray, count: int) -> tuple[np.ndarray, np.ndarray]:
    """Lagrange interpolation from the four nearest of the integers below `count`."""
    first, stencil = np.clip(position.astype(int) - 1, 0, count - _STENCIL), np.arange(_STENCIL)
    weights = np.vander(position - first, _STENCIL) @ np.linalg.inv(np.vander(stencil))
    return first[:, None] + stencil, weights
