"""The gallery runs with clean diagnostics, and agrees with something simpler on the same data."""

import os
import re
import runpy
import sys
from pathlib import Path

import jax
import numpy as np
import pandas as pd
import pytest
from scipy import stats

from hbgp.compilation import _disk_cache

MODELS = Path(__file__).parent.parent / "models"


@pytest.fixture
def run(tmp_path, monkeypatch, capsys):
    def run(name):
        script = runpy.run_path(str(MODELS / f"{name}.py"))
        result = script["main"]()
        r_hat, ess, divergences = map(float, re.findall(r"[\d.]+", capsys.readouterr().out))
        assert r_hat <= 1.01
        assert ess >= 200
        assert divergences == 0
        assert (tmp_path / f"{name}.png").stat().st_size < 50_000
        return result | script

    monkeypatch.chdir(tmp_path)
    monkeypatch.syspath_prepend(MODELS)
    before = jax.config.read("jax_enable_x64")
    with _disk_cache():  # compiling takes longer than sampling
        yield run
    sys.modules.pop("gallery", None)
    jax.config.update("jax_enable_x64", before)


def read(name):
    if "HBGP_DATA_DIR" not in os.environ:
        pytest.skip("HBGP_DATA_DIR is unset")
    return pd.read_csv(Path(os.environ["HBGP_DATA_DIR"], "classics", f"{name}.csv"))


def test_the_plain_regression_model_agrees_with_fit(capsys, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    runpy.run_path(str(MODELS / "regression.py"), run_name="__main__")
    medians = np.loadtxt(capsys.readouterr().out.splitlines()[1:], usecols=(1, 2))
    # Each logarithm has a posterior sd under 0.35, and each side an ESS over 200.
    assert medians.shape == (3, 2)
    assert np.abs(np.log(medians[:, 0] / medians[:, 1])).max() < 4 * 1.25 * 0.35 * np.sqrt(2 / 200)


def test_missing_data_are_explained(run, monkeypatch):
    monkeypatch.delenv("HBGP_DATA_DIR", raising=False)
    with pytest.raises(SystemExit, match=r"HBGP_DATA_DIR .*coal_yearly\.csv"):
        run("counts")


def test_white_noise_recovers_its_signal(run):
    result = run("white_noise")
    f, truth = result["draws"], result["truth"](result["x"])
    assert np.abs((f.mean(axis=0) - truth) / f.std(axis=0)).max() < 4
    assert f.std(axis=0).max() < truth.std() / 4


def test_counts_match_the_totals_before_and_after_1890(run):
    table, rate = read("coal_yearly"), run("counts")["draws"].mean(axis=0)
    for years in (slice(40), slice(40, len(table))):
        total = table.disasters[years].sum()
        assert rate[years].sum() == pytest.approx(total, abs=np.sqrt(total))


def test_classification_matches_the_shares_in_three_ranges(run):
    table, result = read("faithful"), run("classification")
    table["p"] = np.interp(table.waiting, result["x"], result["draws"].mean(axis=0))
    for _, rows in table.groupby(np.digitize(table.waiting, [62, 72])):
        sd = np.sqrt(np.sum(rows.p * (1 - rows.p)))
        assert rows.p.sum() == pytest.approx(np.sum(rows.eruptions > 3), abs=2 * sd)
    assert np.mean((table.p > 0.5) == (table.eruptions > 3)) > 0.95


def test_the_density_has_the_distribution_of_the_sample(run):
    minutes, result = read("faithful").eruptions, run("density")
    step = result["x"][1] - result["x"][0]
    cdf = np.cumsum(result["draws"].mean(axis=0)) * step
    assert cdf[-1] == pytest.approx(1)
    assert stats.kstest(minutes, lambda x: np.interp(x, result["x"] + step / 2, cdf)).pvalue > 0.05


def test_the_spectrum_has_the_solar_cycle_and_the_variance(run):
    series, result = read("sunspots_yearly").sunspots, run("spectrum")
    assert 10 < 1 / result["x"][np.median(result["draws"], axis=0).argmax()] < 12
    low, high = np.quantile(result["draws"].sum(axis=1) / len(series), [0.025, 0.975])
    assert low < series.var() < high


def test_the_drift_matches_the_weighted_mean_change(run):
    path, result = read("treasury_yields_daily").tcm1yd.to_numpy(), run("drift")
    level, change = path[:-1], 250 * np.diff(path)
    weight = 1 / pd.Series(change**2).groupby(level.round()).transform("mean").to_numpy()
    fitted = np.interp(level, result["x"], result["draws"].mean(axis=0))
    # The prior may shrink the estimate, by no more than its standard error.
    assert abs(np.average(change - fitted, weights=weight)) < weight.sum() ** -0.5


def test_transitions_widen_with_the_level_as_the_data_do(run):
    path, result = read("treasury_yields_daily").tcm1yd.to_numpy()[::21], run("transition")
    edges, level, sizes = result["changes"], path[:-1], np.abs(np.diff(path))
    mean_size = result["draws"].mean(axis=0) @ np.abs(edges[1:] + edges[:-1]) / 2
    for rows in (level < 5, (level >= 5) & (level < 9), level >= 9):
        expected = np.interp(level[rows], result["x"], mean_size).mean()
        assert expected == pytest.approx(sizes[rows].mean(), abs=3 * stats.sem(sizes[rows]))
