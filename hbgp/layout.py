"""The rows as the experts see them: sorted, shifted, and dealt out by a partition."""

from abc import ABC, abstractmethod
from collections.abc import Sized
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from hbgp.inputs import Data
from hbgp.kernels import Kernel
from hbgp.kernels.separable import Separable
from hbgp.options import Settings
from hbgp.partitions import Partition
from hbgp.solvers.compression import Sites, merge_ties
from hbgp.solvers.grid import GridLadder
from hbgp.solvers.ladder import Ladder

#: The least noise that is assumed, as a share of the scale of y.
NOISE_FLOOR = 1e-6


@dataclass(frozen=True)
class NoiseCurve:
    """The noise variance along x, as a multiple of its mean. It is level beyond the data."""

    x: np.ndarray
    log_variance: np.ndarray

    def __call__(self, x: np.ndarray) -> np.ndarray:
        return np.exp(np.interp(x, self.x, self.log_variance))


def center_of(y: np.ndarray, weight: np.ndarray | None, settings: Settings) -> float:
    """What y is measured from inside a fit."""
    centered = settings.mean == "constant" and not settings.latent
    return float(np.average(y, weights=weight)) if centered else 0.0


class Scales(ABC):
    """What all experts take from the whole data, however many inputs there are."""

    settings: Settings
    center: float
    noise: NoiseCurve | None

    @abstractmethod
    def values(self) -> tuple[np.ndarray, np.ndarray | None]:
        """y less its centre, and any weights."""

    @cached_property
    def y_scale(self) -> float:
        """The size of f: the sd of y, with a zero mean its root mean square, or 1 if latent."""
        y, weight = self.values()
        return 1.0 if self.settings.latent else float(np.sqrt(np.average(y**2, 0, weight)))

    @cached_property
    def noise_scale(self) -> float:
        """The noise_sd at which y would be all noise."""
        weight = self.values()[1]
        return self.y_scale * (1.0 if weight is None else float(np.sqrt(weight.mean())))

    @cached_property
    def noise_floor(self) -> float:
        """The least noise_sd that is assumed."""
        if self.settings.latent:
            return 0.0
        share = float(np.std(self.values()[0])) / self.y_scale
        return NOISE_FLOOR * self.noise_scale * (share + 1e-3)

    @property
    def constant(self) -> bool:
        """Whether each expert has an unknown constant."""
        return self.settings.mean == "constant" and not self.settings.rule.local_stage.shared

    def kernel_scale(self, experts: Sized) -> float:
        """What each of these experts' kernels is multiplied by."""
        return len(experts) if self.settings.rule.local_stage.widened else 1.0

    def rng(self, purpose: str, *indices: int) -> np.random.Generator:
        """A stream that depends on the seed and on what it is for, and not on who asks first."""
        key = (*purpose.encode(), *indices)
        return np.random.default_rng(np.random.SeedSequence(self.settings.seed, spawn_key=key))


@dataclass(frozen=True)
class Layout(Scales):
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
    #: What `weight` has been divided by.
    noise: NoiseCurve | None = None

    @classmethod
    def of(cls, data: Data, settings: Settings) -> "Layout":
        order = np.argsort(data.x)
        x = data.x[order]
        if np.any(x[1:] == x[:-1]):  # order ties too, so that the caller's order has no effect
            order = np.lexsort((data.y if data.second is None else data.second, data.x))
        y, weight = data.y[order], None if data.weight is None else data.weight[order]
        center = center_of(y, weight, settings)
        second = None if data.second is None else data.second[order]
        return cls(settings, order, x - x[0], y - center, weight, float(x[0]), center, second)

    def with_noise(self, curve: NoiseCurve | None) -> "Layout":
        """The rows weighted for noise that varies."""
        if curve is None:
            return self
        return replace(self, weight=self.take(slice(None))[2] / curve(self.x), noise=curve)

    def rows(self, partition: Partition) -> list[slice | np.ndarray]:
        return partition.rows(self.x, self.settings.rule.local_stage.overlap)

    def ladders(self, partition: Partition) -> list[Ladder]:
        """Each expert's rows."""
        return [self.ladder(rows, self.settings.kernel) for rows in self.rows(partition)]

    def ladder(self, rows: slice | np.ndarray, kernel: Kernel) -> Ladder:
        """Some rows, ready for a solver."""
        latent, constant = self.settings.latent, self.constant
        x, y, weight = self.take(rows)
        if self.second is not None:
            sites = Sites(np.column_stack([x, self.second[rows]]), weight, y, 0.0, len(y))
            return GridLadder(Separable(kernel), sites, constant, 0.0, latent)
        sites = merge_ties(x, y, weight, bool(latent and latent.linear_range is None))
        return Ladder(kernel, sites, constant, self.noise_floor, latent)

    def values(self) -> tuple[np.ndarray, np.ndarray | None]:
        return self.y, self.weight

    def take(self, rows: slice | np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """x, y and the weight of some rows."""
        weight = np.broadcast_to(1.0, self.x.shape) if self.weight is None else self.weight
        return self.x[rows], self.y[rows], weight[rows]
