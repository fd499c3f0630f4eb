"""From a text, Excel or Parquet file to the values of x and y."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd

from hbgp.cli.dates import holds_dates, parse_dates
from hbgp.cli.excel import SUFFIXES, read_sheet
from hbgp.cli.numbers import decimal_mark, parse_numbers
from hbgp.cli.parquet import read_parquet
from hbgp.cli.table import STANDARD_INPUT, Column, read_columns
from hbgp.errors import InputError


@dataclass(frozen=True)
class FileOptions:
    """The options that settle what a file leaves open, named as on the command line."""

    drop_missing: bool = False
    decimal: str | None = None
    date_format: str | None = None
    skip_lines: tuple[int, ...] = ()
    encoding: str = "utf-8-sig"
    sheet: str | None = None


def label(path: Path) -> str:
    """Return how messages name a FILE."""
    return "standard input" if path == STANDARD_INPUT else str(path)


def read_data(path: Path, x: list[str], y: str | None, options: FileOptions) -> pd.DataFrame:
    """Return the inputs `x` and then `y`, in the file's row order. Only inputs may hold dates.

    A missing or infinite value is an error; with `drop_missing` it is NaN or NaT instead, so
    that the rows still line up with the file's.
    """
    names = x if y is None else [*x, y]
    try:
        if options.sheet is not None and path.suffix.lower() not in SUFFIXES:
            raise InputError("--sheet applies to Excel files, whose names end in .xlsx")
        if path.is_dir() or path.suffix.lower() == ".parquet":
            if options != FileOptions(options.drop_missing):
                raise InputError(
                    "--decimal, --date-format, --skip-lines and --encoding apply to text files, "
                    "not to Parquet"
                )
            table = read_parquet(path, names)
            unit, numbers = "row", np.arange(1, len(next(iter(table.values()))) + 1)
        else:
            unit, (table, numbers) = "line", _read_cells(path, names, len(x), options)
        series = [_series(*column, unit, numbers, options.drop_missing) for column in table.items()]
    except InputError as error:
        raise InputError(f"{label(path)}: {error}") from None
    return pd.DataFrame(dict(zip(table, series, strict=True)), copy=False)


def _read_cells(
    path: Path, names: list[str], inputs: int, options: FileOptions
) -> tuple[dict[str, np.ndarray], np.ndarray]:
    """Return the columns by the file's names, and the line of each row."""
    if path.suffix.lower() in SUFFIXES:
        columns, separator = read_sheet(path, names, options.sheet, options.skip_lines), ""
    else:
        columns, separator = read_columns(path, names, options.encoding, options.skip_lines)
    dates = _read_dates(columns[:inputs], options.date_format)
    numeric = [column for column in columns if column.name not in dates]
    decimal = options.decimal or decimal_mark(numeric, separator)
    values = dates | {column.name: parse_numbers(column, decimal) for column in numeric}
    return {column.name: values[column.name] for column in columns}, columns[0].lines


def _read_dates(inputs: list[Column], date_format: str | None) -> dict[str, np.ndarray]:
    """Return those of the inputs that hold dates."""
    spelling = None if date_format == "none" else date_format
    if date_format and len(inputs) == 1:
        dated = inputs if spelling else []
    else:
        dated = [column for column in inputs if holds_dates(column, date_format)]
    if spelling and not dated:
        raise InputError(
            f"--date-format {spelling} applies to no input, since all look like plain numbers; "
            "among several inputs, a column of serial days needs 'date' in its name"
        )
    return {column.name: parse_dates(column, spelling) for column in dated}


def _series(
    name: str, values: np.ndarray, unit: str, numbers: np.ndarray, drop_missing: bool
) -> pd.Series:
    missing = ~np.isfinite(values)
    if missing.all():
        raise InputError(f"column {name!r} has no values")
    if missing.any() and not drop_missing:
        raise InputError(
            f"column {name!r} is missing or infinite in {missing.sum()} of {len(values)} rows, "
            f"first on {unit} {', '.join(map(str, numbers[missing][:5]))}; "
            "pass --drop-missing to leave such rows out"
        )
    series = pd.Series(values, copy=False)
    return series.mask(missing) if missing.any() else series
