"""Covariance matrices ``formula(s, t, a)`` from definitions: slow, and independent of hbgp."""

from itertools import pairwise
from math import factorial

import numpy as np
from scipy import integrate, special


def matern(nu):
    def formula(s, t, a):
        z = np.sqrt(2 * nu) * a * np.abs(np.subtract.outer(s, t))
        safe = np.where(z > 0, z, 1.0)
        return np.where(z > 0, 2 * (safe / 2) ** nu * special.kv(nu, safe) / special.gamma(nu), 1.0)

    return formula


def riemann_liouville(alpha, release=10.0):
    def motion(s, t):
        if s * t <= 0:
            return 0.0
        near, far = sorted([abs(s), abs(t)])
        power = alpha - 0.5
        own, other = (2 * power, 0.0) if near == far else (power, power)
        integral = _quad(lambda u: (far - u) ** other, 0, near, weight="alg", wvar=(0, own))
        return integral / special.gamma(alpha + 0.5) ** 2

    return _released(motion, int(alpha) + 1, release)


def fractional_brownian(hurst, order=0, release=10.0):
    nodes, weights = special.roots_sh_legendre(4)

    def integrated(s, t):
        """Cauchy's formula in both times, taken along the lines where ``u - v`` is constant."""

        def weight(end, u):
            return np.sign(end) * (end - u) ** (order - 1) / factorial(order - 1)

        def single(end):
            return _quad(lambda u: weight(end, u) * abs(u) ** (2 * hurst), *sorted([0, end]))

        def along(gap):
            low, high = max(min(s, 0), min(t, 0) + gap), min(max(s, 0), max(t, 0) + gap)
            u = low + (high - low) * nodes
            return (
                abs(gap) ** (2 * hurst)
                * (high - low)
                * weights
                @ (weight(s, u) * weight(t, u - gap))
            )

        corners = np.unique([0, s, -t, s - t])
        both = sum(_quad(along, *pair) for pair in pairwise(corners))
        return ((single(s) * t**order + single(t) * s**order) / factorial(order) - both) / 2

    def plain(s, t):
        return (abs(s) ** (2 * hurst) + abs(t) ** (2 * hurst) - abs(s - t) ** (2 * hurst)) / 2

    return _released(integrated if order else plain, order, release)


def exponential_series(length):
    i = np.arange(1.0, 2001)

    def formula(s, t, a):
        scale = a * length
        variances, reach = np.exp(-i / scale) / scale, 1 / (np.pi * (scale + 0.5))

        def variogram(step):
            return 2 * variances.sum() * step**2 / (reach**2 + step**2)

        return _series(variances, s / length, t / length, variogram)

    return formula


def truncated_series(alpha, terms, length):
    variances = np.arange(1.0, terms + 1) ** (-1 - 2 * alpha)
    return lambda s, t, a: _series(variances, s / length, t / length, _power(alpha))


def polynomial_series(alpha, length):
    # A smooth taper removes only terms that cancel, except where they do not oscillate at all.
    i = np.arange(1.0, 20_001)
    variances = i ** (-1 - 2 * alpha) * special.erfc((i - 10_000) / 1500) / 2
    removed = special.zeta(1 + 2 * alpha) - variances.sum()

    def formula(s, t, a):
        u, v = np.clip(s / length, 0, 1)[:, None], np.clip(t / length, 0, 1)
        steady = 1.0 * (u == v) + (u + v == 0) - (u + v == 2)
        return _series(variances, s / length, t / length, _power(alpha)) + removed * steady

    return formula


def _power(alpha):
    return lambda step: np.abs(np.pi * step) ** min(2 * alpha, 2)


def _series(variances, s, t, variogram):
    """The sum on [0, 1], a process beyond each end, and the floor under the variance."""
    frequencies = np.pi * (np.arange(len(variances)) + 0.5)
    left, right = (np.sqrt(2) * np.cos(np.outer(np.clip(x, 0, 1), frequencies)) for x in (s, t))
    sides = [(u.clip(0)[:, None], v.clip(0)) for u, v in [(s - 1, t - 1), (-s, -t)]]
    beyond = sum(variogram(u) + variogram(v) - variogram(u - v) for u, v in sides) / 2
    return left * variances @ right.T + beyond + 1e-12


def _released(motion, degree, release):
    def formula(s, t, a):
        u, v = a * s[:, None], a * t
        polynomial = sum((u * v) ** j / factorial(j) ** 2 for j in range(degree + 1))
        return release**2 * polynomial + np.vectorize(motion)(u, v)

    return formula


def _quad(function, low, high, **weight):
    return integrate.quad(function, low, high, epsabs=1e-13, epsrel=1e-12, limit=200, **weight)[0]
