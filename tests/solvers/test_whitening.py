"""The whitened f has a gradient written by hand; finite differences check it."""

import jax
import numpy as np
import pytest

from hbgp.kernels import Matern
from hbgp.likelihoods import Poisson
from hbgp.nodes import Nodes
from hbgp.solvers import LaplaceSolver
from hbgp.solvers.compression import Sites
from hbgp.solvers.whitening import whiten


@pytest.mark.parametrize("constant", [False, True])
def test_the_gradient_matches_finite_differences(constant):
    rng, kernel, likelihood = np.random.default_rng(0), Matern(2.5), Poisson()
    x = np.sort(rng.uniform(size=20))
    sites = Sites(x, np.ones(20), rng.poisson(np.exp(2 + np.sin(6 * x))).astype(float), 0.0, 20)
    solver = LaplaceSolver(kernel, sites, constant, likelihood=likelihood)
    nodes = Nodes.equal(np.log([[2.0, 0.5, 1.0], [8.0, 2.0, 1.0]]))
    whitening, _ = whiten(solver, kernel, solver.gaussian(4.0, 1.0).sites, nodes, 1.0)

    def height(point):
        return whitening.evaluate(likelihood.log_density, point[0], point[1], point[2:])[1]

    point = np.r_[1.3, 0.2, rng.standard_normal(whitening.size)]
    with jax.enable_x64(True):
        gradient, value = np.asarray(jax.jit(jax.grad(height))(point)), jax.jit(height)
        steps = 1e-5 * np.eye(len(point))
        slopes = [float(value(point + step) - value(point - step)) / 2e-5 for step in steps]
    np.testing.assert_allclose(gradient, slopes, rtol=1e-6, atol=1e-7)
