"""The rows as the experts see them: sorted, shifted, and dealt out by a partition."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from hbgp.inputs import Data
from hbgp.kernels.separable import Separable
from hbgp.options import Settings
from hbgp.partitions import Partition
from hbgp.solvers.compression import Sites, merge_ties
from hbgp.solvers.grid import GridLadder
from hbgp.solvers.ladder import Ladder

#: The least noise that is assumed, as a share of the scale of y.
NOISE_FLOOR = 1e-6


@dataclass(frozen=True)
class Layout:
    """Rows sorted by x. Inside a fit, x is measured from `origin` and y from `center`."""

    settings: Settings
    order: np.ndarray
    x: np.ndarray
    y: np.ndarray
    weight: np.ndarray | None
    origin: float
    center: float
    #: Each row's second coordinate, if the rows are the cells of a grid.
    second: np.ndarray | None = None

    @classmethod
    def of(cls, data: Data, settings: Settings) -> "Layout":
        order = np.argsort(data.x)
        x = data.x[order]
        if np.any(x[1:] == x[:-1]):  # order ties too, so that the caller's order has no effect
            order = np.lexsort((data.y if data.second is None else data.second, data.x))
        y, weight = data.y[order], None if data.weight is None else data.weight[order]
        centered = settings.mean == "constant" and not settings.latent
        center = float(np.average(y, weights=weight)) if centered else 0.0
        second = None if data.second is None else data.second[order]
        return cls(settings, order, x - x[0], y - center, weight, float(x[0]), center, second)

    @cached_property
    def y_scale(self) -> float:
        """The size of f: the sd of y, with a zero mean its root mean square, or 1 if latent."""
        return (
            1.0 if self.settings.latent else float(np.sqrt(np.average(self.y**2, 0, self.weight)))
        )

    @cached_property
    def noise_scale(self) -> float:
        """The noise_sd at which y would be all noise."""
        return self.y_scale * (1.0 if self.weight is None else float(np.sqrt(self.weight.mean())))

    def kernel_scale(self, partition: Partition) -> float:
        return len(partition) if self.settings.rule.local_stage.widened else 1.0

    def rows(self, partition: Partition) -> list[slice | np.ndarray]:
        return partition.rows(self.x, self.settings.rule.local_stage.overlap)

    def ladders(self, partition: Partition) -> list[Ladder]:
        """Each expert's rows."""
        settings = self.settings
        constant = settings.mean == "constant" and not settings.rule.local_stage.shared
        if self.second is not None:
            kernel, points = Separable(settings.kernel), np.column_stack([self.x, self.second])
            parts = [(points[rows], *self.take(rows)[1:]) for rows in self.rows(partition)]
            sites = [Sites(x, weight, y, 0.0, len(y)) for x, y, weight in parts]
            return [GridLadder(kernel, own, constant, 0.0, settings.latent) for own in sites]
        floor = NOISE_FLOOR * self.noise_scale * (float(np.std(self.y)) / self.y_scale + 1e-3)
        floor *= not settings.latent
        keep_rows = bool(settings.latent and settings.latent.linear_range is None)
        return [
            Ladder(
                settings.kernel,
                merge_ties(*self.take(rows), keep_rows),
                constant,
                floor,
                settings.latent,
            )
            for rows in self.rows(partition)
        ]

    def take(self, rows: slice | np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """x, y and the weight of some rows."""
        weight = np.broadcast_to(1.0, self.x.shape) if self.weight is None else self.weight
        return self.x[rows], self.y[rows], weight[rows]

    def rng(self, purpose: str, *indices: int) -> np.random.Generator:
        """A stream that depends on the seed and on what it is for, and not on who asks first."""
        key = (*purpose.encode(), *indices)
        return np.random.default_rng(np.random.SeedSequence(self.settings.seed, spawn_key=key))
