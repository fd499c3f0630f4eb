import re

import numpy as np
import pytest
from scipy import stats

import hbgp
from hbgp.aggregation import Blend
from hbgp.candidates import choose
from hbgp.inputs import read_data
from hbgp.layout import Layout
from hbgp.leave_one_out import leave_one_out
from hbgp.options import resolve
from hbgp.parallel import Executor
from hbgp.priors import PriorBinder
from tests import oracles


def closed_form(x, y, priors, **options):
    settings = resolve(priors=priors, **options).settings
    layout = Layout.of(read_data(x, y, False), settings)
    binder = PriorBinder(priors, settings.kernel, len(x), 1.0, 1.0, 1.0, False)
    candidate, _ = choose(layout, binder, None, Executor())
    partition = candidate.partition
    return partition, leave_one_out(
        layout,
        Blend(),
        partition,
        [members[0].resolved for members in candidate.tables],
        Executor(),
    )


@pytest.mark.parametrize("experts", [1, 3])
@pytest.mark.parametrize("kernel", ["se", "matern52"])
def test_each_row_equals_a_refit_without_it(kernel, experts):
    rng = np.random.default_rng(0)
    x = np.sort(np.r_[0, 0.5, 0.5, rng.uniform(size=27)])
    y = np.sin(6 * x) + 0.1 * rng.normal(size=30) + (np.arange(30) == 7)
    y[x == 0.5] = np.sort(y[x == 0.5])
    priors = {"a": 3.0, "amplitude": 1.0, "noise_sd": 0.2}
    partition, densities = closed_form(x, y, priors, kernel=kernel, experts=experts)

    mean, variance = np.zeros((2, 30))
    for k, (low, high) in enumerate(partition.windows(overlap=True)):
        t = np.interp(x, partition.centers, np.arange(experts) == k)
        weight, seen = np.sin(np.pi / 2 * t**2 * (3 - 2 * t)) ** 2, (low <= x) & (x < high)
        for i in np.flatnonzero(seen):
            rest = seen & (np.arange(30) != i)
            center, covariance = oracles.conditional(
                oracles.KERNELS[kernel], x[rest], y[rest], x[[i]], *priors.values()
            )
            mean[i] += weight[i] * center[0]
            variance[i] += weight[i] * (covariance[0, 0] + 0.2**2)
    np.testing.assert_allclose(densities, stats.norm.logpdf(y, mean, np.sqrt(variance)), atol=1e-7)


def test_many_precise_rows_match_the_dense_formula():
    rng = np.random.default_rng(0)
    x = np.sort(rng.uniform(size=2000))
    y = np.sin(6 * x) + 0.001 * rng.normal(size=len(x))
    priors = {"a": 1.0, "amplitude": 2.0, "noise_sd": 0.001}
    _, densities = closed_form(x, y, priors, experts=1, mean="zero")
    precision = np.linalg.inv(4 * oracles.KERNELS["matern52"](x, x, 1.0) + 1e-6 * np.eye(len(x)))
    diagonal = np.diag(precision)
    expected = stats.norm.logpdf(precision @ y / diagonal, scale=diagonal**-0.5)
    assert densities.sum() == pytest.approx(expected.sum(), abs=0.5)


def test_auto_splits_a_curve_of_varying_roughness_and_not_a_line():
    rng = np.random.default_rng(0)
    x, noise = rng.uniform(size=3000), 0.1 * rng.normal(size=3000)
    assert hbgp.fit(x, x + noise, kernel="matern52", adaptation="quadrature").n_experts <= 2
    assert (
        hbgp.fit(
            x, (x > 0.75) * np.sin(90 * x) + noise, kernel="matern52", adaptation="quadrature"
        ).n_experts
        >= 4
    )


def test_auto_does_not_climb_to_hundreds_of_experts_past_counts_that_are_slow():
    rng = np.random.default_rng(2)
    x = rng.uniform(size=10_000)
    labels = np.sin(25 * x**3) + rng.logistic(size=len(x)) > 0
    fit = hbgp.fit(x, labels, likelihood="bernoulli", adaptation="quadrature")
    compared = re.search(r"leave-one-out from (.*)", str(fit.summary()))[1].split(", ")
    assert int(compared[-1]) <= 4 * fit.n_experts
