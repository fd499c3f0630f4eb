"""From a CSV file to the values of x and y."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd

from hbgp.cli.dates import holds_dates, parse_dates
from hbgp.cli.numbers import decimal_mark, parse_numbers
from hbgp.cli.table import Column, read_columns
from hbgp.errors import InputError


@dataclass(frozen=True)
class FileOptions:
    """The options that settle what a file leaves open, named as on the command line."""

    drop_missing: bool = False
    decimal: str | None = None
    date_format: str | None = None
    skip_lines: tuple[int, ...] = ()
    encoding: str = "utf-8-sig"


def read_data(path: Path, names: list[str], options: FileOptions) -> list[pd.Series]:
    """Return the named columns in the file's row order. Only the first may hold dates.

    A missing or infinite value is an error; with `drop_missing` it is NaN or NaT instead, so
    that the rows still line up with the file's.
    """
    try:
        columns, separator = read_columns(path, names, options.encoding, options.skip_lines)
        x = columns[0]
        dated = options.date_format != "none" and (bool(options.date_format) or holds_dates(x))
        values = [parse_dates(x, options.date_format)] if dated else []
        numeric = columns[len(values) :]
        decimal = options.decimal or decimal_mark(numeric, separator)
        values += [parse_numbers(column, decimal) for column in numeric]
        return [_series(*pair, options.drop_missing) for pair in zip(columns, values, strict=True)]
    except InputError as error:
        raise InputError(f"{path}: {error}") from None


def _series(column: Column, values: np.ndarray, drop_missing: bool) -> pd.Series:
    missing = ~np.isfinite(values)
    if missing.all():
        raise InputError(f"column {column.name!r} has no values")
    if missing.any() and not drop_missing:
        lines = [str(column.lines[row]) for row in np.flatnonzero(missing)[:5]]
        raise InputError(
            f"column {column.name!r} is missing or infinite in {missing.sum()} of {len(values)} "
            f"rows, first on line {', '.join(lines)}; pass --drop-missing to leave such rows out"
        )
    return pd.Series(values, name=column.name).mask(missing)
