"""One expert's rows at a series of resolutions, each twice as fine as the one before."""

from dataclasses import dataclass, field

from hbgp.kernels import Kernel
from hbgp.solvers import Solver, solver_for
from hbgp.solvers.compression import Sites, compress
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
    #: The most sites that a level may have, if that is below the solver's own capacity.
    limit: int = 2**31
    _levels: dict[int, tuple[Solver, bool]] = field(default_factory=dict, repr=False)

    def solver(self, level: int) -> Solver:
        return self._level(level)[0]

    def is_exact(self, level: int) -> bool:
        return self.solver(level).sites is self.sites

    def first_level(self) -> int:
        """The coarsest level that leaves out nothing but noise."""
        level = 0
        while not self.is_exact(level):
            solver, white = self._level(level)
            if white and adds_only_noise(
                solver.sites, self.solver(level + 1).sites, self.noise_floor
            ):
                break
            level += 1
        return level

    def _level(self, level: int) -> tuple[Solver, bool]:
        if level not in self._levels:
            kind = solver_for(self.kernel)
            sites, left_out = compress(self.sites, kind.coarsest << level)
            if len(sites) > min(self.limit, kind.capacity):
                raise TooFineError
            solver = kind(self.kernel, sites, self.constant)
            white = looks_like_noise(self.sites.x, left_out, len(sites), self.noise_floor)
            self._levels[level] = solver, white
        return self._levels[level]
