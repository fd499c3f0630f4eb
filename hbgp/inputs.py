"""Checking the user's x and y, and turning them into float64 arrays."""

import datetime
from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from itertools import chain
from typing import Any

import numpy as np

from hbgp.errors import InputError
from hbgp.memory import scratch

MOST_ROWS = 50_000_000
MOST_INPUTS = 100
_EPOCH = np.datetime64(0, "us")
_DAY = np.timedelta64(1, "D")


@dataclass(frozen=True)
class Axis:
    """How x was given. Times are measured in days since 1970, in UTC if they have a zone."""

    name: str = "x"
    is_time: bool = False
    #: The names of all columns of x, of which only `name` varied.
    columns: tuple[str, ...] = ("x",)

    @classmethod
    def named(cls, name: str, is_time: bool = False) -> "Axis":
        return cls(name, is_time, (name,))

    @property
    def each(self) -> tuple["Axis", ...]:
        """One axis for each input that varied."""
        return (self,)

    def encode(self, values: Any) -> np.ndarray:
        """New x values as floats."""
        if (
            np.isscalar(values)
            or isinstance(values, datetime.date)
            or getattr(values, "ndim", 1) == 0
        ):
            values = np.atleast_1d(values)
        table = _columns("x_new", values)
        if not hasattr(values, "columns") and len(table) == len(self.columns):
            table = dict(zip(self.columns, table.values(), strict=True))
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
        require_finite("x_new", floats, "remove them")
        return floats

    def decode(self, floats: np.ndarray) -> np.ndarray:
        """The inverse of `encode`."""
        if not self.is_time:
            return np.asarray(floats)
        return _EPOCH + np.round(np.asarray(floats) * 86_400e6).astype("timedelta64[us]")

    def spell(self, floats: np.ndarray, step: float) -> np.ndarray:
        """Values as text, with enough digits to tell apart those that differ by `step`."""
        if self.is_time:
            unit: Any = "D" if step > 5 else "s" if step > 1e-4 else "us"
            return np.asarray(np.datetime_as_string(self.decode(floats), unit))
        digits = min(int(np.log10(max(np.abs(floats).max() / step, 1))) + 4, 17)
        return np.char.mod(f"%.{digits}g", floats)


@dataclass(frozen=True)
class Axes(Axis):
    """Several inputs. New points are matched by name if both have names, or else by position."""

    inputs: tuple[Axis, ...] = ()

    @property
    def each(self) -> tuple[Axis, ...]:
        return self.inputs

    def encode(self, values: Any) -> np.ndarray:
        table, names = _columns("x_new", values), [axis.name for axis in self.inputs]
        if isinstance(values, list | tuple | np.ndarray) and np.shape(values) == (
            len(self.columns),
        ):
            # a single point
            table = _columns("x_new", [list(values)])
        if not hasattr(values, "columns") or (self.columns[0] == "x[0]" and names[0] not in table):
            if len(table) != len(self.columns):
                raise InputError(f"x_new has {len(table)} column(s), but x had {len(self.columns)}")
            table = dict(zip(self.columns, table.values(), strict=True))
        if absent := [name for name in names if name not in table]:
            raise InputError(f"x_new has the columns {list(table)}, but the fit needs {absent} too")
        return np.column_stack([axis.encode(table[axis.name]) for axis in self.inputs])

    def decode(self, floats: np.ndarray) -> Any:
        import pandas as pd

        columns = zip(self.inputs, np.asarray(floats).T, strict=True)
        return pd.DataFrame({axis.name: axis.decode(column) for axis, column in columns})


@dataclass(frozen=True)
class Data:
    """Finite rows, in the caller's order. A row's weight multiplies its log likelihood."""

    x: np.ndarray
    y: np.ndarray
    axis: Axis
    y_name: str
    dropped: int
    weight: np.ndarray | None = None
    #: How many observations the rows were made from, if they are bins, increments or the like.
    observations: int | None = None
    #: Each row's second coordinate, if f has two. Experts are cells along x all the same.
    second: np.ndarray | None = None
    #: What else the setting keeps of the observations, for its predictions and plots.
    extras: dict[str, np.ndarray] = field(default_factory=dict)
    #: How many exact copies of other rows were left out.
    copies: int = 0


def read_data(x: Any, y: Any, drop_missing: bool, exposure: Any = None) -> Data:
    """Check x and y, and raise `InputError` for whatever cannot be fitted."""
    table = _columns("x", x)
    n = len(next(iter(table.values())))
    y_name, y = _numbers("y", y, n)
    others = {"y": y} if exposure is None else {"y": y, "exposure": read_exposure(exposure, n)}
    x, axis, kept = _read_inputs(table, others, drop_missing)
    y = y[kept]
    if np.ptp(y):
        _require_spread("y", y)
    weight = None if exposure is None else others["exposure"][kept]
    return Data(x, y, axis, y_name, n - len(y), weight)


