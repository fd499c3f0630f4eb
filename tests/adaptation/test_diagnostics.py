from dataclasses import replace

import arviz as az
import numpy as np
import pytest
from scipy.signal import lfilter

import hbgp
from hbgp.adaptation import diagnostics, nuts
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
        chains = real(posterior, quadrature, sampling, *rest)
        seen.append(sampling)
        if len(seen) > 1 and not unless(sampling):
            *statistics, draws = np.split(chains.rows, range(1, len(nuts.STATISTICS) + 1), axis=2)
            damage(draws, dict(zip(nuts.STATISTICS, statistics, strict=True)))
        return chains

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


@pytest.mark.parametrize("kernel", ["matern52", "auto"])
def test_chains_that_lack_only_length_are_run_on(monkeypatch, kernel):
    real, calls = nuts.sample, []
    excess = iter([0.5, 0.0])

    def sample(*arguments):
        calls.append((*arguments[-2:], real(*arguments)))
        return calls[-1][-1]

    monkeypatch.setattr(nuts, "sample", sample)
    monkeypatch.setattr(
        diagnostics, "convergence", lambda d: np.add(convergence(d), [[next(excess)], [0]])
    )
    summary = hbgp.fit(X, Y, kernel=kernel, experts=1, draws=1000).summary()
    assert summary.ok
    assert summary.retries == 1
    step = nuts.STATISTICS.index("step_size")
    for wanted, earlier, later in calls[len(calls) // 2 :]:
        old, new = earlier.rows[0, wanted[0]], later.rows[0, wanted[0]]
        np.testing.assert_array_equal(new[: len(old) // 2], old[1::2])
        assert not np.isin(new[len(old) // 2 + 10 :, -1], old[:, -1]).any()
        assert np.all(new[:, step] == old[0, step])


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
