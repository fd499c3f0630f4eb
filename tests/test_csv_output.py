import csv

import pandas as pd
import pytest

from hbgp.csv_output import write_csv


def rows_of(path):
    with path.open(newline="", encoding="utf-8") as file:
        return list(csv.reader(file))


@pytest.mark.parametrize("text", ["=1+1", "+1", "-A1", "@SUM(A1)", " =1", "\t1"])
@pytest.mark.parametrize("dtype", [object, "string", "category"])
def test_formulas_stay_text_in_cells_and_names(tmp_path, text, dtype):
    frame = pd.DataFrame({text: pd.Series([text, "plain"], dtype=dtype)})
    write_csv(frame, tmp_path / "t.csv")
    assert rows_of(tmp_path / "t.csv") == [["'" + text], ["'" + text], ["plain"]]
    assert frame[text][0] == text


def test_a_formula_after_another_separator_stays_text(tmp_path):
    write_csv(pd.DataFrame({"a;=1+1": [1]}), tmp_path / "t.csv")
    assert rows_of(tmp_path / "t.csv")[0] == ["a;'=1+1"]


def test_a_line_break_cannot_start_a_new_row(tmp_path):
    write_csv(pd.DataFrame({"name": ["a\r=1"], "value": [1]}), tmp_path / "t.csv")
    assert rows_of(tmp_path / "t.csv") == [["name", "value"], ["a\n=1", "1"]]


def test_numbers_keep_their_sign_and_every_digit(tmp_path):
    values = [-1 / 3, 1e-300, 1.7e9 + 1e-6]
    write_csv(pd.DataFrame({"value": values}), tmp_path / "t.csv")
    assert [float(row[0]) for row in rows_of(tmp_path / "t.csv")[1:]] == values


def test_a_failed_write_leaves_the_old_file(tmp_path):
    path = tmp_path / "t.csv"
    path.write_text("old")
    with pytest.raises(UnicodeEncodeError):
        write_csv(pd.DataFrame({"name": ["fine", "\ud800"]}, dtype=object), path)
    assert [file.read_text() for file in tmp_path.iterdir()] == ["old"]
