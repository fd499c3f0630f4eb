from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from hbgp.kernels import SquaredExponential
from hbgp.solvers.compression import compress, merge_ties
from hbgp.solvers.ladder import Ladder, TooFineError
from hbgp.solvers.whiteness import looks_like_noise


@settings(derandomize=True, max_examples=60, deadline=None)
@given(
    seed=st.integers(0, 2**32),
    n=st.integers(70, 3000),
    skew=st.floats(0.1, 4),
    digits=st.sampled_from([2, 3, 15]),
)
def test_the_likelihood_of_every_cubic_is_kept(seed, n, skew, digits):
    rng = np.random.default_rng(seed)
    x = np.sort(rng.lognormal(0, skew, n))
    x = (x / x[-1]).round(digits)
    y, cubic = rng.normal(size=n), np.polynomial.Polynomial(rng.normal(size=4))
    sites, _ = compress(merge_ties(x, y), 32)
    assert sites.rows == n
    assert np.all(np.diff(sites.x) > 0)
    squares = sites.weight @ (sites.y - cubic(sites.x)) ** 2 + sites.residual
    assert squares == pytest.approx(np.sum((y - cubic(x)) ** 2), rel=1e-5)


@pytest.mark.parametrize("period", [2, 3, 7, 50, 400])
def test_a_signal_finer_than_the_panels_is_noticed(period):
    x = np.arange(20_000.0)
    noise = np.random.default_rng(period).normal(size=len(x))
    signal = 0.8 * np.cos(2 * np.pi * x / period)
    assert looks_like_noise(x, compress(merge_ties(x, noise), 32)[1], 32, 1e-6)
    assert not looks_like_noise(x, compress(merge_ties(x, noise + signal), 32)[1], 32, 1e-6)


def test_a_borderline_pattern_is_not_a_reason_to_refuse():
    x = np.arange(5000.0)
    noise = np.random.default_rng(0).normal(size=5001)
    y = noise[1:] + 0.07 * noise[:-1]  # about five standard errors of correlation
    ladder = Ladder(SquaredExponential(), merge_ties(x, y), True, 1e-6)
    with pytest.raises(TooFineError):
        replace(ladder, hurried=True).first_level()
    assert len(ladder.solver(ladder.first_level()).sites) <= 128
