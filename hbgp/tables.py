"""Predictions as a pandas DataFrame."""

import sys
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from hbgp.inputs import Axis

if TYPE_CHECKING:
    import pandas as pd

    from hbgp.prediction import Posterior

_STATISTICS = ("mean", "sd", "lower", "upper")


@dataclass(frozen=True)
class Points:
    """New inputs as floats, with the index and the time zones that they came with."""

    axes: tuple[Axis, ...]
    x: np.ndarray
    index: Any
    zones: dict[str, Any]

    @classmethod
    def of(cls, axes: tuple[Axis, ...], x: np.ndarray, given: Any) -> "Points":
        # Whoever passes a pandas object has imported pandas; nobody else should wait for it.
        pd = sys.modules.get("pandas")
        if pd is None or not isinstance(given, pd.DataFrame | pd.Series | pd.Index):
            return cls(axes, x, None, {})
        dtypes = dict(given.dtypes.items()) if given.ndim == 2 else {None: given.dtype}
        names = map(str, dtypes) if len(dtypes) > 1 else [axes[0].name]
        zones = dict(zip(names, (getattr(one, "tz", None) for one in dtypes.values()), strict=True))
        return cls(axes, x, None if isinstance(given, pd.Index) else given.index, zones)

    def frame(self) -> "pd.DataFrame":
        """A column for each input, under its name in the fit."""
        import pandas as pd

        columns = {}
        for axis, floats in zip(self.axes, self.x.reshape(len(self.x), -1).T, strict=True):
            values, zone = axis.decode(floats), self.zones.get(axis.name)
            columns[axis.name] = (
                values if zone is None else pd.DatetimeIndex(values, tz="UTC").tz_convert(zone)
            )
        return pd.DataFrame(columns, index=self.index)


def prediction_table(
    inputs: "pd.DataFrame",
    posterior: "Posterior",
    level: float | None,
    rows: np.ndarray | slice = slice(None),
) -> "pd.DataFrame":
    """The inputs, then the posterior's mean and sd, and its interval unless `level` is None.

    The posterior is at `rows` of the inputs, and the others get NaN. An input that is named like a
    statistic gets the prefix ``x_``.
    """

    def free(name: str) -> str:
        return free(f"x_{name}") if name in _STATISTICS or name in inputs else name

    statistics = [posterior.mean, posterior.sd]
    if level is not None:
        statistics += posterior.interval(level)
    table = inputs.rename(columns={name: free(name) for name in inputs if name in _STATISTICS})
    for name, values in zip(_STATISTICS, statistics, strict=False):
        column = np.full(len(inputs), np.nan)
        column[rows] = values
        table[name] = column
    return table
