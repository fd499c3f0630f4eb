import datetime
from decimal import Decimal

import numpy as np
import pandas as pd
import pytest

from hbgp import InputError
from hbgp.inputs import read_data

DAYS = pd.date_range("1970-01-02", periods=4)
NUMBERS = [1.0, 2.0, 3.0, 4.0]


@pytest.mark.parametrize(
    ("x", "is_time"),
    [
        (range(1, 5), False),
        (pd.Series([1, 2, 3, 4], dtype="Int64", index=[9, 3, 1, 0]), False),
        ([Decimal(value) for value in "1234"], False),
        (pd.DataFrame({"level": 7.0, "depth": NUMBERS}), False),
        (np.array(NUMBERS)[:, None], False),
        (DAYS - DAYS[0] + pd.Timedelta(days=1), False),
        (DAYS, True),
        (DAYS.to_numpy().astype("datetime64[D]"), True),
        (list(DAYS.date), True),
        (pd.Series(DAYS.tz_localize("UTC").tz_convert("Asia/Tokyo")), True),
        (DAYS.to_period("D"), True),
    ],
)
def test_the_usual_containers_give_the_same_floats(x, is_time):
    data = read_data(x, NUMBERS, False)
    np.testing.assert_array_equal(data.x, NUMBERS)
    np.testing.assert_array_equal(data.axis.encode(x), NUMBERS)
    np.testing.assert_array_equal(data.axis.encode(data.axis.decode(data.x)), NUMBERS)
    assert data.axis.is_time == is_time


@pytest.mark.parametrize(
    "holey",
    [
        [1, None, 3, 4],
        np.ma.array(NUMBERS, mask=[0, 1, 0, 0]),
        pd.Series([1, None, 3, 4], dtype="Int64"),
        DAYS.where(DAYS.day != 3),
    ],
)
def test_each_kind_of_missing_value_is_refused_or_counted(holey):
    with pytest.raises(InputError, match="x has 1 missing or infinite value, at row 1"):
        read_data(holey, NUMBERS, False)
    data = read_data(holey, NUMBERS, True)
    assert (data.y.tolist(), data.dropped) == ([1, 3, 4], 1)


@pytest.mark.parametrize(
    ("x", "y", "words"),
    [
        (["1", "2", "3", "4"], NUMBERS, "row 0 is '1'"),
        (pd.Series([1, 2, "n/a", 4]), NUMBERS, "row 2 is 'n/a'"),
        (np.array(NUMBERS) * 1j, NUMBERS, "real numbers"),
        (NUMBERS, DAYS, "swapped"),
        (NUMBERS, np.ones((4, 2)), "one column"),
        (None, NUMBERS, "shape"),
        ([[1, 2], [3]], NUMBERS, "different lengths"),
        (np.ones(4), NUMBERS, "x is constant"),
        (NUMBERS, 1e200 * np.array(NUMBERS), "rescale"),
        (np.broadcast_to(1.0, 10**8), NUMBERS, "the limit is"),
    ],
)
def test_what_cannot_be_fitted_is_named(x, y, words):
    with pytest.raises(InputError, match=words):
        read_data(x, y, False)


def test_new_points_must_be_of_the_same_kind():
    times, numbers = read_data(DAYS, NUMBERS, False).axis, read_data(NUMBERS, NUMBERS, False).axis
    assert times.encode(datetime.date(1970, 1, 11)) == [10]
    assert numbers.encode(0.3) == numbers.encode(np.array(0.3)) == [0.3]
    with pytest.raises(InputError, match="dates or times"):
        times.encode([1970.5])
    with pytest.raises(InputError, match="numbers"):
        numbers.encode(DAYS)
    with pytest.raises(InputError, match="needs 'x'"):
        numbers.encode(np.ones((5, 2)))
