import subprocess
import sys
import tracemalloc

import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest

from hbgp import InputError, inputs
from hbgp.frames import localise


def table(n=60):
    a = np.random.default_rng(0).permutation(n).astype(float)
    return pd.DataFrame({"a": a, "b": -a, "y": 2 * a})


def lazy(partitions=4):
    return dd.from_pandas(table(), npartitions=partitions)


def test_other_values_pass_through_without_dask():
    code = """
import sys, numpy as np, pandas as pd
from hbgp.frames import localise
from hbgp.dispatch import dispatcher
given = pd.DataFrame({"npartitions": [1]}), np.ones(1), None
assert all(a is b for a, b in zip(localise(*given, None), given))
with dispatcher(1, False, None, None, {}):
    assert "dask" not in sys.modules
"""
    subprocess.run([sys.executable, "-c", code], check=True)


def test_parquet_columns_keep_their_names_order_times_and_gaps(tmp_path):
    times = pd.to_datetime(["2020-01-01 12:00", None, "2020-06-01 00:30"] * 4)
    frame = pd.DataFrame(
        {
            "when": times,
            "zoned": times.tz_localize("Europe/Amsterdam"),
            "lag": times - times[0],
            "count": pd.array([1, None, 3] * 4, "Int32"),
            "row": np.arange(12, dtype=np.float32),
            "yes": pd.array([True, False, None] * 4, "boolean"),
            "unused": "text",
        }
    )
    dd.from_pandas(frame, npartitions=12).to_parquet(tmp_path)
    for backend in ({}, {"dtype_backend": "pyarrow"}):
        read = dd.read_parquet(tmp_path, **backend)
        x, y, exposure = localise(read[list(frame)[:5]], read["yes"], 2.0, None)
        assert (list(x), y.name, exposure) == (list(frame)[:5], "yes", 2.0)
        np.testing.assert_array_equal(x["when"], times)
        np.testing.assert_array_equal(x["zoned"], times - pd.to_timedelta([1, 0, 2] * 4, "h"))
        np.testing.assert_array_equal(x["lag"], frame["lag"])
        np.testing.assert_array_equal(x["count"], [1, np.nan, 3] * 4)
        np.testing.assert_array_equal(x["row"], np.arange(12))
        np.testing.assert_array_equal(y, [1, 0, np.nan] * 4)


def test_separate_reads_of_few_and_many_columns_stay_matched(tmp_path):
    wide = table().assign(**{f"c{j}": 0.0 for j in range(17)})
    dd.from_pandas(wide, npartitions=20).to_parquet(tmp_path)
    x = dd.read_parquet(tmp_path, columns=["a", *list(wide)[3:10]])
    x, y, _ = localise(x, dd.read_parquet(tmp_path, columns=["y"])["y"], None, None)
    np.testing.assert_array_equal(np.c_[x["a"], y], wide[["a", "y"]])


def test_arrays_are_read_too():
    values = table().to_numpy()
    array = da.from_array(values, chunks=(7, 2))
    x, y, _ = localise(array[:, :2], array[:, 2], None, None)
    assert list(x) == ["x[0]", "x[1]"]
    np.testing.assert_array_equal(np.c_[x, y], values)


def test_rows_stay_matched_when_their_order_changes_at_each_computation():
    rng = np.random.default_rng(0)
    mixed = lazy().map_partitions(lambda part: part.iloc[rng.permutation(len(part))])
    mixed = mixed.shuffle("a").repartition(npartitions=3).reset_index(drop=True)
    x, y, exposure = localise(mixed[["a"]], mixed["y"], mixed["b"] + 1, None)
    np.testing.assert_array_equal(np.sort(x["a"]), np.arange(60))
    np.testing.assert_array_equal(np.c_[y, exposure], np.c_[2 * x["a"], 1 - x["a"]])


def test_the_table_is_never_in_memory():
    def partition(i):
        return pd.DataFrame({name: np.full(20_000, float(i)) for name in "aby"})

    frame = dd.from_map(partition, range(100))
    localise(lazy()[["a"]], None, None, None)  # imports are not counted
    tracemalloc.start()
    try:
        x, y, _ = localise(frame[["a", "b"]], frame["y"], None, None)
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert peak < y.nbytes / 2
    np.testing.assert_array_equal(x["b"], np.repeat(np.arange(100), 20_000))


def test_too_many_rows_are_refused_before_the_rest_is_read(monkeypatch):
    monkeypatch.setattr(inputs, "MOST_ROWS", 100)
    read = []
    frame = dd.from_map(lambda i: read.append(i) or table(), range(200), meta=table(0))
    with pytest.raises(InputError, match="limit of 100"):
        localise(frame["a"], frame["y"], None, None)
    assert len(read) < 20


def test_no_rows_give_empty_columns():
    frame = lazy()
    frame = frame[frame["a"] < 0]
    x, y, _ = localise(frame[["a", "b"]], frame["y"], None, None)
    assert (x.shape, y.shape) == ((0, 2), (0,))


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (lambda t: (t.assign(town="Delft"), t["y"]), "column 'town' is str"),
        (lambda t: (t[[]], t["y"]), "at least one column"),
        (lambda t: (t["a"], t["y"].sum()), "y must be a Dask DataFrame"),
        (lambda t: (t["a"], lazy(3)["y"]), "x has 4 and y has 3"),
        (lambda t: (t["a"], t["y"][t["y"] > 9]), "different rows"),
        (lambda t: (t["a"], t["y"].map_partitions(lambda p: p[::-1])), "different rows"),
        (lambda t: (t["a"], t["y"].map(lambda v: "no", meta=("y", float))), "not of the type"),
    ],
)
def test_what_cannot_be_read_is_refused(arguments, message):
    with pytest.raises(InputError, match=message):
        localise(*arguments(lazy()), None, None)
