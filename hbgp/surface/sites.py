"""The distinct points among the rows, in a random order that the caller's has no effect on."""

from dataclasses import dataclass

import numpy as np

from hbgp.inputs import MOST_INPUTS, Data
from hbgp.memory import pieces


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
        key = np.zeros(len(data.y))
        factors = 1 + np.random.default_rng(0).random(MOST_INPUTS)
        for j, column in enumerate(data.x.T):
            key += (column - column.min()) * (factors[j] / (np.ptp(column) or 1.0))
        order = np.argsort(key)
        first = np.r_[True, np.diff(key[order]) > 0]
        if not first.all():
            order, ties = np.lexsort((data.y, key)), np.flatnonzero(~first)
            for piece in pieces(len(ties)):
                here, before = data.x[order[ties[piece]]], data.x[order[ties[piece] - 1]]
                first[ties[piece]] = np.any(here != before, axis=1) | (not merge)
        shuffle = rng.permutation(int(first.sum()))
        site, y = shuffle[np.cumsum(first) - 1], data.y[order] - center
        weight = np.ones(len(y)) if data.weight is None else data.weight[order]
        totals = np.bincount(site, weight)
        means = np.bincount(site, weight * y) / totals
        scatter = np.bincount(site, weight * (y - means[site]) ** 2)
        row, of_row = np.empty(len(shuffle), np.int32), np.empty(len(y), np.int32)
        row[shuffle], of_row[order] = order[first], site
        return cls(row, means, totals, np.bincount(site).astype(np.int32), scatter, of_row)
