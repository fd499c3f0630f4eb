"""The error and the warning that hbgp raises, and checks of single values."""

import math
from collections.abc import Collection
from numbers import Integral, Real


class InputError(ValueError):
    """Bad input. The message names the argument, the rows and the remedy."""


class ConvergenceWarning(UserWarning):
    """An expert still failed a check after its last retry."""


def require_positive(name: str, value: object, below: float = math.inf) -> float:
    """Return `value` if it is a number strictly between zero and `below`."""
    if isinstance(value, bool) or not isinstance(value, Real) or not 0 < float(value) < below:
        wanted = "a positive number" if below == math.inf else f"a number between 0 and {below:g}"
        raise InputError(f"{name} must be {wanted}, not {value!r}")
    return float(value)


def require_count(name: str, value: object, low: int, high: int) -> int:
    """Return `value` if it is a whole number from `low` to `high`."""
    if isinstance(value, bool) or not isinstance(value, Integral) or not low <= int(value) <= high:
        raise InputError(f"{name} must be a whole number from {low} to {high:,}, not {value!r}")
    return int(value)


def require_choice(name: str, value: object, choices: Collection[str]) -> str:
    """Return `value` if it is one of `choices`."""
    if not isinstance(value, str) or value not in choices:
        raise InputError(f"{name} must be one of {', '.join(map(repr, choices))}, not {value!r}")
    return value
