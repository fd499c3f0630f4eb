"""The rows as experts with several inputs see them: in the metric, and sorted into a tree."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from hbgp.boxes import Boxes
from hbgp.inputs import Data
from hbgp.kernels import Kernel
from hbgp.kernels.lifted import Radial, TensorProduct
from hbgp.layout import Scales, center_of
from hbgp.memory import pieces, scratch
from hbgp.metric import Frame
from hbgp.options import Settings
from hbgp.partitions import FEWEST_SITES
from hbgp.solvers import DenseSolver, LaplaceSolver
from hbgp.solvers.batched import PointLadder, Points
from hbgp.surface.sites import Distinct
from hbgp.surface.tree import Tree, grow

#: The most points in a tile and in the window from which it predicts; and both for a latent f.
_SIZES = (448, 768), (288, 512)
#: The tree ends in clusters of this many points, or of more if they would be too many.
_CLUSTER, _MOST_CLUSTERS = 48, 12_000


def capacity(settings: Settings) -> int:
    """The most points of an expert that is not tiled."""
    return (LaplaceSolver if settings.latent else DenseSolver).capacity


def sizes(settings: Settings) -> tuple[int, int]:
    """The most points in a tile, and in its window."""
    return _SIZES[bool(settings.latent)]


@dataclass(frozen=True)
class Rows(Scales):
    """The distinct points, with y measured from `center`."""

    settings: Settings
    data: Data
    center: float

    noise = None

    @classmethod
    def of(cls, data: Data, settings: Settings) -> "Rows":
        return cls(settings, data, center_of(np.sort(data.y), None, settings))

    @cached_property
    def distinct(self) -> Distinct:
        latent = self.settings.latent
        merge = not (latent and latent.linear_range is None)
        return Distinct.of(self.data, self.center, merge, self.rng("order"))

    def values(self) -> tuple[np.ndarray, np.ndarray | None]:
        return np.sort(self.data.y) - self.center, None


@dataclass(frozen=True)
class Cloud:
    """Points in the tree's order. `z` holds their coordinates in the metric."""

    rows: Rows
    frame: Frame
    tree: Tree
    z: np.ndarray
    kernel: Kernel
    #: In a random partition, each point's expert.
    owner: np.ndarray | None

    @classmethod
    def of(cls, rows: Rows, frame: Frame, owner: np.ndarray | None = None) -> "Cloud":
        settings, row = rows.settings, rows.distinct.row
        z = scratch((len(row), frame.metric.matrix.shape[1]))

        def fill(row: np.ndarray) -> None:
            for piece in pieces(len(row)):
                z[piece] = frame.metric(rows.data.x[row[piece]])

        fill(row)
        random = settings.partition == "random"
        cluster = max(_CLUSTER, len(z) // _MOST_CLUSTERS)
        tree = grow(
            z,
            1 if random else frame.m,
            settings.partition == "equal_width",
            min(cluster, sizes(settings)[0]) if settings.rule.local_stage.overlap else np.inf,
            frame.cuts,
        )
        fill(row[tree.order])
        if random and owner is None:
            owner = np.arange(len(z)) % max(min(frame.m, len(z) // FEWEST_SITES), 1)
        kernel = settings.kernel
        ranges = () if kernel.stationary else tuple(z.max(axis=0).tolist())
        lifted = Radial(kernel) if kernel.stationary else TensorProduct(kernel, ranges)
        return cls(rows, replace(frame, cuts=tree.cuts), tree, z, lifted, owner)

    @cached_property
    def members(self) -> list[np.ndarray]:
        """The points in each expert's cell."""
        if self.owner is None:
            return [np.arange(*span, dtype=np.int32) for span in self.tree.spans[self.tree.experts]]
        order = np.argsort(self.owner, kind="stable")
        return np.split(order, np.cumsum(np.bincount(self.owner))[:-1])

    @cached_property
    def cells(self) -> Boxes:
        """The experts' cells."""
        nodes = self.tree.experts if self.owner is None else np.zeros(len(self.members), int)
        return self._boxes(nodes)

    @cached_property
    def tiles(self) -> Boxes:
        """The pieces that predictions are joined from: the cells themselves, unless tiled."""
        if not self.frame.tiled:
            return self.cells
        tree, size = self.tree, sizes(self.rows.settings)[0]
        return self._boxes(np.array([k for node in tree.experts for k in tree.descend(node, size)]))

    def points(self, chosen: np.ndarray) -> Points:
        """Some of the points, by their places in the tree's order."""
        distinct, site = self.rows.distinct, self.tree.order[chosen]
        y, latent = distinct.y[site], self.rows.settings.latent
        members = (y, np.arange(len(y))) if latent and latent.linear_range is None else None
        totals = float(distinct.scatter[site].sum()), int(distinct.count[site].sum())
        return Points(self.z[chosen], distinct.weight[site], y, *totals, members)

    def ladder(self, points: Points, starts: tuple[int, ...] = ()) -> PointLadder:
        """Points, ready for a solver."""
        rows, latent = self.rows, self.rows.settings.latent
        return PointLadder(
            self.kernel, points, rows.constant, rows.noise_floor, latent, starts=starts
        )

    def _boxes(self, nodes: np.ndarray) -> Boxes:
        tree, described = self.tree, {}
        for node in np.unique(nodes):
            z = self.z[slice(*tree.spans[node])]
            ranked = np.sort(z[:: len(z) // 1024 + 1], axis=0)
            bulk = ranked[-1 - len(ranked) // 10] - ranked[len(ranked) // 10]
            described[node] = (
                (z.min(axis=0), z.max(axis=0)),
                (bulk.max() or np.ptp(z, axis=0).max() or 1e-9) / 0.8,
            )
        extents, widths = map(np.array, zip(*map(described.__getitem__, nodes), strict=True))
        return Boxes(tree.left, tree.axis, tree.cut, tree.corners, nodes, extents, widths)
