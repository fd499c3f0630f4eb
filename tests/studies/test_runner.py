import os
import signal
import sqlite3
import subprocess
import sys
import time
from contextlib import closing, suppress

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import hbgp
from hbgp import InputError
from hbgp.studies import read_spec, run
from hbgp.studies.replication import simulate

KERNEL = {"kernel": "matern52"}
SMALL = {
    "truths": ["smooth"],
    "n": [60],
    "replications": 4,
    "grid": 23,
    "paths": 100,
    "defaults": KERNEL | {"adaptation": "fixed", "priors": {"a": 3, "amplitude": 1, "noise_sd": 1}},
    "methods": [{"name": "plain"}],
}


def untimed(table):
    if "metric" in table:
        return table[table["metric"] != "seconds"].reset_index(drop=True)
    return table.drop(columns="seconds", errors="ignore")


@pytest.mark.parametrize(
    ("adaptation", "a"),
    [("fixed", 4), ("quadrature", {"family": "log_normal", "loc": 1.5, "scale": 0.6})],
)
def test_coverage_is_nominal_when_the_truth_is_drawn_from_the_prior(adaptation, a):
    count, level = 300, 0.8
    priors = {"a": a, "amplitude": 1.5, "noise_sd": 0.5}
    spec = {
        "truths": [{"kernel": "matern32", "a": a, "amplitude": 1.5}],
        "n": 30,
        "noise_sd": 0.5,
        "replications": count,
        "level": level,
        "grid": 23,
        "paths": 500,
        "points": [0.0, 0.5],
        "defaults": {"kernel": "matern32", "mean": "zero", "adaptation": adaptation},
        "methods": [
            {"name": "right", "priors": priors},
            {"name": "narrow", "priors": priors, "inflate": 0.7},
        ],
    }
    results = run(spec, workers=1).results
    coverage = results[results["metric"].str.contains("coverage")].groupby("method")["value"]
    # Ten shares are tested in all, so this fails by chance once in a hundred seeds.
    low, high = np.divide(stats.binom.interval(0.999, count, level), count)
    assert len(coverage.get_group("right")) == 5
    assert coverage.get_group("right").between(low, high).all()
    assert (coverage.get_group("narrow") < low).all()


def test_shared_fits_score_as_separate_fits_do(monkeypatch):
    rules = ["glue", "exponential", "inverse_variance", "consensus", "poe", "rbcm"]
    methods = [{"name": rule, "aggregation": rule} for rule in rules]
    methods += [{"name": "one", "experts": 1}, {"name": "one, wide", "experts": 1, "inflate": 2}]
    spec = read_spec(SMALL | {"replications": 1, "experts": [2, 3], "methods": methods})
    fit, calls = hbgp.fit, []
    monkeypatch.setattr(hbgp, "fit", lambda *a, **k: calls.append(k) or fit(*a, **k))
    fits = run(spec, workers=1).replications.set_index(["experts", "method"])
    assert len(calls) == 2 * 3 + 1
    data = simulate(spec, spec.truths[0], 60, 0)
    for method in spec.methods:
        count = method.expert_count("3", 60)
        alone = fit(data.x, data.y, **method.keywords, experts=count, seed=data.seed)
        posterior = alone.predict(data.x_new)
        row = fits.loc["3", method.name]
        error = np.sqrt(np.mean((posterior.mean - data.f_new) ** 2))
        assert row["l2_error"] == pytest.approx(error)
        width = 2 * 1.959964 * method.inflate * posterior.sd.mean()
        assert row["interval_width"] == pytest.approx(width, rel=1e-4)
        assert np.isnan(row["ball_radius"]) == (method.name in ("poe", "rbcm"))


def test_nuts_diagnostics_are_kept_for_every_replication():
    methods = [{"name": "nuts"}, {"name": "mmle", "adaptation": "mmle"}]
    result = run(SMALL | {"defaults": KERNEL, "methods": methods}, workers=1)
    fits = result.replications.set_index("method")
    assert fits.loc["nuts", "max_r_hat"].between(0.99, 1.01).all()
    assert fits.loc["nuts", "min_ess"].nunique() == 4
    assert fits.loc["mmle", "max_r_hat"].isna().all()
    assert result.diagnostics["min_ess"][0] == fits["min_ess"].min()


def test_a_fit_that_raises_is_counted_as_a_miss(monkeypatch):
    fit, calls = hbgp.fit, []

    def unreliable(*arguments, **keywords):
        calls.append(None)
        if len(calls) == 1:
            raise np.linalg.LinAlgError("not positive definite")
        return fit(*arguments, **keywords)

    monkeypatch.setattr(hbgp, "fit", unreliable)
    result = run(SMALL | {"methods": [{"name": "wide", "inflate": 100}]}, workers=1)
    rows = result.results.set_index("metric")
    assert rows.loc["ball_coverage", ["value", "replications", "failed"]].tolist() == [0.75, 4, 1]
    assert rows.loc["l2_error", ["replications", "failed"]].tolist() == [3, 1]
    assert result.replications["error"][0] == "LinAlgError: not positive definite"


