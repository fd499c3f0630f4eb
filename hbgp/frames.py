"""Bringing Dask collections to this machine, a few partitions at a time, into columns on disk."""

import sys
import threading
from collections.abc import Callable
from contextlib import closing, nullcontext, suppress
from dataclasses import dataclass, field
from functools import partial
from tempfile import TemporaryFile
from typing import IO, Any, NamedTuple

import numpy as np

from hbgp import cluster, inputs
from hbgp.errors import InputError

_TIMES = {"M": "datetime64[us]", "m": "timedelta64[us]"}
_BYTES_A_VALUE = 8
_UNMATCHED = "take them from one Dask DataFrame, as in table[['a', 'b']] and table['y']"


class _Column(NamedTuple):
    argument: str
    name: Any
    dtype: str


def localise(x: Any, y: Any, exposure: Any, client: Any) -> tuple[Any, Any, Any]:
    """The same values, with each Dask collection as a pandas object over temporary files.

    Numbers become floats, and times with a zone become UTC. The partitions are computed on
    `client`, or else where their own ``compute()`` would: on Dask's default client, or on threads.
    """
    given = {"x": x, "y": y, "exposure": exposure}
    tables = {name: _as_table(name, value) for name, value in given.items() if _is_dask(value)}
    if not tables:
        return x, y, exposure
    import pandas as pd

    cluster.require_client(client)
    if client is None and "distributed" in sys.modules:
        with suppress(ValueError):
            client = sys.modules["distributed"].default_client()
    columns = [column for name, table in tables.items() for column in _columns(name, table)]
    # An array has no index that could show its rows to be another's.
    indexed = all(table is given[name] for name, table in tables.items())
    graph, keys = _graph(tables, columns, indexed, client)
    with TemporaryFile() as file:
        spool = _Spool(file)
        if client is None:
            _compute_here(graph, keys, spool.add)
        else:
            _compute_on(client, graph, keys, spool.add)
        arrays = [spool.column(j, column.dtype) for j, column in enumerate(columns)]
    for name, table in tables.items():
        own = {c.name: a for c, a in zip(columns, arrays, strict=True) if c.argument == name}
        if table.ndim == 1:
            given[name] = pd.Series(own[table.name], name=table.name, copy=False)
        else:
            given[name] = pd.DataFrame(own, copy=False)
    return given["x"], given["y"], given["exposure"]


def _is_dask(value: Any) -> bool:
    return hasattr(type(value), "__dask_graph__") and hasattr(type(value), "npartitions")


def _as_table(argument: str, value: Any) -> Any:
    import dask.array as da
    import dask.dataframe as dd

    if isinstance(value, da.Array) and value.ndim in (1, 2):
        names = [f"{argument}[{j}]" for j in range(value.shape[1])] if value.ndim == 2 else None
        return dd.from_dask_array(value, columns=names)
    if not isinstance(value, dd.DataFrame | dd.Series):
        raise InputError(f"{argument} must be a Dask DataFrame, Series, or (n,) or (n, d) array")
    return value


def _columns(argument: str, table: Any) -> list[_Column]:
    import pandas as pd

    dtypes = [(table.name, table.dtype)] if table.ndim == 1 else list(table.dtypes.items())
    if not dtypes or len(dict(dtypes)) < len(dtypes):
        raise InputError(f"{argument} must have at least one column, each with a name of its own")
    for name, dtype in dtypes:
        numbers = pd.api.types.is_numeric_dtype(dtype) or dtype.kind == "b"
        if dtype.kind == "c" or not (numbers or dtype.kind in _TIMES):
            raise InputError(
                f"{argument} must hold real numbers or datetimes, but its column {name!r} is "
                f"{dtype}; convert it with astype(float) or dask.dataframe.to_datetime"
            )
    return [_Column(argument, name, _TIMES.get(dtype.kind, "float64")) for name, dtype in dtypes]


def _graph(
    tables: dict[str, Any], columns: list[_Column], indexed: bool, client: Any
) -> tuple[dict[Any, Any], list[Any]]:
    """The tasks that make each partition of all the columns, and those partitions' keys."""
    import dask
    import dask.dataframe as dd
    import pandas as pd

    if len({table.npartitions for table in tables.values()}) > 1:
        counts = " and ".join(f"{name} has {table.npartitions}" for name, table in tables.items())
        raise InputError(f"the partitions must match, but {counts}; {_UNMATCHED}")
    # Optimised apart, x and y would each get a shuffle of their own, and so an order of their own.
    joined = dd.map_partitions(
        partial(_join, columns, indexed),
        *tables.values(),
        meta=pd.DataFrame({j: np.empty(0, column.dtype) for j, column in enumerate(columns)}),
        align_dataframes=False,
        enforce_metadata=False,
    )
    # Dask picks its way to shuffle by whether there is a current client. Its tuning would join
    # more files into one partition for the few columns of y than for those of x.
    current = client.as_current() if client else nullcontext()
    with current, dask.config.set({"optimization.tune.active": False}):
        joined = joined.optimize()
        return dict(joined.__dask_graph__()), joined.__dask_keys__()


