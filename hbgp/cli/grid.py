"""The evenly spaced points of `hbgp predict --grid`."""

from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from hbgp.cli.arguments import LARGEST
from hbgp.errors import InputError
from hbgp.inputs import Axis
from hbgp.slices import unwrapped, wrapped

if TYPE_CHECKING:
    from hbgp.result import Fit


def check_grid(names: list[str], count: int) -> None:
    """Refuse a grid over more than two inputs, or of too many points."""
    if len(names) > 2:
        raise InputError(
            f"--grid takes one or two inputs, but this fit has {len(names)}; "
            f"give a FILE of new inputs with the columns {names}"
        )
    if count ** len(names) > LARGEST:
        raise InputError(f"--grid {count} gives {count**2:,} points; the limit is {LARGEST:,}")


def grid(fit: "Fit", count: int, start: str | None, stop: str | None) -> pd.DataFrame:
    """Return `count` values of each input, in all combinations. The first varies fastest."""
    extents = [unwrapped(fit, column) for column in range(len(fit.inputs))]
    first = _corner(fit, "--start", start) or [values.min() for values in extents]
    last = _corner(fit, "--stop", stop) or [values.max() for values in extents]
    if fit.x.ndim == 2 and fit.geometry == "sphere" and abs(last[0] - first[0]) != 360:
        last[0] = first[0] + (last[0] - first[0]) % 360  # eastwards, over the date line if need be
    sides = [wrapped(fit, k, np.linspace(first[k], last[k], count)) for k in range(len(first))]
    columns = zip(fit.inputs, np.meshgrid(*sides), strict=True)
    return pd.DataFrame({axis.name: axis.decode(values.ravel()) for axis, values in columns})


def _corner(fit: "Fit", option: str, text: str | None) -> list[float]:
    if text is None:
        return []
    parts = text.split(",") if len(fit.inputs) > 1 else [text]
    if len(parts) != len(fit.inputs):
        names = ",".join(axis.name for axis in fit.inputs)
        raise InputError(f"{option} {text!r} needs a value for each input, as in {option}={names}")
    return [_value(axis, option, part) for axis, part in zip(fit.inputs, parts, strict=True)]


def _value(axis: Axis, option: str, text: str) -> float:
    try:
        value: Any = pd.to_datetime([text], format="ISO8601") if axis.is_time else [float(text)]
        return float(axis.encode(value)[0])
    except ValueError:
        kind = "a date such as 2024-01-31" if axis.is_time else "a number"
        raise InputError(
            f"{option} {text!r} is not {kind}, as the fit's {axis.name!r} is"
        ) from None
