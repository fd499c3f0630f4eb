import jax
import numpy as np
import numpyro.distributions as dist
import pytest

from hbgp.adaptation.resolution import resolve
from hbgp.kernels import SHORTHANDS
from hbgp.model import dense_evidence
from hbgp.priors import PriorBinder
from hbgp.solvers.compression import merge_ties
from hbgp.solvers.ladder import Ladder
from tests import oracles


@pytest.mark.parametrize(
    ("name", "noise_sd", "priors"),
    [
        ("se", 0.005, {}),
        ("se", 1.0, {}),
        ("matern12", 0.1, {}),
        ("matern52", 0.005, {}),
        ("matern52", 0.1, {"a": dist.LogNormal(6.0, 0.01), "noise_sd": dist.Uniform(0.3, 1.0)}),
    ],
)
def test_table_and_dense_model_match_the_oracle_over_the_posterior(name, noise_sd, priors):
    rng = np.random.default_rng(0)
    x = np.sort(rng.uniform(size=600))
    x -= x[0]
    y = np.sqrt(x) * np.sin(5 / (x + 0.3)) + noise_sd * rng.normal(size=len(x))
    kernel = SHORTHANDS[name]
    ladder = Ladder(kernel, merge_ties(x, y), True, 1e-7)
    bound = PriorBinder(priors, kernel, len(x), 1.0, y.std(), y.std(), False)(1, 1.0, 1e3)
    resolved = resolve((ladder,), bound, 1.0)
    points = resolved.quadrature.resample(20, rng)
    table = resolved.tabulated.posterior.table

    exact = np.array(
        [oracles.log_evidence(oracles.KERNELS[name], x, y, *p) for p in np.exp(points)]
    )
    assert resolved.evidence_error <= 0.02
    assert np.std(table.log_evidence(points) - exact) < 0.04
    with jax.enable_x64(True):
        in_jax = jax.tree.map(jax.numpy.asarray, table.padded())(*np.exp(points[0]))
        assert in_jax == pytest.approx(table.log_evidence(points)[0], abs=1e-7)
        assert dense_evidence(kernel, x, y)(*np.exp(points[0])) == pytest.approx(exact[0], abs=1e-4)
