"""Priors on f. Each is ``amplitude * G(a x)``: a is an inverse length, and larger is rougher."""

from hbgp.kernels.automatic import Automatic
from hbgp.kernels.base import Kernel, StateSpace
from hbgp.kernels.brownian import FractionalBrownian, IntegratedBrownian, RiemannLiouville
from hbgp.kernels.series import CosineSeries, ExponentialSeries, PolynomialSeries, TruncatedSeries
from hbgp.kernels.stationary import Matern, SquaredExponential

__all__ = [
    "SHORTHANDS",
    "Automatic",
    "CosineSeries",
    "ExponentialSeries",
    "FractionalBrownian",
    "IntegratedBrownian",
    "Kernel",
    "Matern",
    "PolynomialSeries",
    "RiemannLiouville",
    "SquaredExponential",
    "StateSpace",
    "TruncatedSeries",
]

SHORTHANDS: dict[str, Kernel] = {
    "auto": Automatic(),
    "se": SquaredExponential(),
    "matern12": Matern(0.5),
    "matern32": Matern(1.5),
    "matern52": Matern(2.5),
    "matern72": Matern(3.5),
    "brownian": IntegratedBrownian(0),
    "integrated_brownian": IntegratedBrownian(),
    "fractional_brownian": FractionalBrownian(),
    "riemann_liouville": RiemannLiouville(),
    "exponential_series": ExponentialSeries(),
    "polynomial_series": PolynomialSeries(),
    "truncated_series": TruncatedSeries(),
}
