from dataclasses import replace

import arviz as az
import numpy as np
import pytest
from scipy.signal import lfilter

import hbgp
from hbgp.adaptation import nuts
from hbgp.adaptation.diagnostics import convergence

rng = np.random.default_rng(0)
X = rng.uniform(size=120)
Y = np.sin(6 * X) + 0.1 * rng.normal(size=len(X))


@pytest.mark.parametrize(("correlation", "offset"), [(0.0, 0.0), (0.7, 0.0), (0.3, 0.4)])
def test_r_hat_and_ess_are_those_of_arviz(correlation, offset):
    draws = lfilter([1], [1, -correlation], np.random.default_rng(1).normal(size=(4, 2000)))
    draws[0] += offset
    (r_hat,), (ess,) = convergence(draws[..., None])
    assert r_hat == pytest.approx(az.rhat(draws), abs=1e-9)
    bulk, tail = az.ess(draws, method="bulk"), az.ess(draws, method="tail", prob=(0.05, 0.95))
    assert ess == pytest.approx(min(bulk, tail), rel=0.05)


def spoil(monkeypatch, damage, unless):
    """Damage the results of expert 1 of 2, and list its sampler's settings."""
    real, seen = nuts.sample, []

    def sample(posterior, quadrature, sampling, *rest):
        draws, statistics = real(posterior, quadrature, sampling, *rest)
        seen.append(sampling)
        if len(seen) > 1 and not unless(sampling):
            damage(draws, statistics)
        return draws, statistics

    monkeypatch.setattr(nuts, "sample", sample)
    return seen


def diverge(draws, statistics):
    statistics["diverging"][0, :3] = 1


def separate(draws, statistics):
    draws[0, :, 0] += 3


def bias(draws, statistics):
    draws[..., 2] += 0.1


def test_a_failing_expert_is_resampled_and_the_summary_says_so(monkeypatch):
    seen = spoil(monkeypatch, diverge, unless=lambda sampling: sampling.thinning > 1)
    summary = hbgp.fit(X, Y, kernel="matern52", experts=2, workers=1).summary()
    assert summary.ok
    assert [row["retries"] for row in summary.experts] == [0, 1]
    assert "expert 1" in summary.facts["retries"]
    assert seen[2] == replace(seen[1], target_acceptance=0.95, thinning=2)


@pytest.mark.parametrize(
    ("damage", "words"), [(diverge, "3 draws diverged"), (separate, "R-hat"), (bias, "disagree")]
)
def test_retries_are_capped_and_then_it_warns(monkeypatch, damage, words):
    seen = spoil(monkeypatch, damage, unless=lambda sampling: False)
    with pytest.warns(hbgp.ConvergenceWarning, match=f"expert 1, x from 0.* to 0.*{words}"):
        summary = hbgp.fit(X, Y, kernel="matern52", experts=2, workers=1).summary()
    assert len(seen) == 5
    assert not summary.ok
    assert [row["ok"] for row in summary.experts] == [True, False]
