"""Telling whether two descriptions ask for the same computation, in any process."""

import dataclasses
import hashlib
import json
from typing import Any

import jax
import numpy as np
from numpyro.distributions import Distribution

from hbgp.likelihoods import Custom
from hbgp.studies.truths import Curve


def digest(value: Any) -> str:
    """Return a hash of a spec, or of any part of one."""
    return hashlib.sha256(json.dumps(value, default=_describe, sort_keys=True).encode()).hexdigest()


def _describe(value: Any) -> Any:
    if isinstance(value, Curve):
        # A function has no stable text, so it is known by its values.
        x = np.linspace(*value.domain, 10_009)[1:-1]
        values = value.values(x, np.random.default_rng(0))
        return [value.name, value.domain, values.astype(np.float32)]
    if isinstance(value, Custom):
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
        return value.tolist()
    # What is left is a transform or a constraint, or an object known only by its type.
    return [type(value).__name__, [leaf for leaf in jax.tree.leaves(value) if leaf is not value]]
