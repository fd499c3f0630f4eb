"""Files as people save them give the clean file's values, or a message with the remedy."""

import re
from datetime import date, datetime

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from hbgp import InputError
from hbgp.cli.reading import FileOptions, read_data


@pytest.fixture(scope="module")
def read(tmp_path_factory):
    path = tmp_path_factory.mktemp("reading") / "data.csv"

    def read(content, names=("x", "y"), **options):
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        x, y = (names[:-1], names[-1]) if len(names) > 1 else (names, None)
        table = read_data(path, list(x), y, FileOptions(**options))
        return [list(table[name]) for name in table]

    return read


SAME_TABLE = {
    "clean": "x,y\n1,-2.5\n3,1200\n",
    "byte-order mark": "\ufeffx,y\r\n1,-2.5\r\n3,1200",
    "carriage returns": "x,y\r1,-2.5\r3,1200\r",
    "semicolons": "x;y\n1;-2,5\n3;1.200\n",
    "tabs": "x\ty\n1\t-2.5\n3\t1,200\n",
    "bars": "x | y\n1 | -2.5\n3 | 1200\n",
    "aligned by spaces": "x against y, 2020\n  x     y\n  1  -2.5 \n  3  1200\n",
    "numpy": "# x y\n1.0e+00 -2.5e+00\n3.0e+00 1.2e+03\n",
    "title": "y against x,,\n,,\nsep=,\nx,y,\n1,-2.5,\n3,1200,\n",
    "empty rows": "\nx,y\n\n1,-2.5\n   \n3,1200\n,\n,\n",
    "case and spaces": ' X , "Y "\n1, -2.5\n3, "1200"\n',
    "other columns": 'note,y,x,note\n"a,\nb",-2.5,1,\n,1200,3\n',
    "typographic": "x;y\n1;\N{MINUS SIGN}2,5\n3;1\N{NO-BREAK SPACE}200\n",
    "quoted decimal commas": 'x,y\n1,"-2,5"\n3,1200\n',
    "pasted": "```csv\nx,y\n1,-2.5\n3,1200\n```\n",
}


@pytest.mark.parametrize("text", SAME_TABLE.values(), ids=SAME_TABLE)
def test_spellings_of_one_table(read, text):
    assert read(text) == [[1, 3], [-2.5, 1200]]


@pytest.mark.parametrize(
    "spelling",
    [
        *("%Y-%m-%d", "%Y/%m/%d", "%d/%m/%Y", "%m/%d/%Y", "%d.%m.%Y", "%d-%m-%Y", "%d %b %Y"),
        *("%d-%b-%Y", "%B %d, %Y", "%Y-%m-%dT%H:%M:%SZ", "%d/%m/%Y %H:%M", "%m/%d/%Y %I:%M %p"),
    ],
)
def test_spellings_of_dates(read, spelling):
    # Only the last date tells the day from the month, and it lies beyond the sampled cells.
    days = [datetime(2000 + year, 5, 2) for year in range(30)] + [datetime(2031, 1, 31)]
    assert read("x;y\n" + "".join(f"{day:{spelling}};1\n" for day in days))[0] == days


@pytest.mark.parametrize("spelling", ["%Y-%m", "%Y/%m", "%m/%Y", "%b %Y", "%B %Y"])
def test_spellings_of_months(read, spelling):
    months = [datetime(1958, month, 1) for month in (5, 6, 12)]
    assert read("x,y\n" + "".join(f"{month:{spelling}},1\n" for month in months))[0] == months


def test_offsets_become_utc(read):
    x, _ = read("x,y\n2024-03-31T01:30+01:00,1\n2024-03-31T03:30+02:00,2\n")
    assert x == [datetime(2024, 3, 31, 0, 30), datetime(2024, 3, 31, 1, 30)]


@pytest.mark.parametrize(
    ("text", "remedy", "options", "expected"),
    [
        ("x;y\n1.234;1\n", "--decimal point", {"decimal": "point"}, 1.234),
        ("x;y\n1.234;1\n", "--decimal comma", {"decimal": "comma"}, 1234),
        ('x,y\n"1,234",1\n', "--decimal point", {"decimal": "point"}, 1234),
        ("x,y\n01/02/2024,1\n", "'%d/%m/%Y'", {"date_format": "%d/%m/%Y"}, datetime(2024, 2, 1)),
        ("x,y\n01/02/2024,1\n", "'%m/%d/%Y'", {"date_format": "%m/%d/%Y"}, datetime(2024, 1, 2)),
        ("x,y\n31/01/99,1\n", "%d/%m/%y", {"date_format": "%d/%m/%y"}, datetime(1999, 1, 31)),
        ("x,y\n20240131,1\n", "%Y%m%d", {"date_format": "%Y%m%d"}, datetime(2024, 1, 31)),
        ("x,y\n20240131,1\n", "--date-format none", {"date_format": "none"}, 20240131),
        ("x,y\ns,m\n7,1\n8,1\n", "--skip-lines 2", {"skip_lines": (2,)}, 7),
        ("k,x,y\na,7,1\nTotal,7,1\n", "--skip-lines 3", {"skip_lines": (3,)}, 7),
        ("x,y,°\n7,1,1\n".encode("cp1252"), "--encoding cp1252", {"encoding": "cp1252"}, 7),
        ("x\ty\n7\t1\n".encode("utf-16"), "--encoding utf-16", {"encoding": "utf-16"}, 7),
    ],
)
def test_the_option_that_a_message_names_settles_it(read, text, remedy, options, expected):
    with pytest.raises(InputError, match=re.escape(remedy)):
        read(text)
    assert read(text, **options)[0][0] == expected


