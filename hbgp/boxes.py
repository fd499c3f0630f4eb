"""Cells in several dimensions: the leaves of a k-d tree, which tile the whole space."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np


def _unbounded(k: int) -> float:
    return np.inf


@dataclass(frozen=True)
class Boxes:
    """A tree's nodes, children after their parents, and the ones that are cells."""

    #: Each node's first child, which the second follows, or -1; and where it is cut.
    left: np.ndarray
    axis: np.ndarray
    cut: np.ndarray
    #: Each node's lower and upper corner, as (nodes, 2, d). Outer faces are infinite.
    corners: np.ndarray
    #: The node of each cell. In a random partition it is the root for all.
    nodes: np.ndarray
    #: The extent of each cell's rows, as (cells, 2, d), and the typical width of its longest side.
    extents: np.ndarray
    widths: np.ndarray
    #: How work on the cells is spread.
    map: Callable[..., Any] = map
    #: How far beyond its box the rows reach that a cell sees. It is costly, so found on demand.
    halo: Callable[[int], float] = _unbounded

    shares = None

    def __len__(self) -> int:
        return len(self.nodes)

    def outside(self, k: int, x: np.ndarray) -> np.ndarray:
        """How far each point is from cell k."""
        return box_distance(self.corners[self.nodes[k]], x)

    def squared_offset(self, k: int, x: np.ndarray) -> np.ndarray:
        """From the middle of cell k, in units of its width along each axis."""
        low, high = np.clip(self.corners[self.nodes[k]], *self._whole)
        return np.asarray(
            np.sum(
                ((x - (low + high) / 2) / np.maximum(high - low, 1e-9 * self.widths[k])) ** 2,
                axis=1,
            )
        )

    @property
    def _whole(self) -> tuple[np.ndarray, np.ndarray]:
        return self.extents[:, 0].min(axis=0), self.extents[:, 1].max(axis=0)

    def near(self, x: np.ndarray, reach: np.ndarray) -> dict[int, np.ndarray]:
        """By cell, the points that are in it, or closer to it than its `reach`."""
        if np.isinf(reach).all():
            return dict.fromkeys(range(len(self)), np.arange(len(x)))
        cell, most = np.full(len(self.left), -1), np.zeros(len(self.left))
        cell[self.nodes], most[self.nodes] = np.arange(len(self)), reach
        found: dict[int, np.ndarray] = {}
        for node in np.flatnonzero((self.left >= 0) & (cell < 0))[::-1]:
            most[node] = max(most[self.left[node]], most[self.left[node] + 1])
        stack = [(0, np.arange(len(x)))]
        while stack:
            node, points = stack.pop()
            if (k := int(cell[node])) < 0:
                left, along = self.left[node], x[points, self.axis[node]] - self.cut[node]
                sides = (left + 1, along >= -most[left + 1]), (left, along < most[left])
                stack += [(child, points[kept]) for child, kept in sides if kept.any()]
            elif (kept := self.outside(k, x[points]) <= reach[k]).any():
                found[k] = points[kept]
        return found


def box_distance(corners: np.ndarray, x: np.ndarray) -> np.ndarray:
    """From a box, given as (2, d), to each point."""
    beyond = x - np.minimum(np.maximum(x, corners[0]), corners[1])
    return np.sqrt(np.einsum("ij,ij->i", beyond, beyond))
