"""Checking the user's x and y, and turning them into float64 arrays."""

import datetime
from dataclasses import dataclass
from typing import Any

import numpy as np

from hbgp.errors import InputError

MOST_ROWS = 50_000_000
_EPOCH = np.datetime64(0, "us")
_DAY = np.timedelta64(1, "D")


@dataclass(frozen=True)
class Axis:
    """How x was given. Times are measured in days since 1970, in UTC if they have a zone."""

    name: str = "x"
    is_time: bool = False
    #: The names of all columns of x, of which only `name` varied.
    columns: tuple[str, ...] = ("x",)

    def encode(self, values: Any) -> np.ndarray:
        """New x values as floats."""
        if (
            np.isscalar(values)
            or isinstance(values, datetime.date)
            or getattr(values, "ndim", 1) == 0
        ):
            values = np.atleast_1d(values)
        table = _columns("x_new", values)
        if len(table) > 1 and self.name not in table:
            raise InputError(
                f"x_new has the columns {list(table)}, but the fit needs {self.name!r}"
            )
        if len(table) > 1 and len(table) != len(self.columns) and not hasattr(values, "columns"):
            raise InputError(f"x_new has {len(table)} columns, but x had {len(self.columns)}")
        column = table[self.name] if len(table) > 1 else next(iter(table.values()))
        floats, is_time = _as_floats("x_new", column)
        if is_time != self.is_time and len(floats):
            kind = "dates or times" if self.is_time else "numbers"
            raise InputError(f"x_new must hold {kind}, as x did")
        _require_finite("x_new", floats, "remove them")
        return floats

    def decode(self, floats: np.ndarray) -> np.ndarray:
        """The inverse of `encode`."""
        if not self.is_time:
            return np.asarray(floats)
        return _EPOCH + np.round(np.asarray(floats) * 86_400e6).astype("timedelta64[us]")


@dataclass(frozen=True)
class Data:
    """Finite rows, in the caller's order."""

    x: np.ndarray
    y: np.ndarray
    axis: Axis
    y_name: str
    dropped: int


def read_data(x: Any, y: Any, drop_missing: bool) -> Data:
    """Check x and y, and raise `InputError` for whatever cannot be fitted."""
    inputs = {name: _as_floats("x", column) for name, column in _columns("x", x).items()}
    outputs = _columns("y", y)
    if len(outputs) > 1:
        raise InputError(f"y must be one column, not {len(outputs)}; fit each on its own")
    ((y_name, y_column),) = outputs.items()
    y, y_is_time = _as_floats("y", y_column)
    if y_is_time:
        raise InputError("y must hold numbers, not dates or times; were x and y swapped?")
    n = len(next(iter(inputs.values()))[0])
    if n != len(y):
        raise InputError(f"x has {n} rows and y has {len(y)}; they must have the same length")

    kept = np.isfinite(y)
    for label, values in [*(("x", values) for values, _ in inputs.values()), ("y", y)]:
        if not drop_missing:
            _require_finite(label, values, "remove them, or pass missing='drop'")
        kept &= np.isfinite(values)
    if kept.sum() < 3:
        raise InputError(f"x and y need at least 3 complete rows, not {kept.sum()}")

    varying = [name for name, (values, _) in inputs.items() if np.ptp(values[kept]) > 0]
    if not varying:
        raise InputError("x is constant; a curve needs at least two distinct x values")
    if len(varying) > 1:
        raise InputError(f"x has {len(varying)} varying columns, {varying}; hbgp fits one input")
    x, is_time = inputs[varying[0]]
    x, y = x[kept], y[kept]
    if np.ptp(y) == 0:
        raise InputError(f"y is constant, always {y[0]:g}; there is no curve or noise to estimate")
    for label, values in (("x", x), ("y", y)):
        if np.abs(values).max() > 1e100 or np.ptp(values) < 1e-100:
            raise InputError(f"{label} must have a size between 1e-100 and 1e100; rescale it")
    return Data(x, y, Axis(varying[0], is_time, tuple(inputs)), y_name, n - len(y))


def _columns(label: str, values: Any) -> dict[str, Any]:
    """The columns of an array, a list, a Series or a DataFrame, by name."""
    if hasattr(values, "columns"):
        table = {str(name): values[name] for name in values.columns}
    else:
        try:
            array = np.asanyarray(values)
        except ValueError:
            raise InputError(f"{label} has rows of different lengths") from None
        if array.ndim not in (1, 2):
            found = f"shape {array.shape}" if array.ndim else type(values).__name__
            raise InputError(f"{label} must have shape (n,) or (n, d), not {found}")
        if array.ndim == 1 or array.shape[1] == 1:
            name = getattr(values, "name", None)
            table = {label if name is None else str(name): array.reshape(-1)}
        elif array.shape[1] > max(len(array), 100):
            raise InputError(f"{label} has shape {array.shape}; it needs one row for each point")
        else:
            table = {f"{label}[{j}]": column for j, column in enumerate(array.T)}
    if not table or any(np.ndim(column) != 1 for column in table.values()):
        raise InputError(f"{label} must have at least one column, each with a name of its own")
    return table


def _as_floats(label: str, column: Any) -> tuple[np.ndarray, bool]:
    """The column as floats, with NaN where it is missing, and whether it held times."""
    if len(column) > MOST_ROWS:
        raise InputError(f"{label} has {len(column):,} rows; the limit is {MOST_ROWS:,}")
    array = np.asarray(column)
    if array.dtype == object:
        import pandas as pd

        series = pd.Series(array)
        kind = pd.api.types.infer_dtype(series.dropna())
        if kind == "period":
            array = pd.PeriodIndex(series).to_timestamp().to_numpy()
        elif kind in ("date", "datetime", "datetime64"):
            array = pd.to_datetime(series, utc=True).dt.tz_localize(None).to_numpy()
        elif kind in ("integer", "floating", "mixed-integer-float", "decimal", "boolean", "empty"):
            array = series.to_numpy(float, na_value=np.nan)
    if array.dtype.kind == "M":
        floats = (array.astype("datetime64[us]") - _EPOCH) / _DAY
    elif array.dtype.kind == "m":
        floats = array / _DAY
    elif array.dtype.kind in "fiub":
        floats = array.astype(float)
    else:
        odd = [i for i, value in enumerate(array) if not isinstance(value, int | float)][:1] or [0]
        found = f"row {odd[0]} is {array.tolist()[odd[0]]!r}" if len(array) else array.dtype
        raise InputError(f"{label} must hold real numbers or datetimes, but {found}; convert it")
    floats[np.ma.getmaskarray(column) if np.ma.isMaskedArray(column) else []] = np.nan
    return floats, array.dtype.kind == "M"


def _require_finite(label: str, values: np.ndarray, remedy: str) -> None:
    bad = np.flatnonzero(~np.isfinite(values))
    if len(bad):
        rows = ", ".join(map(str, bad[:5])) + ", ..." * (len(bad) > 5)
        plural = "s" * (len(bad) > 1)
        raise InputError(
            f"{label} has {len(bad)} missing or infinite value{plural}, at row{plural} {rows} "
            f"(counting from 0); {remedy}"
        )
