"""Replacing many rows by a few weighted ones that carry the same information about a smooth f.

The rows are cut into panels. Within a panel f is close to a cubic, and the likelihood of a cubic
is exactly that of four weighted observations at the Gauss quadrature nodes of the panel's own x
values. So a solver sees ordinary weighted data, and finer panels converge to the rows themselves.
"""

from dataclasses import dataclass

import numpy as np

POINTS_PER_PANEL = 4


@dataclass(frozen=True)
class Sites:
    """Observations at increasing, distinct x, each with noise variance ``noise_sd² / weight``.

    They stand for `rows` rows, whose scatter about them has the sum of squares `residual`. On a
    grid, x is (n, 2).
    """

    x: np.ndarray
    weight: np.ndarray
    y: np.ndarray
    residual: float
    rows: int
    #: For a likelihood under which rows cannot be averaged: each row's y, and its site.
    members: tuple[np.ndarray, np.ndarray] | None = None

    def terms(self) -> tuple[np.ndarray, np.ndarray, np.ndarray | None]:
        """y and the weight of each term of the likelihood, and its site unless each has one."""
        if self.members is None:
            return self.y, self.weight, None
        return self.members[0], np.ones(self.rows), self.members[1]

    def __len__(self) -> int:
        return len(self.x)

    @property
    def positions(self) -> np.ndarray:
        """The distinct values of the first coordinate, which is the one that a scales."""
        return self.x if self.x.ndim == 1 else np.unique(self.x[:, 0])

    def finest_scale(self) -> float:
        """The a at which most neighbouring sites are all but uncorrelated."""
        gaps = np.diff(self.positions)
        return 1.5 / float(np.partition(gaps, len(gaps) // 3)[len(gaps) // 3])


def merge_ties(
    x: np.ndarray, y: np.ndarray, weight: np.ndarray | None = None, keep_rows: bool = False
) -> Sites:
    """Average the rows that share an x, which loses nothing. `x` must be sorted."""
    weight = np.broadcast_to(1.0, x.shape) if weight is None else weight
    if np.all(x[1:] > x[:-1]) and not keep_rows:
        return Sites(x, weight, y, 0.0, len(x))
    first = np.r_[True, x[1:] > x[:-1]]
    site = np.cumsum(first) - 1
    _, totals, means = _averages(site, x, weight, y)
    residual = float(weight @ (y - means[site]) ** 2)
    return Sites(x[first], totals, means, residual, len(x), (y, site) if keep_rows else None)


def bin_rows(sites: Sites, size: int) -> Sites:
    """Give f one value in each of `size` bins, and keep the rows. It works for any likelihood."""
    assert sites.members is not None
    starts = _panel_starts(sites.x, size)
    site = np.repeat(np.arange(len(starts)), np.diff(starts, append=len(sites)))
    y, before = sites.members
    return Sites(
        *_averages(site, sites.x, sites.weight, sites.y), 0.0, sites.rows, (y, site[before])
    )


def compress(
    sites: Sites, size: int, bounds: tuple[float, float] | None = None
) -> tuple[Sites, np.ndarray]:
    """Reduce `sites` to at most `size`, and return also what was left out, scaled like noise.

    A panel whose cubic leaves the `bounds` of y, which could make a likelihood unbounded, is
    binned instead: each row is shared between the nearest two of four even points.
    """
    if len(sites) <= 2 * size:
        return sites, np.empty(0)
    starts = _panel_starts(sites.x, size // POINTS_PER_PANEL)
    counts = np.diff(starts, append=len(sites))
    first, last = sites.x[starts], sites.x[starts + counts - 1]
    width = np.where(last > first, last - first, 1.0)

    def spread(values: np.ndarray) -> np.ndarray:
        return np.repeat(values, counts)

    def inner(left: np.ndarray, right: np.ndarray) -> np.ndarray:
        return np.add.reduceat(left * right, starts)

    # The Stieltjes recurrence builds each panel's orthonormal polynomials and Jacobi matrix.
    position = (sites.x - spread(first)) / spread(width)
    total = np.add.reduceat(sites.weight, starts)
    root = np.sqrt(sites.weight)
    left_out, basis, lagged = root * sites.y, root * spread(total**-0.5), np.zeros(1)
    jacobi = np.zeros((len(starts), POINTS_PER_PANEL, POINTS_PER_PANEL))
    coefficients = np.zeros((len(starts), POINTS_PER_PANEL))
    alive = np.ones(len(starts), bool)
    for k in range(POINTS_PER_PANEL):
        coefficients[:, k] = inner(basis, left_out)
        left_out -= spread(coefficients[:, k]) * basis
        following = position * basis
        center = inner(following, basis)
        jacobi[:, k, k] = np.where(alive, center, 2.0 + k)
        if k + 1 < POINTS_PER_PANEL:
            following -= spread(center) * basis + lagged
            norm = np.sqrt(inner(following, following))
            alive &= norm > 1e-5  # a panel with few distinct sites runs out of polynomials
            jacobi[:, k + 1, k] = alive * norm
            lagged = spread(alive * norm) * basis
            basis = following * spread(alive / np.maximum(norm, 1e-5))

    nodes, vectors = np.linalg.eigh(jacobi)
    used = nodes < 1.5
    roots = (np.sqrt(total)[:, None] * vectors[:, 0])[used]
    values = np.einsum("pk,pkj->pj", coefficients, vectors)[used] / roots
    x = (first[:, None] + width[:, None] * np.clip(nodes, 0, 1))[used]
    weight, residual = roots**2, sites.residual + float(left_out @ left_out)
    if bounds is not None:
        panel = np.nonzero(used)[0]
        outside = np.abs(np.clip(values, *bounds) - values) > 1e-9 * np.abs(values).max()
        astray = np.bincount(panel, outside) > 0
        rows = spread(astray)
        last = POINTS_PER_PANEL - 1
        below = np.minimum((last * position[rows]).astype(int), last - 1)
        share = last * position[rows] - below
        slot = POINTS_PER_PANEL * spread(np.arange(len(starts)))[rows] + below
        slots, shares = (
            np.r_[slot, slot + 1],
            np.r_[1 - share, share] * np.tile(sites.weight[rows], 2),
        )
        totals = np.bincount(slots, shares)
        owner, knot = np.divmod(np.flatnonzero(totals > 0), POINTS_PER_PANEL)
        sums = np.bincount(slots, shares * np.tile(sites.y[rows], 2))[totals > 0]
        binned = [
            first[owner] + width[owner] * knot / last,
            totals[totals > 0],
            sums / totals[totals > 0],
        ]
        both = np.hstack([np.array([x, weight, values])[:, ~astray[panel]], binned])
        x, weight, values = both[:, np.argsort(both[0])]
        values = np.clip(values, *bounds)
    return Sites(x, weight, values, residual, sites.rows), left_out


def _averages(
    group: np.ndarray, x: np.ndarray, weight: np.ndarray, y: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    totals = np.bincount(group, weight)
    return np.bincount(group, weight * x) / totals, totals, np.bincount(group, weight * y) / totals


def _panel_starts(x: np.ndarray, panels: int) -> np.ndarray:
    # Mixing rank with position keeps a panel from being either very wide or very full.
    progress = np.linspace(0, 0.5, len(x)) + (x - x[0]) * (0.5 / (x[-1] - x[0]))
    return np.unique(np.searchsorted(progress, np.arange(panels) / panels))
