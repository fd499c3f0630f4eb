"""The default kernel: a few kernels, which each expert averages by their evidence."""

from dataclasses import dataclass
from typing import Any, ClassVar, NamedTuple

import numpy as np

from hbgp.kernels.base import Kernel
from hbgp.kernels.stationary import Matern, SquaredExponential


class Choice(NamedTuple):
    """A kernel with its default priors: the median and log sd of a, and the amplitude's median.

    a is in units of one over the expert's width, and the amplitude in units of the sd of y.
    """

    name: str
    kernel: Kernel
    a: float = 2.0
    a_sd: float = 1.5
    amplitude: float = 0.5
    #: The factor on the amplitude when an expert in a tree predicts. The tree is chosen to fit
    #: the data, and would otherwise be too sure of itself on rough curves.
    undersmoothing: float = 1.0


@dataclass(frozen=True)
class Automatic(Kernel):
    """Matérn 1/2, Matérn 3/2, the squared exponential and a line, equally likely beforehand.

    Its regularity is a choice's place in that list, counted from 1.
    """

    CHOICES: ClassVar[tuple[Choice, ...]] = (
        Choice("Matérn 1/2", Matern(0.5), undersmoothing=1.25),
        Choice("Matérn 3/2", Matern(1.5), undersmoothing=1.6),
        Choice("squared exponential", SquaredExponential()),
        # Over a twentieth of its length, a squared exponential is all but straight.
        Choice("line", SquaredExponential(), a=0.05, a_sd=0.3, amplitude=35.0),
    )
    #: What stands in wherever a single kernel is needed.
    SINGLE: ClassVar[Kernel] = Matern(2.5)
    stationary: ClassVar[bool] = True

    def cov(self, x1: Any, x2: Any, a: Any) -> Any:
        return self.SINGLE.cov(x1, x2, a)

    def with_regularity(self, value: float) -> Kernel:
        return self.CHOICES[round(value) - 1].kernel

    @staticmethod
    def indices(log_regularity: np.ndarray) -> np.ndarray:
        """Into `CHOICES`, from the last column of an expert's nodes."""
        return np.rint(np.exp(log_regularity)).astype(int) - 1
