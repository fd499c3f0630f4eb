"""Parquet files and folders give their values exactly, or a message with the remedy."""

import sys
from datetime import date, datetime
from decimal import Decimal

import numpy as np
import pandas as pd
import pytest

from hbgp import InputError
from hbgp.cli.reading import FileOptions, read_data

pytest.importorskip("pyarrow")


def read(path, *names, **options):
    table = read_data(path, list(names[:-1]), names[-1], FileOptions(**options))
    return {name: list(table[name]) for name in table}


@pytest.fixture
def path(tmp_path):
    return tmp_path / "data.parquet"


@pytest.mark.parametrize(
    ("stored", "expected"),
    [
        (pd.array([7], "Int32"), 7),
        ([2**60 + 1], 2.0**60),
        ([True], 1),
        ([Decimal("1.25")], 1.25),
        ([date(2024, 1, 31)], datetime(2024, 1, 31)),
        (pd.to_datetime(["2024-01-31T01:00:00.000000001+02:00"]), datetime(2024, 1, 30, 23)),
        (pd.Categorical(["2024-01-31"]), datetime(2024, 1, 31)),
    ],
)
def test_types_become_numbers_or_utc_times(path, stored, expected):
    pd.DataFrame({"Some X": stored, "notes": [["a"]], "y": [0.1]}).to_parquet(path)
    assert read(path, "some_x", "Y") == {"Some X": [expected], "y": [0.1]}


def test_an_index_is_a_column(path):
    pd.DataFrame({"x": [0.5, 4], "y": [1, 2]}).set_index("x").to_parquet(path)
    assert read(path, "x", "y") == {"x": [0.5, 4], "y": [1, 2]}


def test_a_folder_is_read_in_numbered_order_at_its_widest_type(tmp_path):
    (tmp_path / "_SUCCESS").touch()
    for k in (0, 2, 10):
        y = np.array([k + 0.1]) if k else np.array([1], "float32")
        pd.DataFrame({"x": [k], "y": y}).to_parquet(tmp_path / f"part.{k}.parquet")
    assert read(tmp_path, "x", "y") == {"x": [0, 2, 10], "y": [1, 2.1, 10.1]}


def test_partition_keys_are_columns(tmp_path):
    table = pd.DataFrame({"year": [2023, 2024], "y": [1.5, 2.5]})
    table.to_parquet(tmp_path, partition_cols=["year"])
    assert read(tmp_path, "year", "y") == table.to_dict("list")


def test_nulls_and_absent_columns_are_refused_or_keep_their_row(tmp_path):
    pd.DataFrame({"x": [1]}).to_parquet(tmp_path / "a.parquet")
    pd.DataFrame({"x": [2, 3], "y": pd.array([5, None])}).to_parquet(tmp_path / "b.parquet")
    with pytest.raises(InputError, match=r"2 of 3 rows, first on row 1, 3; pass --drop-missing"):
        read(tmp_path, "x", "y")
    table = read(tmp_path, "x", "y", drop_missing=True)
    np.testing.assert_array_equal([table["x"], table["y"]], [[1, 2, 3], [np.nan, 5, np.nan]])


@pytest.mark.parametrize(
    ("name", "options", "message"),
    [
        ("z", {}, "no column is named 'z'; the table has 'x', 'word', 'list', 'wait', 'y'"),
        ("word", {}, "'word' holds text"),
        ("list", {}, "'list' holds list"),
        ("wait", {}, "'wait' holds duration"),
        ("Y", {}, "both name"),
        ("x", {"skip_lines": (2,)}, "not to Parquet"),
    ],
)
def test_refusals_name_the_cause(path, name, options, message):
    columns = {"x": [1], "word": ["red"], "list": [[1]], "wait": [pd.Timedelta(1)], "y": [2]}
    pd.DataFrame(columns).to_parquet(path)
    with pytest.raises(InputError, match=rf"data\.parquet: .*{message}"):
        read(path, name, "y", **options)


def test_other_files_are_refused(path):
    with pytest.raises(InputError, match="holds no Parquet files"):
        read(path.parent, "x", "y")
    path.write_text("x,y\n1,2\n")
    with pytest.raises(InputError, match="cannot be read as Parquet"):
        read(path, "x", "y")


def test_without_pyarrow_the_extra_is_named(path, monkeypatch):
    monkeypatch.setitem(sys.modules, "pyarrow", None)
    with pytest.raises(InputError, match=r"install .\.\[parquet\]"):
        read(path, "x", "y")