def test_serial_days_in_a_date_column(read):
    with pytest.raises(InputError, match="--date-format excel"):
        read("Date\n25569.5\n", ["date"])
    assert read("Date\n25569.5\n", ["date"], date_format="excel") == [[datetime(1970, 1, 1, 12)]]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "empty"),
        ("x,y\n", "no rows"),
        ("1,2\n3,4\n", "no column is named 'x' or 'y'"),
        ("My data\nx;height\n1;2\n", "named 'y'.* line 2 has 'x', 'height'"),
        ("x,y,y\n1,2,3\n", "columns 2 and 3"),
        ("x,y\n1,2\n3,4,5\n", "line 3 has 3 cells"),
        ("x z y\n1 2\n", "line 2 has 2 cells"),
        ('x,y,note\n1,2,"open\n3,4,\n', "line 2 has a stray or unclosed quote"),
        ('k,x,y\n"a\nb",1,2\nc,3,about 4\n', "line 4, column 'y': 'about 4' is not a number"),
        ("x,y\n1,2024_01\n", "is not a number"),
        ("x,y\n1,10²\n", "is not a number"),
        ("x;y\n1;2.5\n2;3,5\n", "line 3.*decimal point"),
        ("x,y\nred,1\n", "'red' is not a number or a date"),
        ("x,y\n2024-01-31,1\n2024-02-30,1\n", "line 3.*not a date"),
        ("x,y\n2024-01-31,1\ntoday,1\n", "line 3.*not a date"),
        ("x,y\n13/01/2024,1\n01/14/2024,1\n", "not a date"),
        ("x,y\n1,\n", "'y' has no values"),
    ],
)
def test_refusals_name_the_cause(read, text, message):
    with pytest.raises(InputError, match=rf"data\.csv: .*{message}"):
        read(text)


@pytest.mark.parametrize("mark", ["", "NA", "n/a", "NaN", "inf", "#DIV/0!"])
def test_missing_values_are_refused_or_keep_their_row(read, mark):
    text = f"x,y\n1,{mark}\n\n2,5\n3,{mark}\n"
    with pytest.raises(InputError, match=r"2 of 3 rows, first on line 2, 5; pass --drop-missing"):
        read(text)
    np.testing.assert_array_equal(read(text, drop_missing=True), [[1, 2, 3], [np.nan, 5, np.nan]])


def test_an_exact_name_beats_a_loose_one(read):
    assert read("T,t,Noise Level\n1,2,3\n", ["t", "noise_level"]) == [[2], [3]]


def test_a_lone_column_of_decimal_commas_is_not_split(read):
    assert read("x\n1,5\n2,25\n", ["x"]) == [[1.5, 2.25]]


def test_three_decimals_in_a_comma_separated_file_are_decimals(read):
    assert read("x,y\n1.234,5.678\n") == [[1.234], [5.678]]


@settings(derandomize=True, deadline=None, database=None, max_examples=60)
@given(
    st.lists(
        st.tuples(st.dates(date(1700, 1, 1), date(2200, 1, 1)), st.floats(-1e30, 1e30)), min_size=1
    ),
    st.sampled_from([(",", "."), (";", ","), ("\t", ","), (" ", ".")]),
)
def test_written_values_come_back(read, rows, marks):
    separator, decimal = marks
    lines = [f"{day}{separator}{value:.17e}".replace(".", decimal) for day, value in rows]
    x, y = read("\n".join([f"x{separator}y", *lines]))
    assert [(moment.date(), value) for moment, value in zip(x, y, strict=True)] == rows


@settings(derandomize=True, deadline=None, database=None, max_examples=150)
@given(st.text('xy0129,;.-/:e" \t\n\r\0', max_size=30), st.sampled_from(["", "x,y\n", "x;y\n"]))
def test_any_text_gives_values_or_an_input_error(read, body, header):
    try:
        x, y = read(header + body)
    except InputError:
        return
    assert len(x) == len(y) > 0
    assert np.isfinite(y).all()


def test_any_input_may_hold_dates_and_all_numbers_share_a_decimal_mark(read):
    text = "y;b;when;a\n2,5;1.200;31.01.2024;1\n3;4;01.02.2024;2\n"
    days = [datetime(2024, 1, 31), datetime(2024, 2, 1)]
    assert read(text, ["a", "when", "b", "y"]) == [[1, 2], days, [1200, 4], [2.5, 3]]


@pytest.mark.parametrize(
    ("cell", "date_format", "expected"),
    [
        ("01/02/2024", "%d/%m/%Y", datetime(2024, 2, 1)),
        ("20240201", "%Y%m%d", datetime(2024, 2, 1)),
        ("45323", "excel", datetime(2024, 2, 1)),
        ("20240201", "none", 20240201),
        ("2024-02-01", "none", datetime(2024, 2, 1)),
    ],
)
def test_a_date_format_leaves_the_other_inputs_as_numbers(read, cell, date_format, expected):
    table = read(f"a,date,y\n45000,{cell},1\n", ["a", "date", "y"], date_format=date_format)
    assert table == [[45000], [expected], [1]]


def test_a_date_format_that_suits_no_input_is_refused(read):
    with pytest.raises(InputError, match="applies to no input"):
        read("a,day,y\n1,45323,1\n", ["a", "day", "y"], date_format="excel")


def test_a_long_file_keeps_its_rows_and_line_numbers(read):
    rows = "".join(f"{k},{-k}\n" for k in range(1500))
    assert read(f"x,y\n{rows}") == [list(range(1500)), list(range(0, -1500, -1))]
    with pytest.raises(InputError, match="line 1503, column 'y': 'many'"):
        read(f"x,y\n\n{rows}1,many\n")
    with pytest.raises(InputError, match="not utf-8 text"):
        read(f"x,y\n{rows}".encode() + b"1,\xff\n")