def _join(columns: list[_Column], indexed: bool, *parts: Any) -> Any:
    """One partition of every argument, side by side, in the columns' types."""
    import pandas as pd

    first = parts[0].index
    if any(len(p) != len(first) or (indexed and not p.index.equals(first)) for p in parts):
        names = " and ".join(dict.fromkeys(column.argument for column in columns))
        raise InputError(f"{names} have different rows in one partition; {_UNMATCHED}")
    series = [values for part in parts for _, values in pd.DataFrame(part).items()]
    arrays = [_convert(column, values) for column, values in zip(columns, series, strict=True)]
    return pd.DataFrame(dict(enumerate(arrays)), copy=False)


def _convert(column: _Column, values: Any) -> np.ndarray:
    missing = np.nan if column.dtype == "float64" else np.array("NaT", column.dtype)[()]
    try:
        if column.dtype == _TIMES["M"]:
            import pandas as pd

            values = pd.to_datetime(values, utc=True).dt.tz_localize(None)
        return np.asarray(values.to_numpy(column.dtype, na_value=missing))
    except (TypeError, ValueError) as error:
        raise InputError(
            f"{column.argument} has a partition whose column {column.name!r} is not of the type "
            f"that Dask was told: {error}"
        ) from None


def _compute_here(graph: dict[Any, Any], keys: list[Any], add: Callable[[int, Any], None]) -> None:
    from dask.threaded import get

    sinks = {("hbgp-spool", i): (partial(add, i), key) for i, key in enumerate(keys)}
    get(graph | sinks, list(sinks), num_workers=2)


def _compute_on(
    client: Any, graph: dict[Any, Any], keys: list[Any], add: Callable[[int, Any], None]
) -> None:
    pieces, futures = _independent_pieces(graph, keys), {}
    if pieces is None:
        # Shared steps, such as a shuffle, must run once. Workers spill what waits to their disks.
        futures = dict(enumerate(client.get(graph, keys, sync=False)))

    def submit(i: int) -> Any:
        return futures.pop(i) if pieces is None else client.get(pieces[i], keys[i], sync=False)

    try:
        with closing(cluster.completed(client, submit, range(len(keys)))) as partitions:
            for i, partition in partitions:
                add(i, partition)
    finally:
        for future in futures.values():
            future.release()


def _independent_pieces(graph: dict[Any, Any], keys: list[Any]) -> list[dict[Any, Any]] | None:
    """The part of the graph behind each key, or None if two keys share a task."""
    from dask.optimization import cull

    pieces, seen = [], set()  # type: ignore[var-annotated]
    for key in keys:
        pieces.append(cull(graph, [key])[0])
        if not seen.isdisjoint(pieces[-1]):
            return None
        seen.update(pieces[-1])
    return pieces


@dataclass
class _Spool:
    """Partitions in one file, in the order of their arrival, each column after column."""

    file: IO[bytes]
    rows: int = 0
    #: Where each partition starts, and the size of one of its columns, in bytes.
    places: dict[int, tuple[int, int]] = field(default_factory=dict)
    lock: threading.Lock = field(default_factory=threading.Lock)

    def add(self, number: int, partition: Any) -> None:
        with self.lock:
            self.rows += len(partition)
            if self.rows > inputs.MOST_ROWS:
                raise InputError(
                    f"the data have more rows than the limit of {inputs.MOST_ROWS:,}; "
                    "filter or sample them"
                )
            self.places[number] = self.file.tell(), _BYTES_A_VALUE * len(partition)
            for _, values in partition.items():
                self.file.write(values.to_numpy().tobytes())

    def column(self, j: int, dtype: str) -> np.ndarray:
        """Column j in the order of the partitions, in a file that lasts as long as the array."""
        if not self.rows:
            return np.empty(0, dtype)
        with TemporaryFile() as file:
            for _, (start, size) in sorted(self.places.items()):
                self.file.seek(start + j * size)
                file.write(self.file.read(size))
            file.flush()
            return np.asarray(np.memmap(file, dtype, "r+"))
