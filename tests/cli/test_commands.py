"""The commands, from the arguments to the files they write."""

import os
import shutil
import subprocess
import sys
import warnings
from contextlib import contextmanager

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest

import hbgp
from hbgp.adaptation.diagnostics import Diagnostics
from hbgp.cli import main

QUICK = "--experts 1 --adaptation mmle"
FIXED = (
    "--x t --y v --kernel se --experts 1 --mean zero --adaptation fixed"
    " --a 3 --amplitude 1.5 --noise-sd 0.1 --level 0.6827"
)
SPEC = """
truths = ["theta0"]
n = [100]
experts = [1]
noise_sd = 1.0
replications = 3
methods = [{ name = "plug-in", adaptation = "mmle" }]
"""


@pytest.fixture(scope="module")
def fitted(tmp_path_factory):
    """A folder with unsorted data.csv, and its fit with all three parameters fixed in out/."""
    folder = tmp_path_factory.mktemp("fitted")
    rng = np.random.default_rng(0)
    x = rng.uniform(size=200)
    data = pd.DataFrame({"t": x, "v": np.sin(6 * x) + 0.1 * rng.normal(size=200)})
    data.to_csv(folder / "data.csv", index=False)
    with pd.ExcelWriter(folder / "data.xlsx", engine="openpyxl") as book:
        pd.DataFrame({"notes": ["none"]}).to_excel(book, sheet_name="notes")
        data.to_excel(book, sheet_name="data", startrow=2)
    (folder / "constant.csv").write_text("u,v\n1,2\n2,2\n3,2\n")
    assert main(["fit", f"{folder}/data.csv", f"--out={folder}/out", *FIXED.split()]) == 0
    return folder


@pytest.fixture
def here(fitted, tmp_path, monkeypatch):
    shutil.copytree(fitted, tmp_path, dirs_exist_ok=True)
    monkeypatch.chdir(tmp_path)
    return tmp_path


def run(line):
    return main(line.split())


@contextmanager
def standard_input(path):
    earlier = os.dup(0)
    with open(path, "rb") as file:
        os.dup2(file.fileno(), 0)
    try:
        yield
    finally:
        os.dup2(earlier, 0)
        os.close(earlier)


def contents(folder):
    return {path: path.is_file() and path.read_bytes() for path in folder.rglob("*")}


def assert_textbook(table, points, noise_variance=0.0):
    """Compare with the dense posterior of the fixed model, to a hundredth of its sd."""
    x, y = pd.read_csv("data.csv").to_numpy().T
    covariance = 1.5**2 * np.exp(-0.5 * (3 * np.subtract.outer(np.r_[x, points], x)) ** 2)
    cross = covariance[len(x) :]
    weights = np.linalg.solve(covariance[: len(x)] + 0.1**2 * np.eye(len(x)), cross.T).T
    sd = np.sqrt(1.5**2 - (weights * cross).sum(axis=1) + noise_variance)
    assert list(table) == ["t", "mean", "sd", "lower", "upper"]
    np.testing.assert_allclose(table["t"], points)
    np.testing.assert_allclose((table["mean"] - weights @ y) / sd, 0, atol=0.01)
    np.testing.assert_allclose(table["sd"], sd, rtol=0.01)


def test_fit_predicts_at_the_input_rows_in_their_order(here):
    table = pd.read_csv("out/predictions.csv")
    assert_textbook(table, pd.read_csv("data.csv")["t"])
    np.testing.assert_allclose(table["upper"] - table["lower"], 2 * table["sd"], rtol=1e-3)
    assert sorted(path.name for path in (here / "out").iterdir()) == [
        "fit.nc",
        "predictions.csv",
        "report.html",
    ]


def test_predict_finds_the_fits_column_in_a_file(here):
    (here / "new.csv").write_text("id;t\na;0,9\nb;0,1\n")
    assert run("predict out/fit.nc --out new new.csv") == 0
    assert_textbook(pd.read_csv("new/predictions.csv"), [0.9, 0.1])