def _read_inputs(
    table: dict[str, Any], others: dict[str, np.ndarray], drop_missing: bool
) -> tuple[np.ndarray, Axis, np.ndarray]:
    """The columns that vary, as (n,) or (n, d), on the rows that are complete, and which those are.

    One column at a time is held as floats, since the table may lie on disk.
    """
    labels = {name: "x" if len(table) == 1 else f"x, in column {name!r}," for name in table}
    floats = ((labels[name], _as_floats(labels[name], one)[0]) for name, one in table.items())
    kept = _complete(chain(floats, others.items()), drop_missing)
    x = scratch((len(table), int(kept.sum())))
    axes: list[Axis] = []
    for name, column in table.items():
        values, is_time = _as_floats("x", column)
        x[len(axes)] = values[kept]
        if np.ptp(x[len(axes)]) > 0:
            _require_spread(labels[name], x[len(axes)])
            axes.append(Axis.named(name, is_time))
    if not axes:
        raise InputError("x is constant; it needs at least two distinct values")
    if len(axes) > MOST_INPUTS:
        raise InputError(f"x has {len(axes):,} varying columns; the limit is {MOST_INPUTS}")
    if len(axes) == 1:
        return x[0], replace(axes[0], columns=tuple(table)), kept
    name = ", ".join(axis.name for axis in axes)
    return x[: len(axes)].T, Axes(name, False, tuple(table), tuple(axes)), kept


def read_points(x: Any, drop_missing: bool) -> tuple[np.ndarray, Axis, int]:
    """A sample in one or more inputs, how it was given, and how many rows were dropped."""
    points, axis, kept = _read_inputs(_columns("x", x), {}, drop_missing)
    return points, axis, len(kept) - len(points)


def read_sample(x: Any, drop_missing: bool) -> tuple[np.ndarray, Axis, int]:
    """The values of one column, how it was given, and how many were dropped."""
    _only_column("x", x)
    return read_points(x, drop_missing)


def read_pairs(x_new: Any, meaning: str) -> np.ndarray:
    """New points of two coordinates, matched by position, as (n, 2)."""
    columns = [_as_floats("x_new", column) for column in _columns("x_new", x_new).values()]
    if len(columns) != 2 or any(is_time for _, is_time in columns):
        raise InputError(f"x_new must have two columns of numbers, as in np.c_[{meaning}]")
    for values, _ in columns:
        require_finite("x_new", values, "remove them")
    return np.column_stack([values for values, _ in columns])


def read_exposure(exposure: Any, n: int) -> np.ndarray:
    """One exposure for each of n rows, from as many or from one number. Missing ones are NaN."""
    _, values = _numbers("exposure", [exposure] * n if np.isscalar(exposure) else exposure, n)
    if np.any(values <= 0):
        row = np.argmax(values <= 0)
        raise InputError(f"exposure must be positive, but row {row} is {values[row]:g}")
    return values


def require_rows(label: str, data: Data, valid: np.ndarray, wanted: str) -> None:
    """Refuse the data unless y is `valid` in every row."""
    if not valid.all():
        row = np.argmin(valid)
        place = f"row {row}" + " of those kept" * bool(data.dropped)
        raise InputError(
            f"{label} has {np.sum(~valid)} value(s) of the wrong kind, first {data.y[row]:g} at "
            f"{place}: each must be {wanted}"
        )


def _only_column(label: str, values: Any) -> tuple[str, Any]:
    table = _columns(label, values)
    if len(table) > 1:
        raise InputError(f"{label} must be one column, not {len(table)}")
    return next(iter(table.items()))


def _numbers(label: str, values: Any, n: int) -> tuple[str, np.ndarray]:
    name, column = _only_column(label, values)
    floats, is_time = _as_floats(label, column)
    if is_time:
        raise InputError(f"{label} must hold numbers, not dates; were x and {label} swapped?")
    if len(floats) != n:
        raise InputError(f"x has {n} rows and {label} has {len(floats)}; the lengths must agree")
    return name, floats


def _complete(columns: Iterable[tuple[str, np.ndarray]], drop_missing: bool) -> np.ndarray:
    """Which rows are finite in every column."""
    kept: Any = True
    for label, values in columns:
        if not drop_missing:
            require_finite(label, values, "remove them, or pass missing='drop'")
        kept = kept & np.isfinite(values)
    if kept.sum() < 3:
        raise InputError(f"the data need at least 3 complete rows, not {kept.sum()}")
    return np.asarray(kept)


def _require_spread(label: str, values: np.ndarray) -> None:
    if np.ptp(values) == 0:
        raise InputError(f"{label} is constant; it needs at least two distinct values")
    if np.abs(values).max() > 1e100 or np.ptp(values) < 1e-100:
        raise InputError(f"{label} must have a size between 1e-100 and 1e100; rescale it")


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
        elif array.shape[1] > max(len(array), MOST_INPUTS):
            raise InputError(f"{label} has shape {array.shape}; it needs one row for each point")
        else:
            table = {f"{label}[{j}]": column for j, column in enumerate(array.T)}
    if not table or any(np.ndim(column) != 1 for column in table.values()):
        raise InputError(f"{label} must have at least one column, each with a name of its own")
    if (rows := len(next(iter(table.values())))) > MOST_ROWS:
        raise InputError(f"{label} has {rows:,} rows; the limit is {MOST_ROWS:,}")
    return table


def _as_floats(label: str, column: Any) -> tuple[np.ndarray, bool]:
    """The column as floats, with NaN where it is missing, and whether it held times."""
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


def require_finite(label: str, values: np.ndarray, remedy: str) -> None:
    bad = np.flatnonzero(~np.isfinite(values))
    if len(bad):
        rows = ", ".join(map(str, bad[:5])) + ", ..." * (len(bad) > 5)
        plural = "s" * (len(bad) > 1)
        raise InputError(
            f"{label} has {len(bad)} missing or infinite value{plural}, at row{plural} {rows} "
            f"(counting from 0); {remedy}"
        )
