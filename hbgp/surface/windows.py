"""What a cell sees besides its own points: a halo, and a coarse level of all the other rows.

The coarse level has the means of the tree's nodes, small ones nearby and large ones far away, with
each row counted once. So a tile at one side of a gap sees the other side and the trend beyond it,
and their uncertainty is in its posterior like that of any row.
"""

from dataclasses import dataclass, field, replace

import numpy as np

from hbgp.boxes import Boxes, box_distance
from hbgp.kernels import Kernel
from hbgp.parallel import lazy
from hbgp.solvers.batched import Points
from hbgp.surface.cloud import Cloud, capacity, sizes

#: The halo is sought among this many times as many points as it needs.
_SEARCH = 5
#: How many nodes are opened at each depth, and the most coarse points in a window.
_OPENED, _MOST_COARSE = 16, 176
#: A node's mean is not f at its centre. One for which that error's variance is above this share
#: of f's own says nothing of use. The errors of neighbours agree, so they count several times.
_MOST_BLUR, _COHERENCE = 0.2, 4.0


@dataclass(frozen=True)
class Windows:
    """Finds windows in a cloud."""

    cloud: Cloud
    _found: dict[int, np.ndarray] = field(default_factory=dict, init=False, repr=False)
    _halos: dict[int, float] = field(default_factory=dict, init=False, repr=False)

    @property
    def tiles(self) -> Boxes:
        """The cloud's tiles, with the reach of their halos."""
        return replace(self.cloud.tiles, halo=self._halo)

    def size(self, k: int) -> int:
        """How many points expert k sees under overlap, if it is not tiled."""
        return min(2 * len(self.cloud.members[k]), capacity(self.cloud.rows.settings))

    def near(self, node: int, size: int) -> np.ndarray:
        """A node's points and the nearest outside its box, `size` in all."""
        tree, (_, centers, radii) = self.cloud.tree, self._nodes
        corners, (start, stop) = tree.corners[node], tree.spans[node]
        if size <= stop - start or stop - start == len(tree.order):
            return np.arange(start, stop)
        beam, leaves = np.zeros(1, int), int(np.count_nonzero(tree.left < 0))
        width = max(_SEARCH * size * leaves // len(tree.order), 24)
        while (inner := tree.left[beam] >= 0).any():
            children = tree.left[beam[inner]]
            beam = np.concatenate([beam[~inner], children, children + 1])
            beam = beam[(tree.spans[beam, 0] < start) | (tree.spans[beam, 1] > stop)]
            if len(beam) > width:
                gaps = box_distance(corners, centers[beam]) - radii[beam] / 2
                beam = beam[np.argpartition(gaps, width)[:width]]
        first, counts = tree.spans[beam, 0], np.diff(tree.spans[beam])[:, 0]
        others = np.arange(counts.sum()) + np.repeat(first + counts - np.cumsum(counts), counts)
        nearest = np.argsort(box_distance(corners, self.cloud.z[others]), kind="stable")
        return np.r_[np.arange(start, stop), others[nearest[: size - (stop - start)]]]

    def with_coarse(self, node: int, kernel: Kernel | None, a: float, ratio: float) -> Points:
        """A tile's window, for a stationary `kernel` at typical values. Without one, no level."""
        cloud, (sums, _, radii) = self.cloud, self._nodes
        size = sizes(cloud.rows.settings)[1]
        if kernel is None or len(cloud.z) <= size:
            return cloud.points(self._window(node))
        nodes = self._frontier(node)
        # The variance of f at a centre less the mean of f at two opposite points of the node.
        blur = 1.5 - 2 * kernel.cov(radii[nodes], 0.0, a) + kernel.cov(2 * radii[nodes], 0.0, a) / 2
        kept = np.argsort(blur, kind="stable")[: min(np.sum(blur < _MOST_BLUR), _MOST_COARSE)]
        chosen = self._window(node)[: size - len(kept)]
        near = cloud.points(chosen)
        left = sums[nodes, :-1]
        owner = np.searchsorted(cloud.tree.spans[nodes, 0], chosen, "right") - 1
        np.subtract.at(left, owner, _totals(near.x, near.y, near.weight)[:, :-1])
        kept = kept[left[kept, 0] > 1e-6 * sums[nodes[kept], 0]]
        means = left[kept, 1:] / left[kept, :1]
        weight = 1 / (1 / left[kept, 0] + _COHERENCE * ratio * np.maximum(blur[kept], 0.0))
        latent = cloud.rows.settings.latent
        y = np.clip(means[:, 0], *latent.linear_range) if latent and latent.linear_range else None
        return replace(
            near,
            x=np.vstack([near.x, means[:, 1:]]),
            y=np.r_[near.y, means[:, 0] if y is None else y],
            weight=np.r_[near.weight, weight],
        )

    def _halo(self, k: int) -> float:
        if k not in self._halos:
            cloud, node = self.cloud, self.cloud.tiles.nodes[k]
            seen = self._window(node) if cloud.frame.tiled else self.near(node, self.size(k))
            reach = float(cloud.tiles.outside(k, cloud.z[seen[-1:]])[0])
            self._halos[k] = np.inf if len(seen) == len(cloud.z) else reach
        return self._halos[k]

    def _window(self, node: int) -> np.ndarray:
        if node not in self._found:
            size = sizes(self.cloud.rows.settings)[1]
            self._found[node] = self.near(node, size).astype(np.int32)
        return self._found[node]

    def _frontier(self, node: int) -> np.ndarray:
        """Nodes that hold each point once, from left to right, and are small near `node`."""
        tree, (_, centers, radii) = self.cloud.tree, self._nodes
        beam, closed = np.zeros(1, int), []
        while len(beam):
            gaps = box_distance(tree.corners[node], centers[beam]) / (radii[beam] + 1e-300)
            opened = tree.left[beam] >= 0
            opened[np.argsort(np.where(opened, gaps, np.inf), kind="stable")[_OPENED:]] = False
            closed.append(beam[~opened])
            beam = np.r_[tree.left[beam[opened]], tree.left[beam[opened]] + 1]
        nodes = np.concatenate(closed)
        return nodes[np.argsort(tree.spans[nodes, 0])]

    @lazy
    def _nodes(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """For each node: its sums as in `_totals`, its centre, and its root mean square radius."""
        cloud, tree = self.cloud, self.cloud.tree
        sums = np.empty((len(tree.left), cloud.z.shape[1] + 3))
        for node in range(len(sums) - 1, -1, -1):
            if (left := tree.left[node]) >= 0:
                sums[node] = sums[left] + sums[left + 1]
            else:
                own, distinct = slice(*tree.spans[node]), cloud.rows.distinct
                site = tree.order[own]
                sums[node] = _totals(cloud.z[own], distinct.y[site], distinct.weight[site]).sum(0)
        centers = sums[:, 2:-1] / sums[:, :1]
        squares = sums[:, -1] / sums[:, 0] - np.sum(centers**2, axis=1)
        return sums, centers, np.sqrt(np.maximum(squares, 1e-200))


def _totals(z: np.ndarray, y: np.ndarray, weight: np.ndarray) -> np.ndarray:
    """The weight times 1, y, each coordinate, and the squared norm."""
    return weight[:, None] * np.column_stack([np.ones(len(y)), y, z, np.einsum("ij,ij->i", z, z)])
