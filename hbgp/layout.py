"""The rows as the experts see them: sorted, shifted, and dealt out by a partition."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from hbgp.inputs import Data
from hbgp.options import Settings
from hbgp.partitions import Partition
from hbgp.solvers.compression import merge_ties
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
    origin: float
    center: float

    @classmethod
    def of(cls, data: Data, settings: Settings) -> "Layout":
        order = np.argsort(data.x)
        x = data.x[order]
        if np.any(x[1:] == x[:-1]):  # order ties too, so that the caller's order has no effect
            order = np.lexsort((data.y, data.x))
        y = data.y[order]
        center = float(y.mean()) if settings.mean == "constant" else 0.0
        return cls(settings, order, x - x[0], y - center, float(x[0]), center)

    @cached_property
    def y_scale(self) -> float:
        """The sd of y; with a zero mean, its root mean square."""
        return float(np.sqrt(np.mean(self.y**2)))

    def kernel_scale(self, partition: Partition) -> float:
        return len(partition) if self.settings.rule.local_stage.widened else 1.0

    def rows(self, partition: Partition) -> list[slice | np.ndarray]:
        return partition.rows(self.x, self.settings.rule.local_stage.overlap)

    def ladders(self, partition: Partition) -> list[Ladder]:
        """Each expert's rows."""
        settings = self.settings
        constant = settings.mean == "constant" and not settings.rule.local_stage.shared
        floor = NOISE_FLOOR * (float(np.std(self.y)) + 1e-3 * self.y_scale)
        return [
            Ladder(settings.kernel, merge_ties(self.x[rows], self.y[rows]), constant, floor)
            for rows in self.rows(partition)
        ]

    def rng(self, purpose: str, *indices: int) -> np.random.Generator:
        """A stream that depends on the seed and on what it is for, and not on who asks first."""
        key = (*purpose.encode(), *indices)
        return np.random.default_rng(np.random.SeedSequence(self.settings.seed, spawn_key=key))
