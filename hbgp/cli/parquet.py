"""Reading named columns from a Parquet file, or from a folder of them."""

import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from hbgp.cli.names import matches, positions
from hbgp.errors import InputError


def read_parquet(path: Path, names: Sequence[str]) -> dict[str, np.ndarray]:
    """Return the columns, by the file's names, as floats or UTC times; nulls are NaN or NaT."""
    try:
        import pyarrow as pa
        from pyarrow import dataset
    except ImportError:
        raise InputError(
            "reading Parquet needs pyarrow: in a clone, pip install '.[parquet]'"
        ) from None
    try:
        files = sorted(dataset.dataset(path).files, key=_numbered)
        if not files:
            raise InputError("the directory holds no Parquet files")
        layout = {"partitioning": "hive", "partition_base_dir": path.as_posix()}
        source = dataset.dataset(files, **layout)
        # By default the first file's types would be forced on all, rounding float64 to float32.
        schemas = [source.schema, *(part.physical_schema for part in source.get_fragments())]
        header = list(dict.fromkeys(name for schema in schemas for name in schema.names))
        if absent := [repr(name) for name in names if not matches(header, name)]:
            present = ", ".join(repr(name[:40]) for name in header[:30])
            raise InputError(f"no column is named {' or '.join(absent)}; the table has {present}")
        wanted = [header[position] for position in positions(header, names)]
        schemas = [pa.schema([field for field in one if field.name in wanted]) for one in schemas]
        widest = pa.unify_schemas(schemas, promote_options="permissive")
        source = dataset.dataset(files, widest, **layout)
        return {name: _values(name, source.to_table([name])[name]) for name in wanted}
    except pa.ArrowException as error:
        only = "; a directory must hold Parquet files only, of one table" * path.is_dir()
        raise InputError(f"this cannot be read as Parquet ({error}){only}") from None


def _numbered(file: str) -> list[Any]:
    """A key that puts part.2 before part.10."""
    return [int(piece) if k % 2 else piece for k, piece in enumerate(re.split(r"(\d+)", file))]


def _values(name: str, column: Any) -> np.ndarray:
    import pyarrow as pa

    kind = column.type.value_type if pa.types.is_dictionary(column.type) else column.type
    text = pa.types.is_string(kind) or pa.types.is_large_string(kind)
    timed = text or pa.types.is_timestamp(kind) or pa.types.is_date(kind)
    try:
        cast = column.cast(kind).cast(pa.timestamp("us") if timed else pa.float64(), safe=text)
    except pa.ArrowException:
        raise InputError(
            f"column {name!r} holds {'text' if text else kind}; store it as numbers or timestamps"
        ) from None
    return np.asarray(cast.to_numpy())
