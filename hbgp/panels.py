"""What the pictures of a fit share: the posterior to show, and how an input is put on an axis."""

import textwrap
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import matplotlib.dates as mdates
import numpy as np
from matplotlib.axis import Axis
from matplotlib.ticker import MaxNLocator

from hbgp.errors import InputError
from hbgp.slices import is_longitude, wrapped

if TYPE_CHECKING:
    from hbgp.prediction import Posterior
    from hbgp.result import Fit

CURVE, SCALE, DATA = "#1864ab", "#d9480f", "#343a40"
#: Keeps a user's text from being read as mathematics.
PLAIN: dict[str, Any] = {"parse_math": False, "usetex": False}
_MOST_HELD = 10


def response(fit: "Fit", x_new: Any, **options: Any) -> "Posterior":
    """The posterior of the response, or of f for a likelihood of the user's that has no mean."""
    try:
        return fit.predict(x_new, "response", **options)
    except InputError:
        return fit.predict(x_new, **options)


def epoch_shift(fit: "Fit", column: int) -> float:
    """The fit counts days from 1970; matplotlib counts them from an epoch that users can move."""
    is_time = fit.inputs[column].is_time
    return float(mdates.date2num(np.datetime64("1970-01-01"))) if is_time else 0.0


def shortened(name: str, width: int = 32) -> str:
    """A name that fits a small panel. Its end stays, since similar names often differ there."""
    return name if len(name) <= width else f"{name[: width // 2 - 1]}…{name[-width // 2 :]}"


def mark_input(axis: Axis, fit: "Fit", column: int) -> None:
    """Give the axis of a small panel an input's name and a few ticks."""
    axis.set_label_text(shortened(fit.inputs[column].name), **PLAIN)
    if fit.inputs[column].is_time:
        locator = mdates.AutoDateLocator(minticks=2, maxticks=6)
        axis.set(major_locator=locator, major_formatter=mdates.ConciseDateFormatter(locator))
        return
    axis.set_major_locator(MaxNLocator(5, steps=[1, 2, 2.5, 5, 10]))
    if is_longitude(fit, column):
        axis.set_major_locator(MaxNLocator(5, steps=[1, 2, 3, 6, 10]))
        axis.set_major_formatter(
            lambda value, _: f"{wrapped(fit, 0, value):.8g}".replace("-", "\N{MINUS SIGN}")
        )


def held_text(fit: "Fit", row: np.ndarray, free: Sequence[int], width: int) -> str:
    """Say, in lines of `width` characters, at what values all but the `free` inputs are held."""
    values = []
    for column, axis in enumerate(fit.inputs):
        if column not in free:
            value = wrapped(fit, column, row[column : column + 1])
            spelled = axis.spell(value, np.ptp(fit.x[:, column]) / 10)[0]
            values.append(f"{shortened(axis.name)} = {spelled}".replace(" ", "\N{NO-BREAK SPACE}"))
    more = f", and {len(values) - _MOST_HELD} more" if len(values) > _MOST_HELD else ""
    listed = ", ".join(values[:_MOST_HELD]) + more
    return textwrap.fill(f"Other inputs are held at the row nearest the medians: {listed}", width)
