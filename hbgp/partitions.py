"""Splitting the rows among the experts."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from hbgp.errors import InputError

__all__ = ["SHORTHANDS", "Partition", "equal_count", "equal_width", "random"]

#: The fewest distinct x values that make a cell.
FEWEST_SITES = 3


@dataclass(frozen=True)
class Partition:
    """Each expert's cell, as (m, 2), and its centre. The outer cells reach beyond the data.

    In a random partition each cell is the whole range, and `owner` names each sorted row's expert.
    """

    cells: np.ndarray
    centers: np.ndarray
    owner: np.ndarray | None = None

    def __len__(self) -> int:
        return len(self.centers)

    def windows(self, overlap: bool) -> np.ndarray:
        """Each expert's half-open interval: its cell, or with `overlap` centre to centre."""
        if overlap:
            ends = np.concatenate([[-np.inf], self.centers, [np.inf]])
            ends = np.column_stack([ends[:-2], ends[2:]])
        else:
            ends = self.cells.copy()
        ends[0, 0], ends[-1, 1] = -np.inf, np.inf
        return ends

    def rows(self, x: np.ndarray, overlap: bool) -> list[slice | np.ndarray]:
        """Which of the sorted rows each expert sees."""
        if self.owner is None:
            return [slice(*ends) for ends in np.searchsorted(x, self.windows(overlap))]
        order = np.argsort(self.owner, kind="stable")
        return [*np.split(order, np.cumsum(np.bincount(self.owner))[:-1])]


def first_coordinate(x: np.ndarray) -> np.ndarray:
    """The coordinate along which cells lie, of points given as (n,) or (n, 2)."""
    return x if x.ndim == 1 else x[:, 0]


def equal_count(x: np.ndarray, m: int, rng: np.random.Generator) -> Partition:
    """Cells with equally many distinct x values, centred on their medians."""
    sites = _distinct(x)
    m = max(min(m, len(sites) // FEWEST_SITES), 1)
    starts = np.arange(m + 1) * len(sites) // m
    edges = np.r_[x[0], _between(sites[starts[1:-1] - 1], sites[starts[1:-1]]), x[-1]]
    middle = starts[:-1] + starts[1:]
    centers = _between(sites[(middle - 1) // 2], sites[middle // 2])
    return Partition(np.column_stack([edges[:-1], edges[1:]]), centers)


def equal_width(x: np.ndarray, m: int, rng: np.random.Generator) -> Partition:
    """Cells of equal width. One with too few distinct x values joins its neighbour."""
    sites = _distinct(x)
    candidates = np.linspace(x[0], x[-1], min(m, len(sites)) + 1)[1:-1]
    edges, taken = [x[0]], 0
    for edge, below in zip(candidates, np.searchsorted(sites, candidates), strict=True):
        if min(below - taken, len(sites) - below) >= FEWEST_SITES:
            edges.append(edge)
            taken = below
    cells = np.column_stack([edges, [*edges[1:], x[-1]]])
    return Partition(cells, cells.mean(axis=1))


def random(x: np.ndarray, m: int, rng: np.random.Generator) -> Partition:
    """Equal shares of the rows, drawn at random."""
    m = max(min(m, len(x) // FEWEST_SITES), 1)
    cells = np.tile(x[[0, -1]], (m, 1))
    partition = Partition(cells, cells.mean(axis=1), rng.permutation(np.arange(len(x)) % m))
    if any(np.ptp(x[rows]) == 0 for rows in partition.rows(x, overlap=False)):
        raise InputError(f"experts={m} leaves an expert with a single distinct x; use fewer")
    return partition


SHORTHANDS: dict[str, Callable[[np.ndarray, int, np.random.Generator], Partition]] = {
    "equal_count": equal_count,
    "equal_width": equal_width,
    "random": random,
}


def _distinct(x: np.ndarray) -> np.ndarray:
    return x[np.r_[True, x[1:] > x[:-1]]]


def _between(low: np.ndarray, high: np.ndarray) -> np.ndarray:
    # The midpoint of adjacent floats can round down, and would then put both in one cell.
    middle = (low + high) / 2
    return np.where(middle > low, middle, high)
