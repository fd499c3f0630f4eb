"""Density estimation, as a Poisson intensity on fine bins.

Each expert fits the intensity in its own window, level included, and the joined intensity is
normalised once. So every cell gets its own mass.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass
from numbers import Real
from typing import Any, ClassVar

import numpy as np

from hbgp.errors import InputError
from hbgp.inputs import Data, read_points
from hbgp.likelihoods.base import Latent
from hbgp.likelihoods.regression import log_poisson

#: How far beyond the sample, as a share of its range, the density may reach.
_MARGIN = 0.25
#: Beyond this ratio of range to bulk, no stationary prior suits both the tails and the peak.
_MOST_SPREAD = 100
#: By the number of inputs, the fewest and the most bins along each.
_BINS = {2: (22, 64), 3: (12, 18)}


@dataclass(frozen=True)
class Density(Latent):
    """x is a sample from the density ``exp(f) / ∫ exp(f)``, and there is no y.

    Parameters
    ----------
    support
        Bounds that the density is known to keep within. Either may be infinite. With several
        inputs they hold for each.
    """

    support: tuple[float, float] = (-math.inf, math.inf)
    predicts_y: ClassVar[bool] = False
    normalised: ClassVar[bool] = True

    def __post_init__(self) -> None:
        ends = tuple(self.support) if np.ndim(self.support) == 1 else ()
        if (
            len(ends) != 2
            or not all(isinstance(end, Real) for end in ends)
            or not ends[0] < ends[1]
        ):
            raise InputError(f"Density: support must be (low, high), not {self.support!r}")
        object.__setattr__(self, "support", (float(ends[0]), float(ends[1])))

    def rows(self, x: Any, y: Any, exposure: Any, drop_missing: bool) -> Data:
        if y is not None:
            raise InputError("a density takes no y; pass the sample as x")
        sample, axis, dropped = read_points(x, drop_missing)
        columns, n = sample.reshape(len(sample), -1).T, len(sample)
        if len(columns) > max(_BINS):
            raise InputError(f"a density takes up to {max(_BINS)} inputs, and x has {len(columns)}")
        edges = [self._edges(np.sort(column)) for column in columns]
        if len(columns) > 1:
            fewest, most = _BINS[len(columns)]
            count = int(np.clip(4 * n ** (1 / (len(columns) + 1.5)), fewest, most))
            edges = [_thinned(one, count) for one in edges]
        weight = n * np.ravel(math.prod(np.ix_(*map(np.diff, edges))))
        heights = np.histogramdd(columns.T, edges)[0].ravel() / weight
        middles = np.meshgrid(*((one[1:] + one[:-1]) / 2 for one in edges), indexing="ij")
        centers = np.stack(middles, axis=-1).reshape(-1, *sample.shape[1:])
        extras = {f"edges{j}": one for j, one in enumerate(edges) if sample.ndim > 1}
        return Data(centers, heights, axis, "density", dropped, weight, n, extras=extras)

    def _edges(self, sample: np.ndarray) -> np.ndarray:
        outside = (sample < self.support[0]) | (sample > self.support[1])
        if outside.any():
            raise InputError(
                f"x has {outside.sum()} value(s) outside support={self.support}, "
                f"such as {sample[outside][0]:g}"
            )
        if np.ptp(sample) > _MOST_SPREAD * np.ptp(np.quantile(sample, [0.1, 0.9])):
            raise InputError(
                f"x ranges over more than {_MOST_SPREAD} times its central 80%, from "
                f"{sample.min():g} to {sample.max():g}; remove outliers, or fit its logarithm"
            )
        return bin_edges(sample, self.support)

    @property
    def log_density(self) -> Callable[[Any, Any], Any]:
        return log_poisson


def bin_edges(sample: np.ndarray, support: tuple[float, float]) -> np.ndarray:
    """Bins that are both narrow and light, much finer than a sorted `sample` can resolve.

    A rounded sample gets no bin finer than its rounding, which would show as a comb.
    """
    n, span = len(sample), sample[-1] - sample[0]
    low = max(support[0], sample[0] - _MARGIN * span)
    high = min(support[1], sample[-1] + _MARGIN * span)
    ranks = np.linspace(0, n, int(min(8 * math.sqrt(n), n / 8)) + 2)[1:-1].astype(int)
    light = (sample[ranks - 1] + sample[ranks]) / 2
    even = np.linspace(low, high, int(np.clip(4 * math.sqrt(n), 64, 4096)) + 1)
    # An even edge is needed only where the light bins are wide.
    around = np.r_[-np.inf, light, np.inf]
    slot = np.searchsorted(light, even)
    even = even[np.minimum(even - around[slot], around[slot + 1] - even) > (even[1] - even[0]) / 2]
    margin = 1e-9 * span
    inner = _graded(np.unique(np.r_[low, light, even, high]), 1e3 * margin)
    if step := rounding(sample):
        inner = sample[0] + step * (np.floor((inner - sample[0]) / step + 1e-6) + 0.5)
    return np.r_[low, np.unique(inner[(inner > low + margin) & (inner < high - margin)]), high]


def rounding(sample: np.ndarray) -> float:
    """The step to which a sorted `sample` was rounded, or 0 if it has few ties."""
    gaps, span = np.diff(sample), float(sample[-1] - sample[0])
    if np.mean(gaps == 0) <= 0.05:
        return 0.0
    # Gaps between neighbouring values, as seen from a typical row, give the rounding.
    step = float(np.median(gaps[gaps > 0][np.cumsum(gaps > 0)[:-1] % np.sum(gaps > 0)]))
    return span / round(span / step)


def _thinned(edges: np.ndarray, count: int) -> np.ndarray:
    """About `count` bins, between equally wide ones and those with equally many of the `edges`."""
    progress = np.linspace(0, 0.5, len(edges)) + (edges - edges[0]) / np.ptp(edges) / 2
    return edges[np.unique(np.abs(progress - np.linspace(0, 1, count + 1)[:, None]).argmin(axis=1))]


def _graded(edges: np.ndarray, least: float) -> np.ndarray:
    """Halve each bin that is much wider than a neighbour, since f is not constant across it."""
    while True:
        widths = np.diff(edges)
        around = np.pad(np.maximum(widths, least), 1, constant_values=np.inf)
        wide = np.flatnonzero(widths > 4 * np.minimum(around[2:], around[:-2]))
        if not len(wide):
            return edges
        edges = np.insert(edges, wide + 1, edges[wide] + widths[wide] / 2)
