"""Telling whether two descriptions ask for the same computation, in any process."""

import dataclasses
import hashlib
import json
from typing import Any

import jax
import numpy as np
from numpyro.distributions import Distribution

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
    if isinstance(value, Distribution):
        leaves, structure = jax.tree.flatten(value)
        return [_node_types(structure), leaves]
    if dataclasses.is_dataclass(value):
        entries = {field.name: getattr(value, field.name) for field in dataclasses.fields(value)}
        return [type(value).__name__, entries]
    if isinstance(value, np.ndarray | np.generic | jax.Array):
        return value.tolist()
    return type(value).__name__


def _node_types(structure: Any) -> list[Any]:
    node = structure.node_data()
    return [node[0].__name__, *map(_node_types, structure.children())] if node else []
