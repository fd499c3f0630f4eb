"""Telling whether two specs ask for the same study, in any process."""

from typing import Any

import jax
import numpy as np

from hbgp import identity
from hbgp.studies.truths import Curve


def digest(value: Any) -> str:
    """Return a hash of a spec, or of any part of one."""
    return identity.digest(value, _describe)


def _describe(value: Any) -> Any:
    if isinstance(value, Curve):
        # A function has no stable text, so it is known by its values.
        x = np.linspace(*value.domain, 10_009)[1:-1]
        values = value.values(x, np.random.default_rng(0))
        return [value.name, value.domain, values.astype(np.float32)]
    if isinstance(value, np.ndarray | jax.Array):
        # A spec's arrays are small, and equal to the lists that a TOML file gives.
        return value.tolist()
    return identity.describe(value)
