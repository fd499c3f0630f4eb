"""Linear algebra for one GP at given hyperparameters."""

from hbgp.kernels import Kernel
from hbgp.solvers.base import Solver
from hbgp.solvers.dense import DenseSolver
from hbgp.solvers.laplace import LaplaceSolver
from hbgp.solvers.markov import MarkovSolver

__all__ = ["DenseSolver", "LaplaceSolver", "MarkovSolver", "Solver", "solver_for"]


def solver_for(kernel: Kernel) -> type[Solver]:
    """The fastest solver that `kernel` has the capabilities for."""
    return DenseSolver if kernel.state_space() is None else MarkovSolver
