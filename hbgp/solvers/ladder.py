"""One expert's rows at a series of resolutions, each twice as fine as the one before."""

from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from hbgp.kernels import Kernel
from hbgp.likelihoods import Latent
from hbgp.solvers import LaplaceSolver, Solver, solver_for
from hbgp.solvers.compression import Sites, bin_rows, compress
from hbgp.solvers.whiteness import adds_only_noise, looks_like_noise


class TooFineError(Exception):
    """The rows need more sites than the solver may be given."""


@dataclass(frozen=True)
class Ladder:
    """Solvers for the same rows, from level 0, the coarsest, up to the rows themselves."""

    kernel: Kernel
    sites: Sites
    constant: bool
    noise_floor: float
    #: None for Gaussian noise.
    latent: Latent | None = None
    #: Whether to refuse levels at which the solver would be slow.
    hurried: bool = False
    #: Shared with copies that have another kernel, which can use the same compressions.
    _cache: dict[Any, Any] = field(default_factory=dict, repr=False)

    @property
    def kind(self) -> type[Solver]:
        return LaplaceSolver if self.latent else solver_for(self.kernel)

    def at_regularity(self, log_regularity: float) -> "Ladder":
        return replace(self, kernel=self.kernel.with_regularity(float(np.exp(log_regularity))))

    def solver(self, level: int) -> Solver:
        sites, kind = self._level(level)[0], self.kind
        if len(sites) > (kind.comfortable if self.hurried else kind.capacity):
            raise TooFineError(kind.capacity)
        if (self.kernel, level) not in self._cache:
            extra = {"likelihood": self.latent} if self.latent else {}
            self._cache[self.kernel, level] = kind(self.kernel, sites, self.constant, **extra)
        return self._cache[self.kernel, level]

    def is_exact(self, level: int) -> bool:
        return self.solver(level).sites is self.sites

    def is_coarse(self) -> bool:
        """Whether the rows have detail that no level holds, and were fitted all the same."""
        return False

    def first_level(self) -> int:
        """The coarsest level that leaves out nothing but noise."""
        try:
            return self._first_level(keen=True)
        except TooFineError:
            if self.hurried:
                raise
        # A chance pattern among neighbouring rows shows at every level, and is no reason to refuse.
        return self._first_level(keen=False)

    def _first_level(self, keen: bool) -> int:
        level = 0
        while not self.is_exact(level):
            sites, white = self._level(level, keen)
            # The F test needs noise of one variance, which a latent f does not have.
            if white and (
                self.latent or adds_only_noise(sites, self._level(level + 1)[0], self.noise_floor)
            ):
                break
            level += 1
        return level

    def _level(self, level: int, keen: bool = True) -> tuple[Sites, bool]:
        size = self.kind.coarsest << level
        if (size, keen) not in self._cache:
            bounds = self.latent.linear_range if self.latent else None
            sites, left_out = compress(self.sites, size, bounds)
            floor, latent = self.noise_floor, self.latent
            if latent and len(left_out):
                steady = latent.steadied(self.sites.y)
                if steady is not self.sites.y:
                    left_out = compress(replace(self.sites, y=steady), size)[1]
                floor = 1e-6 * np.sqrt(self.sites.weight @ steady**2 / len(steady)) + 1e-100
                sites = sites if bounds else bin_rows(self.sites, size)
            white = looks_like_noise(self.sites.x, left_out, len(sites), floor, not latent, keen)
            self._cache[size, keen] = sites, white
        return self._cache[size, keen]