@pytest.mark.parametrize("file", ["-", "data.xlsx --sheet data"])
def test_standard_input_and_a_sheet_give_the_files_result(here, capsys, file):
    with standard_input("data.csv"):
        assert run(f"fit {file} --out new {FIXED}") == 0
    assert ("200 rows of standard input" in capsys.readouterr().out) == (file == "-")
    with standard_input("data.csv"):
        assert run(f"predict out/fit.nc --x t {file} --out . --level 0.6827") == 0
    for path in "new/predictions.csv", "predictions.csv":
        pd.testing.assert_frame_equal(pd.read_csv(path), pd.read_csv("out/predictions.csv"))


@pytest.mark.parametrize(
    ("file", "cause"),
    [(os.devnull, "standard input: the file is empty"), ("out/predictions.csv", "overwritten")],
)
def test_standard_input_is_checked_like_a_file(here, capsys, file, cause):
    with standard_input(file):
        assert run("predict out/fit.nc - --out out") == 2
    assert cause in capsys.readouterr().err


def test_names_stay_text_in_every_output(here):
    (here / "data.csv").write_text((here / "data.csv").read_text().replace("t,v", "=1+1,<b>v", 1))
    assert run(f"fit data.csv --x =1+1 --y <b>v --out new {QUICK}") == 0
    assert pd.read_csv("new/predictions.csv").columns[0] == "'=1+1"
    assert "<h1>&lt;b&gt;v against =1+1</h1>" in (here / "new/report.html").read_text("utf-8")


def test_predict_new_observations_on_a_grid(here):
    assert run("predict out/fit.nc --grid 5 --start -0.5 --stop 1.5 --target y --out g.csv") == 0
    assert_textbook(pd.read_csv("g.csv"), np.linspace(-0.5, 1.5, 5), noise_variance=0.1**2)


def test_dates_with_gaps_keep_their_rows_and_are_counted(here, capsys):
    data = pd.read_csv("data.csv").sort_values("t", ignore_index=True)
    data["t"] = pd.date_range("2000-01-01", periods=200, freq="MS").strftime("%Y-%m")
    data.loc[3, "v"] = data.loc[7, "t"] = np.nan
    data.to_csv("gaps.csv", index=False)
    assert run(f"fit gaps.csv --x t --y v --out gaps --drop-missing {QUICK}") == 0
    assert "2 lack a value" in capsys.readouterr().out
    table = pd.read_csv("gaps/predictions.csv")
    assert (len(table), table["t"][3]) == (200, "2000-04-01")
    assert list(table.index[table["mean"].isna()]) == [7]

    assert run("predict gaps/fit.nc --grid 2 --start 2000-01 --stop 2000-04 --out g.csv") == 0
    pd.testing.assert_frame_equal(pd.read_csv("g.csv"), table.loc[[0, 3]].reset_index(drop=True))
    assert run("predict gaps/fit.nc data.csv --out g.csv") == 2


