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

    They stand for `rows` rows, whose scatter about them has the sum of squares `residual`.
    """

    x: np.ndarray
    weight: np.ndarray
    y: np.ndarray
    residual: float
    rows: int

    def __len__(self) -> int:
        return len(self.x)

    def finest_scale(self) -> float:
        """The a at which most neighbouring sites are all but uncorrelated."""
        gaps = np.diff(self.x)
        return 1.5 / float(np.partition(gaps, len(gaps) // 3)[len(gaps) // 3])


def merge_ties(x: np.ndarray, y: np.ndarray) -> Sites:
    """Average the rows that share an x, which loses nothing. `x` must be sorted."""
    distinct = x[1:] > x[:-1]
    if distinct.all():
        return Sites(x, np.broadcast_to(1.0, x.shape), y, 0.0, len(x))
    starts = np.flatnonzero(np.r_[True, distinct])
    counts = np.diff(starts, append=len(x))
    means = np.add.reduceat(y, starts) / counts
    residual = float(np.sum((y - np.repeat(means, counts)) ** 2))
    return Sites(x[starts], counts.astype(float), means, residual, len(x))


def compress(sites: Sites, size: int) -> tuple[Sites, np.ndarray]:
    """Reduce `sites` to at most `size`, and return also what was left out, scaled like noise."""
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
    residual = sites.residual + float(left_out @ left_out)
    return Sites(x, roots**2, values, residual, sites.rows), left_out


def _panel_starts(x: np.ndarray, panels: int) -> np.ndarray:
    # Mixing rank with position keeps a panel from being either very wide or very full.
    progress = np.linspace(0, 0.5, len(x)) + (x - x[0]) * (0.5 / (x[-1] - x[0]))
    return np.unique(np.searchsorted(progress, np.arange(panels) / panels))
