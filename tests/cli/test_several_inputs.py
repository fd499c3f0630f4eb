"""The commands with several inputs, other likelihoods, a checkpoint and a cluster."""

import socket
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest

import hbgp
from hbgp.cli import main

QUICK = "--kernel se --experts 1 --adaptation mmle"
STATISTICS = ["mean", "sd", "lower", "upper"]
SPEC = """
truths = ["theta0"]
n = [50]
experts = [1]
noise_sd = 1.0
replications = 2
methods = [{ name = "plug-in", adaptation = "mmle" }]
"""


def run(line):
    return main(line.split())


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    """data.csv, with fits of two inputs in two/ and of three in three.nc."""
    folder = tmp_path_factory.mktemp("several")
    rng = np.random.default_rng(0)
    u, days, east = rng.uniform(size=120), rng.integers(0, 300, 120), rng.uniform(170, 200, 120)
    data = pd.DataFrame({"u": u, "day": np.datetime64("2024-01-01") + days, "one": 1.0})
    data = data.assign(lon=(east + 180) % 360 - 180, lat=30 * u, label=1 * (u + days / 300 > 1))
    data["v"] = np.sin(4 * u) + days / 100 + 0.05 * rng.normal(size=120)
    data.to_csv(folder / "data.csv", index=False)
    assert run(f"fit {folder}/data.csv --x U one day --y v --out {folder}/two {QUICK}") == 0
    three = hbgp.fit(data[["u", "day", "lon"]], data["v"], kernel="se", adaptation="mmle")
    three.save(folder / "three.nc")
    return folder


@pytest.fixture(autouse=True)
def here(folder, monkeypatch):
    monkeypatch.chdir(folder)


@pytest.fixture
def no_report(monkeypatch):
    monkeypatch.setattr("hbgp.reporting.fit.write_report", lambda _, path, **__: path.touch())


def assert_truth(table, u="u", day="day"):
    days = (pd.to_datetime(table[day]) - pd.Timestamp("2024-01-01")) / pd.Timedelta(days=1)
    # Twice the noise sd, and a thirtieth of the range.
    np.testing.assert_allclose(table["mean"], np.sin(4 * table[u]) + days / 100, atol=0.1)


def test_fit_writes_every_input_and_finds_the_surface():
    table, inputs = pd.read_csv("two/predictions.csv"), ["u", "one", "day"]
    assert list(table) == [*inputs, *STATISTICS]
    pd.testing.assert_frame_equal(table[inputs], pd.read_csv("data.csv")[inputs])
    assert_truth(table)


def test_predict_goes_by_the_saved_names_and_keeps_incomplete_rows(tmp_path):
    (tmp_path / "new.csv").write_text("Day;U\n2024-03-01;0,9\n2024-04-01;\n2024-08-01;0,2\n")
    assert run(f"predict two/fit.nc {tmp_path}/new.csv --drop-missing --out {tmp_path}") == 0
    table = pd.read_csv(tmp_path / "predictions.csv")
    assert list(table["mean"].isna()) == [False, True, False]
    assert_truth(table.dropna(), "U", "Day")


def test_predict_takes_other_names_in_order_without_a_clash(tmp_path):
    (tmp_path / "new.csv").write_text("x_sd,sd\n2024-03-01,0.9\n")
    assert run(f"predict two/fit.nc --x sd x_sd {tmp_path}/new.csv --out {tmp_path}") == 0
    assert_truth(pd.read_csv(tmp_path / "predictions.csv"), "x_x_sd", "x_sd")


def test_a_grid_of_two_inputs_has_every_combination():
    ends = "--start 0.2,2024-02-01 --stop 0.6,2024-02-03"
    assert run(f"predict two/fit.nc --grid 3 {ends} --out grid.csv") == 0
    table = pd.read_csv("grid.csv")
    np.testing.assert_allclose(table["u"], [0.2, 0.4, 0.6] * 3)
    assert list(table["day"]) == [f"2024-02-0{day}" for day in (1, 2, 3) for _ in range(3)]
    assert_truth(table)


@pytest.mark.usefixtures("no_report")
def test_a_grid_on_the_sphere_crosses_the_date_line():
    assert run(f"fit data.csv --x lon lat --y v --geometry sphere --out globe {QUICK}") == 0
    assert run("predict globe/fit.nc --grid 9 --out globe.csv") == 0
    assert pd.read_csv("globe.csv")["lon"].abs().between(160, 180).all()
    assert run("predict globe/fit.nc --grid 3 --start=175,0 --stop=-165,9 --out globe.csv") == 0
    assert list(pd.read_csv("globe.csv")["lon"][:3]) == [175, -175, -165]


