"""Dense NumPy and SciPy references, written from the formulas and importing nothing from hbgp.

A *kernel* here is a function ``kernel(s, t, a)`` that returns the unit-amplitude covariance matrix.
``mean="constant"`` adds a constant under a flat prior of density one.
"""

from dataclasses import dataclass
from math import factorial
from numbers import Real

import numpy as np
from scipy import linalg, special

NAMES = ("a", "amplitude", "noise_sd")


def _stationary(profile):
    return lambda s, t, a: profile(a * np.abs(np.subtract.outer(s, t)))


KERNELS = {
    "se": _stationary(lambda r: np.exp(-(r**2) / 2)),
    "matern12": _stationary(lambda r: np.exp(-r)),
    "matern32": _stationary(lambda r: (1 + 3**0.5 * r) * np.exp(-(3**0.5) * r)),
    "matern52": _stationary(lambda r: (1 + 5**0.5 * r + 5 * r**2 / 3) * np.exp(-(5**0.5) * r)),
}


def integrated_brownian(origin, order=1, release=10.0):
    """The kernel of ``release * sum_j Z_j u^j / j! + (I^order W)(u)`` at ``u = a (x - origin)``.

    W is two-sided, so its parts left and right of the origin are independent.
    """
    # Gauss-Legendre with order + 1 nodes is exact for the polynomial integrand below.
    nodes, weights = special.roots_sh_legendre(order + 1)

    def kernel(s, t, a):
        u, v = a * (np.asarray(s)[:, None] - origin), a * (np.asarray(t)[None, :] - origin)
        polynomial = sum((u * v) ** j / factorial(j) ** 2 for j in range(order + 1))
        shared = np.minimum(np.abs(u), np.abs(v)) * (u * v > 0)
        integral = shared * sum(
            weight * ((np.abs(u) - node * shared) * (np.abs(v) - node * shared)) ** order
            for node, weight in zip(nodes, weights, strict=True)
        )
        return release**2 * polynomial + integral / factorial(order) ** 2

    return kernel


def log_evidence(kernel, x, y, a, amplitude, noise_sd, mean="constant"):
    """The log density of y with f integrated out."""
    covariance = amplitude**2 * kernel(x, x, a) + noise_sd**2 * np.eye(len(x))
    factor = linalg.cholesky(covariance, lower=True)
    data, ones = linalg.solve_triangular(factor, np.c_[y, np.ones(len(x))], lower=True).T
    value = -np.log(np.diag(factor)).sum() - len(x) * np.log(2 * np.pi) / 2
    if mean == "constant":
        data = data - ones * (ones @ data) / (ones @ ones)
        value += np.log(2 * np.pi / (ones @ ones)) / 2
    return value - data @ data / 2


def conditional(kernel, x, y, x_new, a, amplitude, noise_sd, mean="constant"):
    """The posterior mean and covariance matrix of f at x_new, for given hyperparameters."""
    factor = linalg.cho_factor(amplitude**2 * kernel(x, x, a) + noise_sd**2 * np.eye(len(x)))
    cross = amplitude**2 * kernel(x, x_new, a)
    gain = linalg.cho_solve(factor, cross)
    center, covariance = gain.T @ y, amplitude**2 * kernel(x_new, x_new, a) - cross.T @ gain
    if mean == "constant":
        pull = linalg.cho_solve(factor, np.ones(len(x)))
        left_over = 1 - gain.sum(axis=0)
        center = center + left_over * (pull @ y) / pull.sum()
        covariance = covariance + np.outer(left_over, left_over) / pull.sum()
    return center, covariance


