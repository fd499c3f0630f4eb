"""The distinct points among the rows, in a random order that the caller's has no effect on."""

from dataclasses import dataclass

import numpy as np

from hbgp.inputs import Data
from hbgp.ties import tied_order


@dataclass(frozen=True)
class Distinct:
    """For each point: a row that lies there, and the mean y and the weight of all that do."""

    row: np.ndarray
    y: np.ndarray
    weight: np.ndarray
    #: How many rows each stands for, and their sum of squares about its y.
    count: np.ndarray
    scatter: np.ndarray
    #: Each row's point.
    of_row: np.ndarray

    def __len__(self) -> int:
        return len(self.row)

    @classmethod
    def of(cls, data: Data, center: float, merge: bool, rng: np.random.Generator) -> "Distinct":
        """Unless they may `merge`, tied rows stay apart."""
        order, first = tied_order(data.x, data.y)
        first |= not merge
        shuffle = rng.permutation(int(first.sum()))
        site, y = shuffle[np.cumsum(first) - 1], data.y[order] - center
        weight = np.ones(len(y)) if data.weight is None else data.weight[order]
        totals = np.bincount(site, weight)
        means = np.bincount(site, weight * y) / totals
        scatter = np.bincount(site, weight * (y - means[site]) ** 2)
        row, of_row = np.empty(len(shuffle), np.int32), np.empty(len(y), np.int32)
        row[shuffle], of_row[order] = order[first], site
        return cls(row, means, totals, np.bincount(site).astype(np.int32), scatter, of_row)
