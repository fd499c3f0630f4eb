"""Priors on f. Each is ``amplitude * G(a x)``: a is an inverse length, and larger is rougher."""

from hbgp.kernels.base import Kernel, StateSpace
from hbgp.kernels.brownian import IntegratedBrownian
from hbgp.kernels.stationary import Matern, SquaredExponential

__all__ = [
    "SHORTHANDS",
    "IntegratedBrownian",
    "Kernel",
    "Matern",
    "SquaredExponential",
    "StateSpace",
]

SHORTHANDS: dict[str, Kernel] = {
    "auto": Matern(2.5),
    "se": SquaredExponential(),
    "matern12": Matern(0.5),
    "matern32": Matern(1.5),
    "matern52": Matern(2.5),
    "integrated_brownian": IntegratedBrownian(),
}
