"""Growing the k-d tree: first into the experts' cells, and then on into small clusters."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from hbgp.partitions import FEWEST_SITES

_SAMPLE = 256

#: The axis, the value, and how many of the node's experts lie below it. An axis of -1 is no cut.
Cut = tuple[int, float, int]


@dataclass(frozen=True)
class Tree:
    """Nodes as in `Boxes`. Each holds the points `order[start:stop]`, for its row of `spans`."""

    left: np.ndarray
    axis: np.ndarray
    cut: np.ndarray
    corners: np.ndarray
    spans: np.ndarray
    order: np.ndarray
    #: The experts' nodes from left to right, and the cuts that made them, to grow them again from.
    experts: np.ndarray
    cuts: np.ndarray

    def descend(self, node: int, size: float) -> Iterator[int]:
        """The highest nodes from `node` down that have at most `size` points, or are leaves."""
        if self.left[node] < 0 or self.spans[node, 1] - self.spans[node, 0] <= size:
            yield node
        else:
            for child in self.left[node], self.left[node] + 1:
                yield from self.descend(child, size)


def grow(
    z: np.ndarray, m: int, equal_width: bool, cluster: float, cuts: np.ndarray | None = None
) -> Tree:
    """The tree of points that are in random order, with m experts or as many as ties allow."""
    given = None if cuts is None else iter(cuts.tolist())
    order, made, experts = np.arange(len(z)), [], []
    nodes = [(0, len(z), m, np.repeat([[-np.inf], [np.inf]], z.shape[1], axis=1))]
    splits = []
    for node, (start, stop, count, corners) in enumerate(nodes):
        own, cut = order[start:stop], (-1, 0.0, 0)
        if count > 1:
            cut = _between_experts(z, own, count, equal_width) if given is None else next(given)
            made.append(cut)
        if count and cut[0] < 0:
            experts.append(node)
            count = 0
        if not count and len(own) > cluster:
            cut = _halve(z, own, 0.5, len(own) // 8) or _halve(z, own, 0.5, 1) or cut
        axis, value, below = int(cut[0]), cut[1], int(cut[2])
        splits.append((len(nodes) if axis >= 0 else -1, axis, value))
        if axis >= 0:
            lower = z[own, axis] < value
            middle = start + int(lower.sum())
            own[:] = np.concatenate([own[lower], own[~lower]])
            halves = np.array([corners, corners])
            halves[0, 1, axis] = halves[1, 0, axis] = value
            nodes += [(start, middle, below, halves[0]), (middle, stop, count - below, halves[1])]
    left, axes, values = map(np.array, zip(*splits, strict=True))
    return Tree(
        left,
        axes,
        values,
        np.array([node[3] for node in nodes]),
        np.array([node[:2] for node in nodes]),
        order,
        np.array(sorted(experts, key=lambda node: nodes[node][0])),
        np.array(made, float).reshape(-1, 3),
    )


def _between_experts(z: np.ndarray, own: np.ndarray, count: int, equal_width: bool) -> Cut:
    share = count // 2 / count
    if equal_width:
        low, high = np.array([(v.min(), v.max()) for v in (column[own] for column in z.T)]).T
        axis = int(np.argmax(high - low))
        value = low[axis] + share * (high[axis] - low[axis])
        below = np.count_nonzero(z[own, axis] < value)
        if min(below, len(own) - below) >= FEWEST_SITES:
            return axis, value, count // 2
    elif cut := _halve(z, own, share, max(len(own) // count // 4, FEWEST_SITES)):
        lower = round(count * float(np.mean(z[own, cut[0]] < cut[1])))
        return cut[0], cut[1], min(max(lower, 1), count - 1)
    return -1, 0.0, 0


def _halve(z: np.ndarray, own: np.ndarray, share: float, fewest: int) -> Cut | None:
    """Across the widest axis that leaves `fewest` points on either side. Ties stay together."""
    rank = int(share * len(own))
    for axis in np.argsort(-z[own[:_SAMPLE]].var(axis=0), kind="stable").tolist():
        values = z[own, axis]
        pivot = np.partition(values, rank)[rank]
        lower = values < pivot
        below = np.count_nonzero(lower)
        if below < rank:
            through = np.count_nonzero(values <= pivot)
            if through < len(own) and (not below or through - rank < rank - below):
                lower, below = values <= pivot, through
        if min(below, len(own) - below) >= max(fewest, 1):
            low, high = values[lower].max(), values[~lower].min()
            return axis, (low + high) / 2 if (low + high) / 2 > low else high, 0
    return None
