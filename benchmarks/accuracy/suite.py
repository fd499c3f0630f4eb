"""The truths and the cases on which the defaults are compared with other smoothers."""

import zlib
from collections.abc import Callable, Iterator, Sequence
from itertools import product
from typing import NamedTuple

import numpy as np
from scipy import special

from hbgp.studies import TRUTHS
from hbgp.studies.truths import series

GRID = (np.arange(499) + 0.5) / 499
#: Every truth but the flat ones is scaled to sd 1.
NOISE = {"low": 0.2, "high": 1.0}
DESIGNS = ("even", "uneven")

Function = Callable[[np.ndarray], np.ndarray]


def _peak(t: np.ndarray, center: float, width: float) -> np.ndarray:
    return np.exp(-0.5 * ((t - center) / width) ** 2)


#: The defaults were designed on these.
DEVELOPMENT: dict[str, Function] = {
    **{name: TRUTHS[name].function for name in ("smooth", "bump", "theta0", "doppler")},
    **{name: TRUTHS[name].function for name in ("bumps", "heavisine")},
    **{f"self-similar {beta:g}": series(beta).function for beta in (0.5, 1, 2)},
    "wave": lambda t: np.sin(24 * t),
    "growth": lambda t: np.exp(3 * t),
    "kinks": lambda t: np.interp(t, [0, 0.22, 0.4, 0.47, 0.8, 1], [0, 1, 0.2, 1.3, 0.5, 0.7]),
    "linear": lambda t: t,
    "pure noise": np.zeros_like,
}
#: These were first fitted when the design was final.
HELD_OUT: dict[str, Function] = {
    "blocks": TRUTHS["blocks"].function,
    "self-similar 1.5": series(1.5).function,
    "chirp": lambda t: np.sin(40 * t**3),
    "step": lambda t: special.expit(25 * (t - 0.6)),
    "spikes": lambda t: _peak(t, 0.2, 0.03) + 2 * _peak(t, 0.55, 0.008) + _peak(t, 0.8, 0.015),
    "flat, then rising": lambda t: np.maximum(t - 0.55, 0.0),
    "cubic": lambda t: (t - 0.2) * (t - 0.5) * (t - 0.95),
}


class Case(NamedTuple):
    truth: str
    n: int
    noise: str
    design: str

    def f(self, x: np.ndarray) -> np.ndarray:
        function = (DEVELOPMENT | HELD_OUT)[self.truth]
        return function(x) / (function(GRID).std() or 1.0)

    def simulate(self, replication: int) -> tuple[np.ndarray, np.ndarray]:
        """x and y. An uneven design has ten times as many rows on the left as on the right."""
        rng = np.random.default_rng([zlib.crc32(repr(tuple(self)).encode()), replication])
        x = rng.uniform(size=self.n)
        if self.design == "uneven":
            x = np.where(rng.uniform(size=self.n) < 0.75, rng.beta(2, 6, self.n), x)
        return x, self.f(x) + NOISE[self.noise] * rng.standard_normal(self.n)


def cases(truths: Sequence[str], sizes: Sequence[int]) -> Iterator[Case]:
    return (Case(*setting) for setting in product(truths, sizes, NOISE, DESIGNS))
