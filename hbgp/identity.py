"""Telling whether two descriptions ask for the same computation, in any process."""

import dataclasses
import hashlib
import json
from collections.abc import Callable
from typing import Any

import jax
import numpy as np
from numpyro.distributions import Distribution

from hbgp.likelihoods import Custom

_VALUES_AT_A_TIME = 2**18


def describe(value: Any) -> Any:
    """What tells `value` from others, in terms one step nearer to JSON."""
    if isinstance(value, Custom):
        # A function has no stable text, so it is known by its values.
        f = np.linspace(-3, 3, 64)
        y = value.simulate(f, np.ones(len(f)), np.random.default_rng(0))
        return ["Custom", np.vstack([y, value.derivatives(y, f)]).astype(np.float32)]
    if isinstance(value, Distribution):
        # NumPyro flattens these in an order that changes from one process to the next.
        names = value.gather_pytree_data_fields()
        return [type(value).__name__, {name: vars(value).get(name) for name in names}]
    if dataclasses.is_dataclass(value):
        entries = {field.name: getattr(value, field.name) for field in dataclasses.fields(value)}
        return [type(value).__name__, entries]
    if isinstance(value, np.ndarray | np.generic | jax.Array):
        array = np.asarray(value)
        return _hash_array(array) if array.ndim and array.dtype != object else array.tolist()
    # What is left is a transform or a constraint, or an object known only by its type.
    return [type(value).__name__, [leaf for leaf in jax.tree.leaves(value) if leaf is not value]]


def digest(value: Any, describe: Callable[[Any], Any] = describe) -> str:
    """A hash of data, settings or priors, or of any nesting of them."""
    return hashlib.sha256(json.dumps(value, default=describe, sort_keys=True).encode()).hexdigest()


def _hash_array(array: np.ndarray) -> list[Any]:
    """Hash the values a few rows at a time, whatever their layout in memory."""
    total, step = hashlib.sha256(), _VALUES_AT_A_TIME // max(array[:1].size, 1) + 1
    for start in range(0, len(array), step):
        total.update(array[start : start + step].tobytes())
    return [array.dtype.str, array.shape, total.hexdigest()]
