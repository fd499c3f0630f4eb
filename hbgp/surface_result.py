"""The fitted model, for several inputs."""

from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np

from hbgp.errors import InputError
from hbgp.experts import expert_for
from hbgp.metric import require_degrees
from hbgp.prediction import LatentPosterior
from hbgp.record import Record
from hbgp.result import FARTHEST, Fit
from hbgp.surface.cloud import Cloud, Rows
from hbgp.surface.learning import window
from hbgp.surface.tiles import Tile, TiledExpert
from hbgp.surface.windows import Windows
from hbgp.surface_prediction import SurfacePosterior


class SurfaceFit(Fit):
    """A `Fit` whose `x` is (n, d), `cells` are (m, d, 2) bounding boxes, and `centers` (m, d).

    Attributes
    ----------
    scales
        By name, each input's inverse length in its own units; on the sphere, per kilometre. An
        expert's a multiplies them all.
    relevance
        The same times the input's sd, so free of units. Larger matters more.
    metric
        Maps rows of `x` to coordinates in which the kernel has unit scale in every direction.
    """

    def __init__(
        self,
        record: Record,
        workers: int | None = None,
        cloud: Cloud | None = None,
        priors: dict[str, Any] | None = None,
    ) -> None:
        assert record.frame
        rows = Rows.of(record.data, record.settings) if cloud is None else cloud.rows
        self._cloud = cloud or Cloud.of(rows, record.frame, record.partition.owner)
        super().__init__(record, workers, rows, priors)  # type: ignore[arg-type]
        self._windows = Windows(self._cloud)
        self.metric = record.frame.metric
        self.scales, self.relevance = record.scales()

    def local_scale(self, x_new: Any) -> np.ndarray:
        """At each point, the posterior median of a in the expert whose cell holds it."""
        z, medians = self.metric(self._points(x_new)), self.quantiles("a", 0.5)[0]
        scales = np.full(len(z), np.median(medians))
        if self._cloud.owner is None:
            for k, points in self._cloud.cells.near(z, np.zeros(self.n_experts)).items():
                scales[points] = medians[k]
        return scales

    def expert_rows(self) -> list[np.ndarray]:
        """The rows in each expert's cell."""
        cloud, distinct = self._cloud, self._cloud.rows.distinct
        expert = np.empty(len(distinct), int)
        for k, points in enumerate(cloud.members):
            expert[cloud.tree.order[points]] = k
        owner = expert[distinct.of_row]
        return np.split(np.argsort(owner, kind="stable"), np.cumsum(np.bincount(owner))[:-1])

    def _row_counts(self) -> list[int]:
        cloud = self._cloud
        return [int(cloud.rows.distinct.count[cloud.tree.order[k]].sum()) for k in cloud.members]

    def _rejoined(self, record: Record) -> Fit:
        cloud = replace(self._cloud, rows=replace(self._cloud.rows, settings=record.settings))
        return SurfaceFit(record, self._workers, cloud, self._priors)

    def _points(self, x_new: Any) -> np.ndarray:
        x = self.axis.encode(x_new)
        if not len(x):
            raise InputError("x_new is empty; give at least one point")
        if self.geometry == "sphere":
            require_degrees("x_new", x)
        low, high = self.cells[..., 0].min(axis=0), self.cells[..., 1].max(axis=0)
        if np.any((np.abs(x - low) > FARTHEST * (high - low)) & (high > low)):
            raise InputError(f"x_new lies over {FARTHEST:g} ranges of x away; check its units")
        return x

    def _latent(self, x: np.ndarray, paths: int, noisy: bool = False) -> LatentPosterior:
        return SurfacePosterior(self._windows, self._experts, x, noisy, paths, self._workers)

    @cached_property
    def _experts(self) -> list[Any]:
        record, cloud, windows = self._record, self._cloud, self._windows
        if not cloud.frame.tiled:
            scale = cloud.rows.kernel_scale(cloud.members)
            learned = (record.adapted[record.group(k)] for k in range(self.n_experts))
            return [
                expert_for(window(windows, k), 0, scale, one, 1.0) for k, one in enumerate(learned)
            ]
        starts, tiles = cloud.tree.spans[:, 0], cloud.tiles
        ends = np.searchsorted(starts[tiles.nodes], starts[cloud.tree.experts[1:]])
        found = []
        for adapted, own in zip(record.adapted, np.split(np.arange(len(tiles)), ends), strict=True):
            # The widest tile, where predictions lean most on the hyperparameters.
            expert = TiledExpert(
                windows, adapted.nodes, int(tiles.nodes[own[tiles.widths[own].argmax()]])
            )
            found += [Tile(expert, node) for node in tiles.nodes[own]]
        return found