def test_a_fit_that_fails_its_diagnostics_is_still_scored():
    hasty = {"name": "hasty", "chains": 2, "warmup": 1, "draws": 8}
    result = run(SMALL | {"defaults": KERNEL, "replications": 2, "methods": [hasty]}, workers=1)
    assert result.failed == 2
    assert (result.replications["warning"] != "").all()
    assert (result.results[["replications", "failed"]] == 2).all(axis=None)


def test_a_longer_study_reuses_its_checkpoint(tmp_path):
    short = run(SMALL, out=tmp_path, workers=1)
    longer = SMALL | {"replications": 6, "title": "Longer"}
    resumed = run(longer, out=tmp_path, workers=1)
    # Equal times show that the first fits were not repeated.
    pd.testing.assert_frame_equal(resumed.replications[:4], short.replications)
    pd.testing.assert_frame_equal(untimed(resumed.results), untimed(run(longer, workers=1).results))
    written = pd.read_csv(tmp_path / "results.csv", dtype={"experts": str})
    pd.testing.assert_frame_equal(written, resumed.results, check_dtype=False)


@pytest.mark.parametrize(
    "change",
    [{"seed": 1}, {"truths": [lambda x: 2 * x]}, {"methods": [{"name": "plain", "kernel": "se"}]}],
)
def test_the_checkpoint_of_another_study_is_refused(tmp_path, change):
    spec = SMALL | {"truths": [lambda x: x]}
    run(spec, out=tmp_path, workers=1)
    before = (tmp_path / "results.csv").read_bytes()
    with pytest.raises(InputError, match=f"differs in: {next(iter(change))}"):
        run(spec | change, out=tmp_path, workers=1)
    assert (tmp_path / "results.csv").read_bytes() == before


def test_bad_arguments_are_refused_before_any_work(tmp_path):
    with pytest.raises(InputError, match="truths"):
        run(SMALL | {"truths": ["none"]}, out=tmp_path / "out")
    with pytest.raises(InputError, match="workers"):
        run(SMALL, out=tmp_path / "out", workers=0)
    assert not (tmp_path / "out").exists()
    (tmp_path / "checkpoint.sqlite").write_text("This is not a database.")
    with pytest.raises(InputError, match="checkpoint"):
        run(SMALL, out=tmp_path)
    with pytest.raises(InputError, match="folder"):
        run(SMALL, out=tmp_path / "checkpoint.sqlite")


SCRIPT = """
import sys, time
import numpy as np
import hbgp

# The pause, which changes no value, keeps the study running until the kill arrives.
pause = float(sys.argv[3])
spec = {
    "truths": [lambda x: time.sleep(pause) or np.sin(5 * x)],
    "n": 80, "experts": 2, "replications": 12, "grid": 23, "paths": 100,
    "defaults": {
        "kernel": "matern52", "priors": {"a": {"family": "gamma", "concentration": 2, "rate": 0.5}}
    },
    "methods": [{"name": "nuts", "chains": 2}, {"name": "mmle", "adaptation": "mmle"}],
}
hbgp.studies.run(spec, out=sys.argv[1], workers=int(sys.argv[2]), progress=True)
"""


def finished(folder):
    path = f"file:{folder}/checkpoint.sqlite?mode=rw"
    with suppress(sqlite3.OperationalError), closing(sqlite3.connect(path, uri=True)) as database:
        return database.execute("SELECT COUNT(*) FROM done").fetchone()[0]
    return 0


@pytest.mark.skipif(os.name != "posix", reason="needs SIGKILL")
def test_a_killed_study_resumes_with_identical_results(tmp_path):
    (tmp_path / "script.py").write_text(SCRIPT)
    command = [sys.executable, tmp_path / "script.py"]
    killed, whole = tmp_path / "killed", tmp_path / "whole"
    with subprocess.Popen([*command, killed, "2", "0.5"], stderr=subprocess.PIPE) as process:
        while process.poll() is None and finished(killed) < 3:
            time.sleep(0.02)
        process.kill()
        # The workers hold the pipe too, so this returns only once they have all ended.
        _, messages = process.communicate(timeout=60)
    assert process.returncode == -signal.SIGKILL, messages.decode()
    count = finished(killed)
    assert 3 <= count < 12
    assert not (killed / "results.csv").exists()
    resumed = subprocess.run([*command, killed, "1", "0"], capture_output=True, check=True)
    assert f" {count}/12" in resumed.stderr.decode().split("\r")[1]
    subprocess.run([*command, whole, "1", "0"], capture_output=True, check=True)
    for name in ("results", "differences", "diagnostics", "replications", "examples"):
        tables = [untimed(pd.read_csv(out / f"{name}.csv", dtype=str)) for out in (killed, whole)]
        pd.testing.assert_frame_equal(*tables)
