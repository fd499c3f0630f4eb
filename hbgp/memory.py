"""Keeping within memory: large arrays go to disk, and a job that cannot fit is refused."""

import math
from collections.abc import Iterator
from tempfile import TemporaryFile

import numpy as np
import psutil

from hbgp.errors import InputError

_MOST_IN_MEMORY = 2**29
_ROWS_AT_A_TIME = 2**18


def scratch(shape: tuple[int, ...]) -> np.ndarray:
    """An empty array of floats. Beyond half a gigabyte, it lies in a temporary file."""
    if 8 * math.prod(shape) <= _MOST_IN_MEMORY:
        return np.empty(shape)
    with TemporaryFile() as file:
        return np.asarray(np.memmap(file, float, "w+", shape=shape))


def pieces(count: int) -> Iterator[slice]:
    """Runs of rows that are short enough to copy."""
    return (slice(at, at + _ROWS_AT_A_TIME) for at in range(0, count, _ROWS_AT_A_TIME))


def require_memory(needs: dict[str, float]) -> None:
    """Refuse a job whose parts, given as bytes by their remedy, exceed this machine's memory."""
    needed, present = sum(needs.values()), psutil.virtual_memory().total
    if needed > present:
        raise InputError(
            f"this fit needs about {needed / 1e9:,.0f} GB of memory, and the machine has "
            f"{present / 1e9:,.0f} GB; {max(needs, key=lambda remedy: needs[remedy])}"
        )