@dataclass(frozen=True)
class GridPosterior:
    """The joint posterior on a grid of cells that are even in the logs of the hyperparameters.

    Attributes
    ----------
    logs : dict
        For each name, the cells' midpoints on the log scale; one value for a fixed parameter.
    weights : ndarray
        The mass of each cell, with axes a, amplitude and noise_sd.
    mean, sd : ndarray
        The moments of f at x_new, over the whole mixture.
    """

    logs: dict
    weights: np.ndarray
    mean: np.ndarray
    sd: np.ndarray

    def marginal(self, name):
        return self.weights.sum(axis=tuple(k for k in range(3) if NAMES[k] != name))

    def log_moments(self, name):
        """The posterior mean and sd of the parameter's log."""
        mass, logs = self.marginal(name), self.logs[name]
        return mass @ logs, np.sqrt(mass @ (logs - mass @ logs) ** 2)

    def cdf(self, name, values):
        logs = self.logs[name]
        step = logs[1] - logs[0]
        edges = np.r_[logs[0] - step / 2, logs + step / 2]
        return np.interp(np.log(values), edges, np.r_[0, np.cumsum(self.marginal(name))])


def grid_posterior(kernel, x, y, x_new, priors, mean="constant", ranges=None, size=60, zooms=2):
    """Integrate over a, amplitude and noise_sd by brute force.

    Parameters
    ----------
    priors : dict
        For each name, a number (fixed) or a frozen SciPy distribution.
    ranges : dict, optional
        ``(low, high)`` for some names; this truncates their priors. The others span all but 2e-9
        of their prior's mass.
    size : int or tuple of three ints
        The number of cells along each axis.
    zooms : int
        How often the grid shrinks to the box that holds every cell within 16 nats of the best.
    """
    sizes = dict(zip(NAMES, np.broadcast_to(size, 3), strict=True))
    free = [name for name in NAMES if not isinstance(priors[name], Real)]
    box = {
        name: np.log((ranges or {}).get(name, priors[name].ppf([1e-9, 1 - 1e-9]))) for name in free
    }
    for _ in range(zooms + 1):
        edges = {name: np.linspace(*box[name], sizes[name] + 1) for name in free}
        logs = {
            name: (edges[name][1:] + edges[name][:-1]) / 2
            if name in free
            else np.log([priors[name]])
            for name in NAMES
        }
        slices = [_slice(kernel, x, y, x_new, a, logs, mean) for a in np.exp(logs["a"])]
        density, centers, variances = map(np.array, zip(*slices, strict=True))
        for name, axis in zip(NAMES, np.ix_(*logs.values()), strict=True):
            if name in free:
                density += priors[name].logpdf(np.exp(axis)) + axis
        for name, cells in zip(NAMES, np.nonzero(density > density.max() - 16), strict=True):
            if name in free:
                box[name] = edges[name][
                    [max(cells.min() - 1, 0), min(cells.max() + 2, sizes[name])]
                ]
    weights = special.softmax(density)
    center = np.tensordot(weights, centers, 3)
    variance = np.tensordot(weights, variances + (centers - center) ** 2, 3)
    return GridPosterior(logs, weights, center, np.sqrt(variance))


def _slice(kernel, x, y, x_new, a, logs, mean):
    """`log_evidence` and the moments of `conditional` at one a, for every amplitude and noise."""
    values, vectors = linalg.eigh(kernel(x, x, a), driver="evd")
    data, ones, cross = vectors.T @ y, vectors.sum(axis=0), vectors.T @ kernel(x, x_new, a)
    signal = np.exp(2 * logs["amplitude"])[:, None, None]
    precision = 1 / (signal * values.clip(0) + np.exp(2 * logs["noise_sd"])[:, None])
    evidence = (np.log(precision / (2 * np.pi)).sum(axis=-1) - precision @ data**2) / 2
    center = signal * (precision @ (data[:, None] * cross))
    variance = signal * np.diag(kernel(x_new, x_new, a)) - signal**2 * (precision @ cross**2)
    if mean == "constant":
        information, score = precision @ ones**2, precision @ (ones * data)
        left_over = 1 - signal * (precision @ (ones[:, None] * cross))
        evidence += (score**2 / information + np.log(2 * np.pi / information)) / 2
        center += left_over * (score / information)[..., None]
        variance += left_over**2 / information[..., None]
    return evidence, center, variance