@pytest.mark.usefixtures("no_report")
def test_labels_from_parquet_give_probabilities():
    pytest.importorskip("pyarrow")
    data = pd.read_csv("data.csv")
    data.to_parquet("data.parquet")
    options = f"--likelihood bernoulli --target response --scales 1,0.004 {QUICK}"
    assert run(f"fit data.parquet --x u day --y label --out labels {options}") == 0
    mean = pd.read_csv("labels/predictions.csv")["mean"]
    assert mean.between(0, 1).all()
    assert np.mean(mean.round() == data["label"]) > 0.9
    scales = hbgp.load("labels/fit.nc").scales
    assert scales["day"] / scales["u"] == pytest.approx(0.004)


@pytest.mark.usefixtures("no_report")
def test_a_cluster_does_the_work_and_a_checkpoint_keeps_it(folder):
    distributed = pytest.importorskip("distributed")
    (folder / "spec.toml").write_text(SPEC)
    fit = f"fit data.csv --x u one day --y v --out far --checkpoint kept {QUICK}"
    with distributed.LocalCluster(
        n_workers=1, processes=False, protocol="tcp", host="127.0.0.1", dashboard_address=None
    ) as cluster:
        (worker,) = cluster.workers.values()
        for line in fit, "study spec.toml --out study":
            before = worker.state.executed_count
            assert run(f"{line} --scheduler {cluster.scheduler_address}") == 0
            assert worker.state.executed_count > before
    assert any((folder / "kept").iterdir())
    pd.testing.assert_frame_equal(
        *(pd.read_csv(f"{out}/predictions.csv") for out in ("far", "two"))
    )


@pytest.mark.parametrize("listening", [False, True])
def test_a_scheduler_that_does_not_answer_gives_one_line(capsys, monkeypatch, listening):
    pytest.importorskip("distributed")
    monkeypatch.setattr("hbgp.cli.cluster._PATIENCE_SECONDS", 0.2)
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        if listening:
            deaf.listen()
        address = "tcp://{}:{}".format(*deaf.getsockname())
        assert run(f"fit data.csv --x u --y v --out new --scheduler {address}") == 2
    (message,) = capsys.readouterr().err.splitlines()
    assert f"no Dask scheduler answered at '{address}'" in message


def test_without_dask_the_extra_is_named(capsys, monkeypatch):
    monkeypatch.setitem(sys.modules, "distributed", None)
    assert run("study data.csv --out new --scheduler unused") == 2
    assert ".[cluster]" in capsys.readouterr().err


BEFORE_JAX = {
    "fit --x u --y v --out new": "FILE",
    "fit data.csv --x u day U --y v --out new": "both name the column 'u'",
    "fit data.csv --x u day --y v --out new --scales wide": "'wide'",
    "fit data.csv --x u day --y v --out new --likelihood density": "poisson",
    "fit two --x u day --y v --out two/new": "among the Parquet files",
    "predict three.nc --grid 5 --out new": "one or two inputs, but this fit has 3",
    "predict two/fit.nc --grid 10000 --out new": "100,000,000 points",
    "predict two/fit.nc data.csv --x u --out new": "in order: ['u', 'day']",
}
AFTER_JAX = {
    "predict two/fit.nc data.csv --x day u --out new": "column 'day' must hold numbers",
    "predict two/fit.nc --grid 5 --start 0 --out new": "--start=u,day",
    "predict two/fit.nc --grid 5 --stop 1,2 --out new": "'2' is not a date",
}


@pytest.mark.parametrize(("line", "cause"), (BEFORE_JAX | AFTER_JAX).items())
def test_bad_input_gives_one_line(folder, capsys, line, cause):
    assert run(line) == 2
    (message,) = capsys.readouterr().err.splitlines()
    assert cause in message
    assert not list(folder.rglob("new"))


def test_errors_in_files_and_options_do_not_import_jax():
    script = f"""
import sys
from hbgp.cli import main
for line in {list(BEFORE_JAX)!r}:
    assert main(line.split()) == 2 and "jax" not in sys.modules, line
"""
    finished = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert finished.returncode == 0, finished.stderr