def test_demo_passes_its_checks_and_credits_its_data(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    figures = plt.get_fignums()
    assert run("demo") == 0
    assert hbgp.load("hbgp-demo/fit.nc").summary().ok
    assert "public domain" in (tmp_path / "hbgp-demo/report.html").read_text(encoding="utf-8")
    assert plt.get_fignums() == figures


def test_a_fit_that_fails_its_checks_is_written_with_a_warning(here, capsys, monkeypatch):
    monkeypatch.setattr(Diagnostics, "problems", ["the chains disagree"])
    with warnings.catch_warnings(action="default", category=hbgp.ConvergenceWarning):
        assert run(f"fit data.csv --x t --y v --out new {QUICK}") == 0
    (message,) = capsys.readouterr().err.splitlines()
    assert message.startswith("hbgp: warning: ")
    assert "the chains disagree" in message
    assert 'class="verdict bad"' in (here / "new/report.html").read_text(encoding="utf-8")


def test_study_writes_its_table_and_report(here):
    (here / "spec.toml").write_text(SPEC)
    assert run("study spec.toml --out study --workers 1") == 0
    assert "ball_coverage" in set(pd.read_csv("study/results.csv")["metric"])
    assert "plug-in" in (here / "study/report.html").read_text(encoding="utf-8")


def test_a_failure_while_writing_leaves_the_earlier_outputs(here, monkeypatch):
    def fail(*_, **__):
        raise OSError("No space left on device")

    monkeypatch.setattr("hbgp.reporting.fit.render", fail)
    before = contents(here)
    assert run(f"fit data.csv --x t --y v --out out {QUICK}") == 2
    assert contents(here) == before


BEFORE_JAX = {
    "": "required",
    "fit data.csv --x t --out new": "--y",
    "fit absent.csv --x t --y v --out new": "absent.csv: No such file",
    "fit out --x t --y v --out new": "directory",
    "fit out/fit.nc --x t --y v --out new": "not utf-8 text",
    "fit data.csv --x t --y w --out new": "no column is named 'w'",
    "fit data.xlsx --x t --y v --out new": "pass --sheet",
    "fit data.csv --x t --y T --out new": "both name",
    "fit data.csv --x t --y v --out new --level 95": "0.95",
    "fit data.csv --x t --y v --out new --experts 0": "from 1 to",
    "fit data.csv --x t --y v --out new --encoding morse": "morse",
    "fit data.csv --x t --y v --out new --date-format %Q": "%Q",
    "fit data.csv --x t --y v --out data.csv": "cannot write",
    "fit out/predictions.csv --x t --y mean --out out/../out": "overwritten",
    "predict absent.nc --grid 5 --out new": "absent.nc: No such file",
    "predict out/fit.nc --out new": "--grid",
    "predict out/fit.nc data.csv --grid 5 --out new": "either",
    "predict out/fit.nc --grid 1000000000000 --out new": "from 1 to",
    "predict out/fit.nc data.csv --out data.csv": "overwritten",
    "predict out/fit.nc data.csv --x w --out new": "no column is named 'w'",
    "predict out/fit.nc constant.csv --out new": "no column is named 't'",
    "predict data.csv data.csv --out new": "not a fit",
    "predict out/fit.nc data.csv --start 0 --out new": "--grid",
    "study absent.toml --out new": "absent.toml: No such file",
}
AFTER_JAX = {
    "fit constant.csv --x u --y v --out new": "constant",
    "fit data.csv --x t --y v --out new --kernel cubic": "cubic",
    "fit data.csv --x t --y v --out new --noise-sd -1": "noise_sd",
    "predict data.csv --grid 5 --out new": "data.csv",
    "predict out/fit.nc --grid 5 --stop soon --out new": "'soon' is not a number",
    "study data.csv --out new": "data.csv",
}


@pytest.mark.parametrize(("line", "cause"), (BEFORE_JAX | AFTER_JAX).items())
def test_bad_input_gives_one_line_and_changes_no_file(here, capsys, line, cause):
    before = contents(here)
    assert run(line) == 2
    (message,) = capsys.readouterr().err.splitlines()
    assert message.startswith("hbgp: error: ")
    assert cause in message
    assert contents(here) == before


def test_help_and_file_errors_do_not_import_jax(here):
    lines = [*BEFORE_JAX, *(f"{name} --help" for name in ("", "demo", "fit", "predict", "study"))]
    script = f"""
import contextlib, sys
from hbgp.cli import main
for line in {lines!r}:
    with contextlib.suppress(SystemExit):
        main(line.split())
    assert "jax" not in sys.modules, line
"""
    finished = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert finished.returncode == 0, finished.stderr
    assert finished.stdout.count("usage: hbgp") == 5


def test_the_module_runs_as_the_command():
    finished = subprocess.run([sys.executable, "-m", "hbgp", "fit"], capture_output=True, text=True)
    assert finished.returncode == 2
    assert finished.stderr.startswith("hbgp: error: ")
