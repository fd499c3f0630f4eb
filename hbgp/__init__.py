"""Fully Bayesian Gaussian-process regression by NUTS over local experts."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from hbgp.errors import ConvergenceWarning, InputError

if TYPE_CHECKING:
    from hbgp import (
        aggregation,
        blocks,
        hyperpriors,
        kernels,
        likelihoods,
        model,
        partitions,
        sequence,
        studies,
    )
    from hbgp.fitting import fit
    from hbgp.prediction import Posterior
    from hbgp.result import Fit, load
    from hbgp.surface_result import SurfaceFit

__all__ = [
    "ConvergenceWarning",
    "Fit",
    "InputError",
    "Posterior",
    "SurfaceFit",
    "aggregation",
    "blocks",
    "fit",
    "hyperpriors",
    "kernels",
    "likelihoods",
    "load",
    "model",
    "partitions",
    "sequence",
    "studies",
]

_HOMES = {
    "fit": "fitting",
    "Fit": "result",
    "load": "result",
    "Posterior": "prediction",
    "SurfaceFit": "surface_result",
}


def __getattr__(name: str) -> Any:
    # Names load on first use, so that `hbgp --help` does not wait for JAX.
    if name in _HOMES:
        return getattr(import_module(f"hbgp.{_HOMES[name]}"), name)
    # sklearn is not in __all__, since `from hbgp import *` must work without that extra.
    if name in __all__ or name == "sklearn":
        return import_module(f"hbgp.{name}")
    if name == "__version__":
        return import_module("importlib.metadata").version("hbgp")
    raise AttributeError(f"module 'hbgp' has no attribute {name!r}")


def __dir__() -> list[str]:
    return __all__
