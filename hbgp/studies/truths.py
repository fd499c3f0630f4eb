"""The true functions that a study tries to recover."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cache, partial
from pathlib import Path
from typing import Any

import jax
import numpy as np
from scipy import fft, special

from hbgp.errors import InputError
from hbgp.kernels import Kernel

SERIES_TERMS = 4096
# Linear interpolation between this many nodes is within 1e-5 of the thesis's series.
_SERIES_NODES = 2**18


@dataclass(frozen=True)
class Curve:
    """A fixed truth.

    Parameters
    ----------
    name
        Its label in the results.
    function
        Maps an array of x to an array of the same shape.
    domain
        The interval on which x is uniform.
    """

    name: str
    function: Callable[[np.ndarray], Any]
    domain: tuple[float, float] = (0.0, 1.0)

    # A sample or a series is simulated from f on this many equal cells.
    CELLS = 2**15

    def values(self, x: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        """Evaluate the curve. It is the same in every replication, so `rng` is not used."""
        values = np.asarray(self.function(x.copy()), dtype=float)
        if values.shape != x.shape or not np.isfinite(values).all():
            raise InputError(f"the truth {self.name!r} must give one finite value for each x")
        return values


@dataclass(frozen=True)
class PriorDraw:
    """A fresh truth in every replication: `amplitude` times a path of the process at scale `a`.

    Each of the two is a number or a NumPyro distribution to draw it from.
    """

    name: str
    kernel: Kernel
    a: Any
    amplitude: Any
    domain: tuple[float, float] = (0.0, 1.0)

    # The draw factorises the dense covariance, to stay independent of the solvers under study.
    MAX_ROWS = 5000
    CELLS = 2**10

    def values(self, x: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        """Draw the hyperparameters, then one path at `x`."""
        with jax.enable_x64(True):
            a, amplitude = (
                float(prior.sample(jax.random.key(rng.integers(2**31))))
                if hasattr(prior, "sample")
                else prior
                for prior in (self.a, self.amplitude)
            )
        covariance = self.kernel.cov(x[:, None], x[None, :], a)
        jitter = 1e-10 * covariance.diagonal().max() * np.eye(len(x))
        return amplitude * np.linalg.cholesky(covariance + jitter) @ rng.standard_normal(len(x))


Truth = Curve | PriorDraw


def series(smoothness: float) -> Curve:
    """Return the curve with coefficients ``i^(-1/2 - smoothness) sin(i^2)`` on the cosine basis.

    The scrambled signs spread its roughness over the whole interval, where the thesis's truths
    gather theirs in one cusp.
    """
    return Curve(f"smoothness {smoothness:g}", partial(_cosine_series, "scrambled", smoothness))


def table(path: Path, name: str) -> Curve:
    """Return the curve that joins the rows of a CSV file with the columns `x` and `f`."""
    import pandas as pd

    try:
        rows = pd.read_csv(path, usecols=["x", "f"], dtype=float).sort_values("x")
    except (OSError, ValueError) as error:
        raise InputError(f"cannot read numeric columns x and f from {path}: {error}") from None
    x, f = rows["x"].to_numpy(), rows["f"].to_numpy()
    if len(x) < 2 or not np.isfinite([x, f]).all() or (np.diff(x) == 0).any():
        raise InputError(f"{path} needs two rows or more, finite values and no repeated x")
    return Curve(name, partial(np.interp, xp=x, fp=f), (float(x[0]), float(x[-1])))


_SIGNS: dict[str, Callable[[np.ndarray], np.ndarray]] = {
    "late sine": lambda i: np.sin(i) * (i >= 3),
    "sine": np.sin,
    "cosine": np.cos,
    "scrambled": lambda i: np.sin(i**2),
}


@cache
def _series_nodes(signs: str, smoothness: float) -> np.ndarray:
    i = np.arange(1.0, SERIES_TERMS + 1)
    coefficients = _SIGNS[signs](i) * i ** (-0.5 - smoothness)
    # The basis sqrt(2) cos(pi (i - 1/2) t) is that of a type II transform, and is 0 at t = 1.
    return np.append(fft.dct(coefficients, n=_SERIES_NODES) / np.sqrt(2), 0.0)


def _cosine_series(signs: str, smoothness: float, t: np.ndarray) -> np.ndarray:
    nodes = _series_nodes(signs, smoothness)
    return np.interp(t * _SERIES_NODES, np.arange(_SERIES_NODES + 1.0), nodes)


def _half_rough(t: np.ndarray) -> np.ndarray:
    onset = special.expit(60 * (t - 0.5))
    return np.sin(2 * np.pi * t) + 2 * onset * _cosine_series("scrambled", 0.75, t)


# Donoho and Johnstone's test signals share their break points.
_BREAKS = np.array([0.1, 0.13, 0.15, 0.23, 0.25, 0.4, 0.44, 0.65, 0.76, 0.78, 0.81])
_JUMPS = np.array([4, -5, 3, -4, 5, -4.2, 2.1, 4.3, -3.1, 2.1, -4.2])
_HEIGHTS = np.array([4, 5, 3, 4, 5, 4.2, 2.1, 4.3, 3.1, 5.1, 4.2])
_WIDTHS = np.array([5, 5, 6, 10, 10, 30, 10, 10, 5, 8, 5]) / 1000

_FUNCTIONS: dict[str, Callable[[np.ndarray], np.ndarray]] = {
    "theta0": partial(_cosine_series, "late sine", 1.0),
    "theta1": partial(_cosine_series, "sine", 1.0),
    "theta2": partial(_cosine_series, "cosine", 1.0),
    "smooth": lambda t: np.sin(2 * np.pi * t) + t,
    "bump": lambda t: np.sin(4 * t - 2) + 2 * np.exp(-30 * (4 * t - 2) ** 2),
    "doppler": lambda t: 5 * np.sqrt(t * (1 - t)) * np.sin(2.1 * np.pi / (t + 0.15)),
    "half_rough": _half_rough,
    "blocks": lambda t: (t[:, None] > _BREAKS) @ _JUMPS,
    "bumps": lambda t: (1 + np.abs(t[:, None] - _BREAKS) / _WIDTHS) ** -4.0 @ _HEIGHTS,
    "heavisine": lambda t: 4 * np.sin(4 * np.pi * t) - np.sign(t - 0.3) - np.sign(0.72 - t),
}
TRUTHS = {name: Curve(name, function) for name, function in _FUNCTIONS.items()}
