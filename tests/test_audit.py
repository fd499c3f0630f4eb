import matplotlib
import matplotlib.pyplot as plt
import numpy as np
import numpyro.distributions as dist
import pytest

import hbgp

rng = np.random.default_rng(0)
X = rng.uniform(size=200)
Y = np.sin(6 * X) + 0.2 * rng.normal(size=200)


def test_a_sound_model_passes_on_its_own_paths_and_fails_on_rougher_ones():
    fit = hbgp.fit(X, Y, kernel="se", experts=1)
    audit = fit.check_coverage(40, level=0.9)
    own, rougher = audit.coverage["posterior"], audit.coverage["rougher"]
    assert own["pointwise"].value == pytest.approx(0.9, abs=0.07)
    assert own["ball"].lower < 0.9 < own["ball"].upper + 0.05
    assert rougher["pointwise"].upper < 0.8
    assert "pointwise sets undercover rougher truths" in str(audit)
    assert audit.local["rougher"].mean() == pytest.approx(rougher["pointwise"].value)


def test_it_finds_where_a_stiff_model_misses():
    y = np.exp(-(((X - 0.7) / 0.04) ** 2)) + 0.05 * np.random.default_rng(1).normal(size=200)
    priors = {"a": 2.0, "amplitude": 1.0, "noise_sd": 0.3}
    audit = hbgp.fit(X, y, kernel="se", priors=priors, experts=1).check_coverage(20)
    assert not audit.trusted[np.abs(audit.x - 0.7) < 0.02].any()
    assert audit.trusted[audit.x < 0.4].mean() > audit.trusted[audit.x > 0.6].mean()
    matplotlib.use("agg")
    drawn = audit.plot().axes[1].get_lines()[1].get_ydata()
    plt.close("all")
    np.testing.assert_array_equal(drawn, audit.local["rougher"])


def test_counts_are_simulated_with_their_exposure():
    x, exposure = X[:30], np.full(30, 1000.0)
    counts = np.random.default_rng(1).poisson(exposure * np.exp(np.sin(3 * x)))
    model = {"priors": {"a": 2.0, "amplitude": 1.0}, "adaptation": "fixed", "experts": 1}
    fit = hbgp.fit(x, counts, likelihood="poisson", exposure=exposure, **model)
    assert fit.check_coverage(20).coverage["posterior"]["pointwise"].value > 0.88


def test_a_loaded_fit_is_audited_unless_its_priors_are_lost(tmp_path):
    model = {"kernel": "matern32", "experts": 1, "adaptation": "mmle"}
    fit = hbgp.fit(X, Y, **model)
    fit.save(tmp_path / "fit.nc")
    assert str(hbgp.load(tmp_path / "fit.nc").check_coverage(2)) == str(fit.check_coverage(2))
    hbgp.fit(X, Y, priors={"a": dist.Uniform(1, 9)}, **model).save(tmp_path / "fit.nc")
    with pytest.raises(hbgp.InputError, match="priors of a"):
        hbgp.load(tmp_path / "fit.nc").check_coverage()
    with pytest.raises(hbgp.InputError, match="replications"):
        fit.check_coverage(0)


def test_a_barycentre_of_more_rows_than_it_takes_points():
    x = np.linspace(0, 1, 2100)
    y = np.sin(6 * x) + 0.2 * np.random.default_rng(2).normal(size=len(x))
    priors = {"a": 3.0, "amplitude": 1.0, "noise_sd": 0.2}
    fit = hbgp.fit(x, y, kernel="se", priors=priors, experts=2, aggregation="barycenter")
    assert fit.check_coverage(2).coverage["posterior"]["pointwise"].value > 0.5
